"""The paper's ensemble mode: drawing sets of sensors, training a model for each, and ranking."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from modescope.core.analysis.scores import Errors
from modescope.core.data.run import Run
from modescope.core.errors import ModescopeError
from modescope.core.models.sensing.course import Course
from modescope.core.models.sensing.ensemble_model import Ensemble, EnsembleEstimate
from modescope.core.models.sensing.model import SensorModel
from modescope.core.models.sensing.network import Network
from modescope.core.models.sensing.probes import Probes
from modescope.core.models.sensing.region import Region
from modescope.core.models.sensing.sensor import Sensor
from modescope.core.models.sensing.study import SensorStudy
from modescope.core.models.torch_library import preload_torch
from modescope.core.parallel import Mapper, map_here
from modescope.core.progress import Progress, Report, ignore

MAX_MEMBERS = 200


@dataclass(frozen=True, eq=False)
class Ranked:
    """Member `index` on one run. `score` is the sum over fields of its mean relative errors."""

    index: int
    sensors: tuple[Sensor, ...]
    errors: dict[str, Errors]
    score: float


def rank_members(
    study: SensorStudy, ensemble: Ensemble | EnsembleEstimate, run: Run
) -> list[Ranked]:
    """The members, best first. Give the ensemble's estimate of `run` if it is at hand."""
    estimate = ensemble.estimate_run(study, run) if isinstance(ensemble, Ensemble) else ensemble
    ranked = []
    for index, member in enumerate(estimate.members):
        errors = {name: score.errors for name, score in study.score(run, member).items()}
        score = float(np.nansum([field.mean("relative") for field in errors.values()]))
        ranked.append(Ranked(index, member.model.sensors, errors, score))
    return sorted(ranked, key=lambda entry: entry.score)


def random_groups(
    study: SensorStudy,
    count: int = 30,
    size: int = 3,
    like: Sensor | None = None,
    region: Region | None = None,
    seed: int = 0,
) -> list[tuple[Sensor, ...]]:
    """`count` sets of `size` sensors `like` the given one, at random in `region`, by volume."""
    _check_count(count)
    like, region, mesh = like or study.default_sensor, region or Region(), study.dataset.mesh
    location, random = study.dataset.field(like.field).location, np.random.default_rng(seed)
    allowed = region.allowed(study.space, like.field)
    chances = mesh.weights(location)[allowed]
    shape = count, 50 * size
    groups = []
    for drawn in mesh.sites(location)[random.choice(allowed, shape, p=chances / chances.sum())]:
        positions: list[tuple[float, ...]] = []
        while len(positions) < size:
            clear = drawn[region.clear_of(drawn, positions)]
            if not len(clear):
                raise ModescopeError(
                    f"No room was found for {size} sensors {region.spacing:g} apart. "
                    "Lower the spacing or the size, or enlarge the zones."
                )
            positions.append(tuple(clear[0]))
        groups.append(tuple(replace(like, position=position) for position in positions))
    return groups


def fit_ensemble(
    study: SensorStudy,
    groups: Sequence[Sequence[Sensor]],
    kind: str = "shred",
    seed: int = 0,
    progress: Report = ignore,
    *,
    preset: str = "quick",
    mapper: Mapper = map_here,
) -> Ensemble:
    """One model for each group, as many at a time as `mapper` runs.

    When a member is done, the report's detail is the ensemble so far; otherwise it is None.
    Reports come one at a time, but from several threads.
    """
    _check_count(len(groups))
    if kind not in ("shred", "live"):
        raise ModescopeError(f"There is no kind {kind!r} of member. Choose shred or live.")
    probes = study.probes_of_groups(groups, exact=True)
    members: list[SensorModel] = []
    lock = threading.Lock()

    def report(detail: Ensemble | None = None) -> None:
        with lock:
            done = len(members)
            progress(Progress(done / len(groups), f"{done} of {len(groups)} members", detail))

    networks: Iterable[Network | None] = [None] * len(groups)
    if kind == "shred":
        tasks = [(each, seed + order) for order, each in enumerate(probes)]
        # Members in this process ask between steps whether to stop.
        ask = report if mapper is map_here else None
        networks = mapper(_train, tasks, study.course(preset), ask)
    for each, network in zip(probes, networks, strict=True):
        members.append(replace(study.live_model(each), network=network))
        report(Ensemble(tuple(members)))
    return Ensemble(tuple(members))


def _train(task: tuple[Probes, int], course: Course, ask: Callable[[], None] | None) -> Network:
    preload_torch()
    from modescope.core.models.sensing.shred import train

    networks = []
    for order, report in enumerate(train(course, *task)):
        if ask is not None and order % 5 == 0:
            ask()
        networks += [report.network] if report.network else []
    return networks[-1]


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_MEMBERS:
        raise ModescopeError(f"An ensemble has 1 to {MAX_MEMBERS} members, not {count}.")

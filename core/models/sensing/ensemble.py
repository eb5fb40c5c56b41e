"""Many sets of sensors, one model each, and their mean and spread: the paper's ensemble mode."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import ArrayLike

from modescope.core.analysis.scores import Errors
from modescope.core.arrays import Array
from modescope.core.data.frames import LazyFrames
from modescope.core.data.mesh import Mesh
from modescope.core.data.run import FieldInfo, Run
from modescope.core.errors import ModescopeError
from modescope.core.models.sensing.course import Course
from modescope.core.models.sensing.estimate import Estimate, Expanded
from modescope.core.models.sensing.flags import Flag
from modescope.core.models.sensing.model import SensorModel
from modescope.core.models.sensing.network import Network
from modescope.core.models.sensing.probes import Probes
from modescope.core.models.sensing.region import Region
from modescope.core.models.sensing.sensor import Sensor, sensor_names
from modescope.core.models.sensing.study import SensorStudy
from modescope.core.models.storage import Tree
from modescope.core.parallel import Mapper, map_here
from modescope.core.progress import Progress, Report, ignore

MAX_MEMBERS = 200
SHARED = ("family", "samples")
"""The parts of a live method that all members have in common, and that are saved once."""


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Models of one dataset. Its readings are those of all `sensors`, member after member."""

    members: tuple[SensorModel, ...]
    kind = "ensemble"

    @property
    def sensors(self) -> tuple[Sensor, ...]:
        return tuple(sensor for member in self.members for sensor in member.sensors)

    @property
    def description(self) -> str:
        kind = "SHRED" if self.members[0].kind == "shred" else "live"
        return (
            f"Mean of {len(self.members)} {kind} models, "
            f"which together read {len(self.sensors)} sensors"
        )

    @property
    def mesh(self) -> Mesh:
        return self.members[0].mesh

    @property
    def fields(self) -> dict[str, FieldInfo]:
        return self.members[0].fields

    def estimate(
        self, times: ArrayLike, readings: ArrayLike, parameters: Mapping[str, float] | None = None
    ) -> "EnsembleEstimate":
        """As `SensorModel.estimate`, with a column of `readings` for each of `sensors`."""
        values = np.asarray(readings, float)
        if values.shape[1:] != (len(self.sensors),):
            raise ModescopeError(
                f"The readings have shape {values.shape}. Give {len(self.sensors)} columns."
            )
        edges = pairwise(accumulate((len(member.sensors) for member in self.members), initial=0))
        estimates = [
            member.estimate(times, values[:, start:stop], parameters)
            for member, (start, stop) in zip(self.members, edges, strict=True)
        ]
        return EnsembleEstimate(self, tuple(estimates))

    def estimate_run(
        self, study: SensorStudy, run: Run, noisy: bool = False, seed: int = 0
    ) -> "EnsembleEstimate":
        """Every member's estimate of a simulated run."""
        estimates = [
            study.estimate(member, run, study.readings(run, member.sensors, noisy, seed + order))
            for order, member in enumerate(self.members)
        ]
        return EnsembleEstimate(self, tuple(estimates))

    def to_tree(self) -> Tree:
        members = {str(order): member.own_tree() for order, member in enumerate(self.members)}
        for member in members.values():
            shared = {key: member["method"].pop(key) for key in SHARED if key in member["method"]}
        return {"space": self.members[0].space.to_tree(), "shared": shared, "members": members}


@dataclass(frozen=True, eq=False)
class EnsembleEstimate:
    """The mean of the `members`' estimates, and the standard deviation between them.

    That spread shows how much the choice of sensors matters. It is no error bar: all members
    share the training runs, and so their mistakes. Each member's own `std` is one.
    """

    model: Ensemble
    members: tuple[Estimate, ...]

    @property
    def times(self) -> Array:
        return self.members[0].times

    @cached_property
    def coefficients(self) -> dict[str, Array]:
        return {
            name: np.mean([member.coefficients[name] for member in self.members], axis=0)
            for name in self.model.fields
        }

    def frame(self, name: str, index: int) -> Array:
        return self.members[0].model.space.expand(name, self.coefficients[name][index])

    def std(self, name: str, index: int) -> Array:
        """The standard deviation between the members in each cell."""
        space = self.members[0].model.space
        rows = np.array([member.coefficients[name][index] for member in self.members])
        apart = (rows - rows.mean(axis=0)) @ space.pods[name].modes_
        variance = np.einsum("ij,ij->j", apart, apart, dtype=float) / max(1, len(rows) - 1)
        return np.asarray(np.sqrt(variance).reshape(space.shape(name)), apart.dtype)

    def means(self, name: str) -> Array:
        """(n,) or (n, components): the volume average of the mean field."""
        return self.members[0].model.space.means(name, self.coefficients[name])

    @cached_property
    def flags(self) -> tuple[Flag, ...]:
        """The members' flags, with sensors numbered as in the ensemble."""
        names, flags, first = sensor_names(self.model.sensors), [], 0
        for order, member in enumerate(self.members, 1):
            own = sensor_names(member.model.sensors)
            for flag in member.flags:
                sensor, text = flag.sensor, flag.message
                if sensor is not None:
                    sensor, text = first + sensor, text.replace(own[sensor], names[first + sensor])
                flags.append(replace(flag, sensor=sensor, message=f"Member {order}: {text}"))
            first += len(own)
        return tuple(flags)

    def series(self) -> dict[str, Array]:
        return {
            "readings": np.hstack([member.readings for member in self.members]),
            "flags": np.bitwise_or.reduce([member.flag_bits for member in self.members]),
        }

    def to_run(self, name: str = "ensemble") -> Run:
        """The mean as a run, with the spread between the members as its `std`."""
        space, count = self.members[0].model.space, len(self.times)
        messages = [flag.message for flag in self.flags]
        attributes: dict[str, str | float] = {
            "content": "prediction",
            "model": self.model.description,
            "std_meaning": "standard deviation between the members, not a calibrated error",
            **({"flags": "\n".join(messages)} if messages else {}),
        }
        parameters = {
            key: float(np.median([member.parameters[key].value[-1] for member in self.members]))
            for key in space.parameter_names
        }
        return Run(
            name,
            parameters,
            self.times,
            {field: Expanded(space, field, self.coefficients[field]) for field in space.fields},
            space.fields,
            std={
                f: LazyFrames((count, *space.shape(f)), partial(self.std, f)) for f in space.fields
            },
            attributes=attributes,
            notes=tuple(messages),
            time_units=space.time_units,
        )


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
    probes = [study.probes(group, exact=True) for group in groups]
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

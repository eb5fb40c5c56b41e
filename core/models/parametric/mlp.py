"""The plasma paper's model: a POD basis and a tanh network for each field.

Toroidal planes are the samples, and a network maps (sin phi, parameters) to the k coefficients of
a plane. On data with no toroidal axis, frames are the samples and time takes the place of phi.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import ClassVar, Literal, Self

import numpy as np

from modescope.core.analysis.moments import plane_moments
from modescope.core.arrays import Array
from modescope.core.data.dataset import Dataset
from modescope.core.data.frames import LazyFrames
from modescope.core.data.mesh import Mesh
from modescope.core.data.run import Run
from modescope.core.errors import ModescopeError
from modescope.core.models.parametric.base import (
    ALL,
    Deferred,
    Estimate,
    ParametricModel,
    Sites,
    chosen_fields,
)
from modescope.core.models.parametric.clock import Clock
from modescope.core.models.parametric.network import Network, Recipe, train_networks
from modescope.core.models.parametric.plane_basis import PlaneBasis
from modescope.core.models.parametric.signs import is_potential
from modescope.core.models.parametric.space import Parameters, ParameterSpace
from modescope.core.models.reduction import Reduction
from modescope.core.models.storage import Tree
from modescope.core.parallel import one_blas_thread
from modescope.core.progress import Report, ignore, stage

Angle = Literal["sine", "sine-cosine"]
ANGLES: tuple[Angle, ...] = ("sine", "sine-cosine")
PAPER_RANK = 10
PAPER_RECIPE = Recipe()
_PAPER_SAMPLES_PER_RUN = 80


@dataclass(frozen=True, eq=False)
class PaperModel(ParametricModel):
    """`networks` give the coefficients of `modes` (k, N), which are not centred.

    A positive field is raised to its lowest training value, `floors`, where the sum falls below.
    """

    kind: ClassVar[str] = "mlp"
    angle: Angle
    modes: dict[str, Array]
    networks: dict[str, Network]
    floors: dict[str, float]

    def coefficients(self, name: str, parameters: Parameters, times: Array | None = None) -> Array:
        """(times x planes, k); by default at the model's own times."""
        inputs = _inputs(self, self.space.query(parameters), self.times if times is None else times)
        return self.networks[self._known(name)](inputs)

    def _mean(self, name: str, query: Array, sites: Sites, frame: int, std: bool) -> Estimate:
        coefficients = self.networks[name](_inputs(self, query, self.times[[frame]])).mean(axis=0)
        return Estimate(self._floored(name, self._expand(name, coefficients, sites)))

    def _fluctuation(self, name: str, query: Array, sites: Sites, std: bool) -> Estimate:
        planes = self.networks[name](_inputs(self, query, self.times))
        # A triangular factor has the planes' covariance in k rows, however many planes there are.
        deviations = (planes - planes.mean(axis=0)) / np.sqrt(len(planes))
        factor = np.asarray(np.linalg.qr(deviations, mode="r"))
        unit = float(np.abs(factor).max()) or 1.0
        return Estimate(unit * np.linalg.norm(self._expand(name, factor / unit, sites), axis=0))

    def predict(self, parameters: Parameters) -> Run:
        parameters = self.space.complete(parameters)
        if not self.mesh.toroidal:

            def frame(name: str, index: int) -> Array:
                return self._checked(name, self.mean(name, parameters, ALL, index).value)

            frames = {n: LazyFrames(self._shape(n), partial(frame, n)) for n in self.fields}
            return self._run(parameters, frames)

        @cache
        def planes(name: str) -> Array:
            values = self._expand(name, self.coefficients(name, parameters), ALL)
            return self._checked(name, self._floored(name, values))

        def moment(row: int, name: str) -> Array:
            return np.asarray(plane_moments(planes(name))[row], np.float32)

        fields, mean, fluctuation = (
            {name: Deferred(self._shape(name)[axes:], partial(part, name)) for name in self.fields}
            for part, axes in ((planes, 0), (partial(moment, 0), 2), (partial(moment, 1), 2))
        )
        return self._run(parameters, fields, mean=mean, fluctuation=fluctuation)

    def _expand(self, name: str, coefficients: Array, sites: Sites) -> Array:
        modes = self.modes[name]
        return np.tensordot(coefficients.astype(modes.dtype), modes[:, sites], 1)

    def _floored(self, name: str, values: Array) -> Array:
        return np.maximum(values, self.floors[name]) if name in self.floors else values

    def to_tree(self) -> Tree:
        networks = {name: network.to_tree() for name, network in self.networks.items()}
        own = {"angle": self.angle, "modes": self.modes, "floors": self.floors}
        return {**super().to_tree(), **own, "networks": networks}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        networks = {name: Network.from_tree(layers) for name, layers in tree["networks"].items()}
        own = tree["angle"], tree["modes"], networks, tree["floors"]
        return cls(*cls._described_by(tree), *own)


@one_blas_thread()
def fit_mlp(
    dataset: Dataset,
    fields: Sequence[str] | None = None,
    *,
    rank: int = PAPER_RANK,
    angle: Angle = "sine",
    recipe: Recipe = PAPER_RECIPE,
    seed: int = 0,
    progress: Report = ignore,
) -> PaperModel:
    """Fit `fields` (default: all) on the training runs; no other run is read.

    `angle="sine"` is the paper's input, which cannot tell phi from pi - phi; "sine-cosine" can.
    """
    ParameterSpace.of(dataset)  # Refuses a scan that scans nothing, before the long work.
    if angle not in ANGLES:
        raise ModescopeError(f"{angle!r} is no angle input. Choose {' or '.join(ANGLES)}.")
    samples, bases = paper_samples(dataset, dataset.split("train"), fields), {}
    for order, name in enumerate(samples.fields):
        start, stop = (0.5 * step / len(samples.fields) for step in (order, order + 1))
        bases[name] = PlaneBasis.fit(samples, name, rank, stage(progress, start, stop))
    return _train(samples, bases, angle, recipe, seed, stage(progress, 0.5, 1))


def paper_samples(dataset: Dataset, runs: Sequence[Run], fields: Sequence[str] | None) -> Dataset:
    """The snapshots that the model learns from.

    A toroidal run gives its last frames, enough for the paper's 80 planes but from its later half.
    """
    names, kept = chosen_fields(dataset, fields), []
    for run in runs:
        frames = {name: run.fields[name] for name in names}
        count = min(-(-_PAPER_SAMPLES_PER_RUN // dataset.planes), -(-len(run.times) // 2))
        first = len(run.times) - count if dataset.mesh.toroidal else 0
        if first:
            frames = {
                name: LazyFrames((count, *source.shape[1:]), partial(_frame, run, name, first))
                for name, source in frames.items()
            }
        kept.append(replace(run, times=run.times[first:], fields=frames))
    return Dataset(dataset.mesh, kept, dataset.source)


def train_on(
    reduction: Reduction,
    rank: int,
    angle: Angle = "sine",
    recipe: Recipe = PAPER_RECIPE,
    seed: int = 0,
    progress: Report = ignore,
) -> PaperModel:
    """The model on the first `rank` modes of an uncentred `reduction`."""
    bases = {name: PlaneBasis.of(reduction, name, rank) for name in reduction.pods}
    return _train(reduction.dataset, bases, angle, recipe, seed, progress)


def _train(
    dataset: Dataset,
    bases: dict[str, PlaneBasis],
    angle: Angle,
    recipe: Recipe,
    seed: int,
    progress: Report,
) -> PaperModel:
    space, runs = ParameterSpace.of(dataset), dataset.split("train")
    fields = chosen_fields(dataset, list(bases))
    floors = {
        name: basis.lowest
        for name, basis in bases.items()
        if basis.lowest > 0 and not fields[name].components and not is_potential(name)
    }
    modes = {
        name: basis.modes.reshape(-1, *dataset.snapshot_shape(name))
        for name, basis in bases.items()
    }
    times = np.zeros(1) if dataset.mesh.toroidal else Clock.of(runs, space.inputs).times
    described = dataset.mesh, fields, space, times, runs[0].time_units, tuple(floors)
    model = PaperModel(*described, angle, modes, {}, floors)
    # A model of one time learns from final frames alone.
    rows = slice(-1, None) if len(times) == 1 and not dataset.mesh.toroidal else ALL
    inputs = [_inputs(model, u, run.times[rows]) for run, u in zip(runs, space.inputs, strict=True)]
    targets = [np.concatenate([run[rows] for run in each.coefficients]) for each in bases.values()]
    networks = train_networks(np.concatenate(inputs), targets, recipe, seed, progress)
    return replace(model, networks=dict(zip(fields, networks, strict=True)))


def _frame(run: Run, name: str, first: int, index: int) -> Array:
    return run.frame(name, first + index)


def _inputs(model: PaperModel, query: Array, times: Array) -> Array:
    """(times x planes, inputs) for one run."""
    if model.mesh.toroidal:
        leading = np.tile(_angle_inputs(model.mesh, model.angle), (len(times), 1))
    else:
        leading = times[:, None] if len(model.times) > 1 else np.empty((len(times), 0))
    return np.column_stack([leading, np.tile(query, (len(leading), 1))])


def _angle_inputs(mesh: Mesh, angle: Angle) -> Array:
    # A wedge repeats after its period as the torus does after a turn.
    turn = np.asarray(mesh.phi, float) * 2 * np.pi / (mesh.period or 2 * np.pi)
    columns = [np.sin(turn)] if angle == "sine" else [np.sin(turn), np.cos(turn)]
    return np.column_stack(columns).round(6)

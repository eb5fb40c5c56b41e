"""The default parametric model: Gaussian processes, with an uncertainty in every cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.dataset import Dataset
from modescope.core.data.frames import LazyFrames
from modescope.core.data.run import Run
from modescope.core.models.parametric.base import Estimate, ParametricModel, Sites, chosen_fields
from modescope.core.models.parametric.calibration import Validation
from modescope.core.models.parametric.clock import Clock
from modescope.core.models.parametric.donors import DONOR_BYTES
from modescope.core.models.parametric.expansion import Expansion
from modescope.core.models.parametric.response import Response, rechecked
from modescope.core.models.parametric.space import Parameters, ParameterSpace, spread_out
from modescope.core.models.storage import Tree
from modescope.core.parallel import one_blas_thread
from modescope.core.progress import Report, ignore, stage

_CANDIDATES = 200
# Plain weights keep boundary values and linear laws exactly, so another form must clearly win.
_WORTH_A_TRANSFORM = 0.9


@dataclass(frozen=True, eq=False)
class Surrogate(ParametricModel):
    """Each frame of each field as a weighted sum of the training runs' frames."""

    kind: ClassVar[str] = "surrogate"
    responses: dict[str, Response]

    def _mean(self, name: str, query: Array, sites: Sites, frame: int, std: bool) -> Estimate:
        response = self.responses[name]
        estimate = response.estimate(query, sites, frame, std)
        lowest = float(response.expansion.limits[0])
        if lowest < 0 or self.fields[name].components:
            return estimate
        return Estimate(np.maximum(estimate.value, 1e-3 * lowest), estimate.std)

    def predict(self, parameters: Parameters) -> Run:
        parameters = self.space.complete(parameters)

        def value(name: str, frame: int) -> Array:
            return self._checked(
                name, self.mean(name, parameters, frame=frame, uncertainty=False).value
            )

        def std(name: str, frame: int) -> Array:
            return np.asarray(self.mean(name, parameters, frame=frame).std)

        values, stds = (
            {name: LazyFrames(self._shape(name), partial(part, name)) for name in self.fields}
            for part in (value, std)
        )
        covered = next(iter(self.responses.values())).expansion.covered
        short = np.array(self.space.runs)[~covered.all(axis=1)]
        notes = [f"{', '.join(short)}: not used at times that they lack."] if short.size else []
        return self._run(parameters, values, notes, std=stds)

    @property
    def cross_validation(self) -> dict[str, Validation]:
        """By field, the errors on the training runs when each is left out."""
        return {name: self.responses[name].validation for name in self.fields}

    def suggest(self) -> dict[str, float]:
        """The parameters of the run that would most lower the variance over the training box."""
        space = self.space
        spread = np.random.default_rng(0).random((10 * _CANDIDATES, len(space.bends)))
        even = spread[spread_out(spread, _CANDIDATES)]
        candidates = space.bends * np.expm1(even * np.log1p(1 / space.bends))
        gains = np.zeros(len(candidates))
        for response in self.responses.values():
            gains += response.information(candidates)
        return space.from_unit(candidates[gains.argmax()])

    def summary(self) -> list[str]:
        """A few lines on how good the model is, and how to improve it."""
        errors = [
            f"  {name}: {validation.describe(self.fields[name].units)}"
            for name, validation in self.cross_validation.items()
        ]
        wanted = ", ".join(f"{name} = {value:.3g}" for name, value in self.suggest().items())
        return [
            "Mean error on a training run that is left out:",
            *errors,
            f"Most useful next run: {wanted}",
        ]

    def to_tree(self) -> Tree:
        responses = {name: response.to_tree() for name, response in self.responses.items()}
        return {**super().to_tree(), "responses": responses}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        described = cls._described_by(tree)
        return cls(*described, restore_responses(described[2], tree["responses"]))


def restore_responses(space: ParameterSpace, trees: Tree) -> dict[str, Response]:
    return {name: Response.from_tree(space, tree) for name, tree in trees.items()}


@one_blas_thread()
def fit_surrogate(
    dataset: Dataset,
    fields: Sequence[str] | None = None,
    *,
    rank: int | None = None,
    donor_bytes: int = DONOR_BYTES,
    progress: Report = ignore,
) -> Surrogate:
    """Fit `fields` (default: all) on the training runs; no other run is read.

    `rank` limits the modes kept (default: up to 256). On toroidal data the result
    is a `TurbulentSurrogate`, with `donor_bytes` of snapshots at most.
    """
    space, infos = ParameterSpace.of(dataset), chosen_fields(dataset, fields)
    if dataset.mesh.toroidal:
        from modescope.core.models.parametric.turbulent_fit import fit_turbulent

        return fit_turbulent(dataset, space, infos, rank, donor_bytes, progress)
    clock = Clock.of(dataset.split("train"), space.inputs)
    responses: dict[str, Response] = {}
    for order, name in enumerate(infos):
        report = stage(progress, order / len(infos), (order + 1) / len(infos), f"Fitting {name}")
        responses |= rechecked({name: _best_response(dataset, space, name, clock, rank, report)})
    positive = tuple(
        name
        for name, response in responses.items()
        if response.expansion.limits[0] > 0 and not infos[name].components
    )
    units = dataset.runs[0].time_units
    return Surrogate(dataset.mesh, infos, space, clock.times, units, positive, responses)


def _best_response(
    dataset: Dataset,
    space: ParameterSpace,
    name: str,
    clock: Clock,
    rank: int | None,
    progress: Report,
) -> Response:
    """The field itself, its norm and shape apart, or its logarithm: the best when left out."""
    expansion = Expansion.fit(dataset, name, clock, None, rank, stage(progress, 0, 0.6))
    (plain,) = Response.fit(space, [expansion])
    others = []
    sizes, (low, high) = expansion.sizes, expansion.limits
    if sizes.min() > 1e-6 * sizes.max() and sizes.max() > 2 * sizes.min():
        others.append(Response.fit_sized(space, expansion))
    if low > 0 and high > 2 * low:
        logarithm = Expansion.fit(dataset, name, clock, 0.0, rank, stage(progress, 0.6, 1))
        others += Response.fit(space, [logarithm])
    best = min(others, key=lambda response: response.validation.relative, default=plain)
    wins = best.validation.relative < _WORTH_A_TRANSFORM * plain.validation.relative
    return best if wins else plain

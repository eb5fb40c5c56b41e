"""The surrogate on toroidal data: an equilibrium, an amplitude and a turbulent state from both."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from modescope.core.analysis.faces import smooth
from modescope.core.analysis.moments import plane_moments
from modescope.core.arrays import Array
from modescope.core.data.mesh import Mesh
from modescope.core.data.run import Run
from modescope.core.models.parametric.assembly import (
    add_fluctuations,
    local_gain,
    multiply_fluctuations,
    overall_gain,
)
from modescope.core.models.parametric.base import ALL, Deferred, Estimate, Sites
from modescope.core.models.parametric.donors import Donors
from modescope.core.models.parametric.relation import Relation
from modescope.core.models.parametric.response import Response
from modescope.core.models.parametric.space import Parameters
from modescope.core.models.parametric.surrogate import Surrogate, restore_responses
from modescope.core.models.storage import Tree

_SMOOTHING_PASSES = 24
_LEVEL_SITES = 500


@dataclass(frozen=True, eq=False)
class TurbulentSurrogate(Surrogate):
    """`responses` give the equilibria <f> and `amplitudes` the toroidal standard deviations.

    Fields regressed in logarithms take a donor's fluctuations as factors, the others as terms.
    The `linked` fields share their regression weights and one gain, so any linear law between them
    holds in the state. Where the `relation` involves a positive field too, its target is rebuilt
    from the assembled sources, plus the `remainder` that the relation leaves in the data.
    """

    amplitudes: dict[str, Response]
    donors: Donors
    linked: tuple[str, ...]
    relation: Relation | None
    remainder: Response | None

    @property
    def donor_names(self) -> tuple[str, ...]:
        return self.donors.names

    def _mean(self, name: str, query: Array, sites: Sites, frame: int, std: bool) -> Estimate:
        estimate = self.responses[name].estimate(query, sites, -1, std)
        relation = self.relation
        if not (self.remainder and relation and relation.linear and name == relation.target):
            return estimate
        value = relation(lambda source: self._mean(source, query, ALL, -1, False).value)
        value += self.remainder.estimate(query, uncertainty=False).value
        return Estimate(value[sites].astype(estimate.value.dtype), estimate.std)

    def _fluctuation(self, name: str, query: Array, sites: Sites, std: bool) -> Estimate:
        return self.amplitudes[name].estimate(query, sites, -1, std)

    def donor(self, parameters: Parameters) -> str:
        """The training run nearest in parameters and in strength of turbulence, of those kept."""
        sites = level_sites(self.mesh)
        amplitudes = (self.fluctuation(name, parameters, sites, False) for name in self.fields)
        level = np.mean([log_level(amplitude.value) for amplitude in amplitudes])
        return self.donors.nearest(self.space, self.space.query(parameters), float(level))

    def predict(self, parameters: Parameters, donor: str | None = None) -> Run:
        """One turbulent frame. `std` is the uncertainty of the equilibrium, on every plane."""
        parameters = self.space.complete(parameters)
        donor = donor or self.donor(parameters)
        state = _State(self, parameters, self.donors.number(donor))

        def std(name: str) -> Array:
            return np.asarray(self.mean(name, parameters).std)

        fields, stds, means, amplitudes = (
            {name: Deferred(self._shape(name)[axes:], partial(part, name)) for name in self.fields}
            for part, axes in ((state.field, 0), (std, 0), (state.mean, 2), (state.amplitude, 2))
        )
        provenance = {"donor": donor, "std": "of the equilibrium"}
        if self.relation:
            provenance["relation"] = str(self.relation)
        return self._run(
            parameters, fields, (), provenance, std=stds, mean=means, fluctuation=amplitudes
        )

    def summary(self) -> list[str]:
        lines = [*super().summary(), f"Turbulence from {', '.join(self.donor_names)}"]
        if self.relation:
            lines.append(f"States keep {self.relation}, as found in the data")
        return lines

    def _equilibrium(self, name: str, parameters: Parameters) -> Array:
        return self.mean(name, parameters, uncertainty=False).value

    def _amplitude(self, name: str, parameters: Parameters) -> Array:
        return self.fluctuation(name, parameters, uncertainty=False).value

    def to_tree(self) -> Tree:
        return {
            **super().to_tree(),
            "amplitudes": {name: response.to_tree() for name, response in self.amplitudes.items()},
            "donors": self.donors.to_tree(),
            "linked": self.linked,
            "relation": self.relation and self.relation.to_tree(),
            "remainder": self.remainder and self.remainder.to_tree(),
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        described = cls._described_by(tree)
        mesh, _, space, *_ = described
        return cls(
            *described,
            restore_responses(space, tree["responses"]),
            restore_responses(space, tree["amplitudes"]),
            Donors.from_tree(tree["donors"]),
            tuple(tree["linked"]),
            tree["relation"] and Relation.from_tree(mesh, tree["relation"]),
            tree["remainder"] and Response.from_tree(space, tree["remainder"]),
        )


def level_sites(mesh: Mesh) -> Array:
    """A sample of cells (or points) that is enough to compare the strength of turbulence."""
    count = min(mesh.n_cells, len(mesh.points))
    return np.sort(np.random.default_rng(0).integers(count, size=_LEVEL_SITES))


def log_level(amplitude: Array) -> float:
    """The logarithm of a field's mean fluctuation amplitude."""
    return float(np.log(amplitude.mean(dtype=float) + 1e-30))


class _State:
    """One predicted state. Each field is assembled once, when it is first asked for."""

    def __init__(self, model: TurbulentSurrogate, parameters: Parameters, donor: int) -> None:
        self._model, self._parameters = model, parameters
        self._snapshot = partial(model.donors.snapshot, donor)
        self._rebuilt = model.relation.target if model.relation and model.remainder else None
        self._fields: dict[str, Array] = {}
        self._linked_gain: float | None = None

    def field(self, name: str) -> Array:
        """(planes, N) or (planes, N, components)."""
        if name not in self._fields:
            with np.errstate(over="ignore", invalid="ignore"):
                self._fields[name] = self._model._checked(name, self._assemble(name))
        return self._fields[name]

    def mean(self, name: str) -> Array:
        relation = self._model.relation
        if name == self._rebuilt and relation and not relation.linear:
            # Products of fluctuations add to this mean, and they belong to the one snapshot.
            return np.asarray(self.field(name).mean(axis=0, dtype=float), np.float32)
        return self._model._equilibrium(name, self._parameters)

    def amplitude(self, name: str) -> Array:
        return self._model._amplitude(name, self._parameters)

    def _assemble(self, name: str) -> Array:
        model, snapshot = self._model, self._snapshot(name)
        if model.relation and model.remainder and name == self._rebuilt:
            query = model.space.query(self._parameters)
            mean = model.remainder.estimate(query, uncertainty=False).value
            unexplained = snapshot - model.relation(self._snapshot)
            state = add_fluctuations(mean, unexplained, self._gain())
            state += model.relation(self.field)
            return state
        if name in model.linked:
            return add_fluctuations(self.mean(name), snapshot, self._gain())
        location = model.fields[name].location
        blur = partial(smooth, model.mesh, passes=_SMOOTHING_PASSES, location=location)
        if model.responses[name].expansion.shift is not None:
            return multiply_fluctuations(self.mean(name), self.amplitude(name), snapshot, blur)
        gain = local_gain(self.amplitude(name), plane_moments(snapshot)[1], blur)
        return add_fluctuations(self.mean(name), snapshot, gain)

    def _gain(self) -> float:
        """The geometric mean of the gains that the linked fields would each like."""
        if self._linked_gain is None:
            gains = [
                overall_gain(self.amplitude(name), plane_moments(self._snapshot(name))[1])
                for name in self._model.linked
            ]
            logarithms = np.log([gain for gain in gains if gain > 0])
            self._linked_gain = float(np.exp(logarithms.mean())) if logarithms.size else 0.0
        return self._linked_gain

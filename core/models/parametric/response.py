"""One field as a function of the parameters, with its uncertainty.

The uncertainty is measured, not assumed. It is the error that the model makes, cell by cell, on
the nearby training runs when each is left out, scaled by how much harder or easier the Gaussian
process finds the query, and calibrated so that it foretells the size of those same errors.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from typing import Self

import numpy as np

from modescope.core.arrays import Array
from modescope.core.models.parametric.base import ALL, Estimate, Sites
from modescope.core.models.parametric.calibration import (
    SAMPLED_FRAMES,
    Validation,
    calibrate,
    validate,
)
from modescope.core.models.parametric.expansion import Expansion
from modescope.core.models.parametric.kriging import Kernels
from modescope.core.models.parametric.regression import Regression
from modescope.core.models.parametric.space import ParameterSpace
from modescope.core.models.parametric.tuning import optimism, tune
from modescope.core.models.storage import Tree

_TUNED_FRAMES = 200


@dataclass(frozen=True, eq=False)
class Response:
    """A field's `expansion`, regressed on the parameters with `kernels`.

    locality: the power of 1 / distance^2 by which nearer runs' errors count more.
    calibration: the factor on the standard deviation.
    """

    space: ParameterSpace
    expansion: Expansion
    kernels: Kernels
    size_kernels: Kernels | None = None
    _: KW_ONLY
    locality: float = 0.0
    calibration: float = 1.0
    validation: Validation = field(default_factory=lambda: Validation(0.0, np.zeros(1), 0.0))
    _regressions: dict[bytes, Regression] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def fit(cls, space: ParameterSpace, expansions: Sequence[Expansion]) -> list[Self]:
        """Responses with the same weights, so that linear relations between the fields survive."""
        inputs = space.inputs[expansions[0].block(1)[0]]
        kernels = tune(inputs, space.bends, [_targets(expansion) for expansion in expansions])
        return [cls(space, expansion, kernels)._calibrated() for expansion in expansions]

    @classmethod
    def fit_sized(cls, space: ParameterSpace, expansion: Expansion) -> Self:
        """A response that regresses each run's norm and its shape apart."""
        runs = expansion.block(1)[0]
        kernels, size_kernels = (
            tune(space.inputs[runs], space.bends, [target])
            for target in (_targets(expansion, sized=True), np.log(expansion.sizes[runs, None]))
        )
        return cls(space, expansion, kernels, size_kernels)._calibrated()

    def regression(self, frame: int = -1) -> Regression:
        covered, sizes = self.expansion.covered[:, frame], self.expansion.sizes
        if (key := covered.tobytes()) not in self._regressions:
            self._regressions[key] = Regression(
                self.space, np.flatnonzero(covered), sizes, self.kernels, self.size_kernels
            )
        return self._regressions[key]

    def estimate(
        self, query: Array, sites: Sites = ALL, frame: int = -1, uncertainty: bool = True
    ) -> Estimate:
        """One frame at `query`, which is in the unit box."""
        regression, expansion = self.regression(frame), self.expansion
        weights, size = regression.weights(query)
        coefficients = expansion.coefficients[regression.runs, frame]
        value = expansion.physical(expansion.expand(weights @ coefficients, sites))
        if not uncertainty:
            return Estimate(value)
        shares = regression.shares(query, self.locality)
        near = np.flatnonzero(shares)
        factors = self.calibration * size * np.sqrt(shares[near]) / regression.sizes[near]
        errors = factors[:, None] * regression.errors[near] @ coefficients
        # A new run lies further from the modes than those they were made from.
        tail = 2 * weights**2 @ expansion.tail[regression.runs, frame]
        # Squares are taken in this unit, as those of SI densities overflow single precision.
        unit = float(np.sqrt((errors**2).sum() + tail)) or 1.0
        scaled = expansion.expand(errors / unit, sites)
        variance = np.einsum("r...,r...->...", scaled, scaled)
        std = unit * np.sqrt(variance + float(tail / unit**2) * expansion.tail_shape[sites])
        magnitude = np.abs(value)
        if expansion.shift is None:
            magnitude += 0.1 * float(np.abs(expansion.limits).max())
        else:
            std *= value + expansion.shift
        return Estimate(value, np.maximum(std, expansion.rounding * magnitude))

    def information(self, candidates: Array) -> Array:
        """(Q,) the share of the variance over `candidates` (Q, d) that a run at each removes."""
        regression = self.regression()
        rows = self.expansion.coefficients[regression.runs, -1] @ self.expansion.metric
        squares = ((regression.errors @ rows) ** 2).sum(axis=1) / regression.sizes**2
        roughness = squares / regression.kriging.left_out_variance()
        if not roughness.any():
            return np.zeros(len(candidates))
        importance = [
            regression.closeness(query, self.locality) @ roughness for query in candidates
        ]
        return regression.kriging.information(candidates, np.array(importance))

    def _calibrated(self, optimism: float = 1.0) -> Self:
        frames = self.expansion.block(SAMPLED_FRAMES)[1]
        regression = self.regression(int(frames[0]))
        found, errors = validate(self.expansion, regression, frames)
        locality, calibration = calibrate(regression, errors, optimism)
        validation = Validation(optimism * found.relative, optimism * found.misses, found.spread)
        return replace(self, validation=validation, locality=locality, calibration=calibration)

    def to_tree(self) -> Tree:
        return {
            "expansion": self.expansion.to_tree(),
            "kernels": self.kernels.to_tree(),
            "size_kernels": self.size_kernels and self.size_kernels.to_tree(),
            "locality": self.locality,
            "calibration": self.calibration,
            "validation": asdict(self.validation),
        }

    @classmethod
    def from_tree(cls, space: ParameterSpace, tree: Tree) -> Self:
        return cls(
            space,
            Expansion.from_tree(tree["expansion"]),
            Kernels.from_tree(tree["kernels"]),
            tree["size_kernels"] and Kernels.from_tree(tree["size_kernels"]),
            locality=tree["locality"],
            calibration=tree["calibration"],
            validation=Validation(**tree["validation"]),
        )


def rechecked(responses: Mapping[str, Response]) -> dict[str, Response]:
    """The same responses, with errors and uncertainties that allow for `optimism`."""
    first = next(iter(responses.values()))
    runs = first.expansion.block(1)[0]
    targets = [_targets(r.expansion, r.size_kernels is not None) for r in responses.values()]
    kernels = [response.kernels for response in responses.values()]
    factors = optimism(first.space.inputs[runs], first.space.bends, targets, kernels)
    return {
        name: response._calibrated(factor) if factor > 1 else response
        for (name, response), factor in zip(responses.items(), factors, strict=True)
    }


def _targets(expansion: Expansion, sized: bool = False) -> Array:
    """(runs, any) orthonormal coordinates of whole runs, with `sized` divided by their norms."""
    runs, frames = expansion.block(_TUNED_FRAMES)
    rows = (expansion.coefficients[np.ix_(runs, frames)] @ expansion.metric).reshape(len(runs), -1)
    return np.asarray(rows / expansion.sizes[runs, None] if sized else rows)

"""One field as a function of the parameters, with its uncertainty.

The uncertainty is measured, not assumed. It is the error that the model makes, cell by cell, on
the nearby training runs when each is left out, scaled by how much harder or easier the Gaussian
process finds the query, and calibrated so that it foretells the size of those same errors.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from modescope.core.arrays import Array
from modescope.core.models.parametric.base import ALL, Estimate, Sites
from modescope.core.models.parametric.expansion import Expansion
from modescope.core.models.parametric.kriging import Kernels, Kriging
from modescope.core.models.parametric.space import ParameterSpace, spread_out, squared_distances
from modescope.core.models.parametric.tuning import tune
from modescope.core.models.storage import Tree

_NEIGHBOURS = 24
_LOCALITIES = (0.0, 1.0, 2.0)
_SAMPLED_SITES, _SAMPLED_FRAMES, _SAMPLED_RUNS = 1000, 8, 60


@dataclass(frozen=True)
class Validation:
    """How well each training run is predicted from the others, on a sample of cells and frames.

    relative: the mean L2 error over the run's norm. misses: (R,) the root-mean-square errors, NaN
    for runs that lack the frames. spread: the same for the mean of all runs, averaged.
    """

    relative: float
    misses: Array
    spread: float

    def describe(self, units: str) -> str:
        miss = float(np.nanmean(self.misses))
        parts = [f"{f'{miss:.3g} {units}'.strip()} RMS", f"{100 * self.relative:.3g}% of the norm"]
        if self.spread:
            parts.append(f"{100 * miss / self.spread:.3g}% of the spread between runs")
        return ", ".join(parts)


class _Regression:
    """The regression over the `runs` that have data at some time.

    With `size_kernels`, runs are divided by their norms `sizes`, whose logarithm is regressed
    apart. That suits a field that grows as a power of a parameter.
    """

    def __init__(self, response: "Response", runs: Array) -> None:
        inputs = response.space.inputs[runs]
        self.runs, self.sizes = runs, response.sizes[runs]
        self.kriging = Kriging(inputs, response.kernels)
        self._sizing = response.size_kernels and Kriging(inputs, response.size_kernels)
        self._space = response.space
        self._positions = response.space.even(inputs)

    def weights(self, query: Array) -> tuple[Array, float]:
        """The weights (R,) on the runs, and the predicted size."""
        size = np.exp(self._sizing.weights(query) @ np.log(self.sizes)) if self._sizing else 1.0
        return self.kriging.weights(query) * size / self.sizes, float(size)

    @cached_property
    def errors(self) -> Array:
        """(R, R): the map from the runs to their leave-one-out errors."""
        sizes = self.sizes
        if self._sizing:
            sizes = np.exp(self._sizing.left_out_weights() @ np.log(sizes))
        weights = self.kriging.left_out_weights() * sizes[:, None] / self.sizes
        return np.asarray(np.eye(len(weights)) - weights)

    def closeness(self, query: Array, locality: float, others: bool = False) -> Array:
        """(R,) weights of sum 1 on the nearest runs; with `others`, on none at `query` itself."""
        squared = squared_distances(self._space.even(query)[None], self._positions)[0]
        usable = squared > 1e-18 if others else np.ones(len(squared), bool)
        weights = usable * (squared + self._spacing**2) ** -locality
        weights[np.argsort(np.where(usable, squared, np.inf))[_NEIGHBOURS:]] = 0
        return np.asarray(weights / weights.sum())

    def shares(self, query: Array, locality: float) -> Array:
        """(R,) how much each run's squared error, over its squared size, adds to the variance."""
        return np.asarray(self.closeness(query, locality) * self.kriging.difficulty(query))

    def left_out_shares(self, run: int, locality: float) -> Array:
        """`shares` at one of the runs, as if it were not there."""
        closeness = self.closeness(self.kriging.inputs[run], locality, others=True)
        return np.asarray(closeness * self._variance[run] / self._variance)

    @cached_property
    def _variance(self) -> Array:
        return self.kriging.left_out_variance()

    @cached_property
    def _spacing(self) -> float:
        return float(0.5 * len(self.kriging.sites) ** (-1 / self._positions.shape[1]))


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
    _regressions: dict[bytes, _Regression] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def fit(cls, space: ParameterSpace, expansions: Sequence[Expansion]) -> list[Self]:
        """Responses with the same weights, so that linear relations between the fields survive."""
        runs, frames = _best_covered(expansions[0].covered)
        targets = [_targets(expansion, runs, frames) for expansion in expansions]
        kernels = tune(space.inputs[runs], space.bends, targets)
        return [cls(space, expansion, kernels)._calibrated() for expansion in expansions]

    @classmethod
    def fit_sized(cls, space: ParameterSpace, expansion: Expansion) -> Self:
        """A response that regresses each run's norm and its shape apart."""
        runs, frames = _best_covered(expansion.covered)
        sizes, inputs = run_sizes(expansion)[runs, None], space.inputs[runs]
        kernels = tune(inputs, space.bends, [_targets(expansion, runs, frames) / sizes])
        size_kernels = tune(inputs, space.bends, [np.log(sizes)])
        return cls(space, expansion, kernels, size_kernels)._calibrated()

    @cached_property
    def sizes(self) -> Array:
        return run_sizes(self.expansion) if self.size_kernels else np.ones(len(self.space.runs))

    def regression(self, frame: int = -1) -> _Regression:
        covered = self.expansion.covered[:, frame]
        if (key := covered.tobytes()) not in self._regressions:
            self._regressions[key] = _Regression(self, np.flatnonzero(covered))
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

    def _calibrated(self) -> Self:
        """With `locality`, `calibration` and `validation` from leaving out each run in turn."""
        expansion = self.expansion
        _, frames = _best_covered(expansion.covered)
        frames = frames[_evenly(len(frames), _SAMPLED_FRAMES)]
        regression = self.regression(int(frames[0]))
        count = expansion.modes.shape[1]
        sites = np.random.default_rng(0).permutation(count)[:_SAMPLED_SITES]
        coefficients = expansion.coefficients[regression.runs][:, frames]
        truth, errors = (
            expansion.expand(rows, sites).reshape(len(rows), -1).astype(float)
            for rows in (coefficients, np.tensordot(regression.errors, coefficients, 1))
        )
        physical, misses = expansion.physical(truth), np.full(len(self.space.runs), np.nan)
        miss, norm, spread = (
            np.sqrt((values**2).sum(axis=1) / (len(sites) * len(frames)))
            for values in (
                physical - expansion.physical(truth - errors),
                physical,
                physical - physical.mean(axis=0),
            )
        )
        tail = expansion.tail[np.ix_(regression.runs, frames)].mean(axis=1) / count
        miss = np.sqrt(miss**2 + tail * (1 if expansion.shift is None else norm**2))
        misses[regression.runs] = miss
        relative = float(np.mean(miss / np.maximum(norm, 0.05 * norm.mean() + 1e-300)))
        validation = Validation(relative, misses, float(spread.mean()))

        squares = (errors / regression.sizes[:, None]) ** 2
        inputs = regression.kriging.inputs
        judged = spread_out(self.space.even(inputs), _SAMPLED_RUNS)
        # Cells that no run varies in, such as walls, would count as covered for free.
        live = squares.mean(axis=0) > 1e-10 * squares.mean()
        if len(regression.kriging.sites) < 4 or not live.any():
            return replace(self, validation=validation, calibration=1.5)
        squares = squares[:, live] + 1e-12 * squares.mean()
        trials = []
        for locality in _LOCALITIES:
            shares = np.array([regression.left_out_shares(r, locality) for r in judged])
            variance = shares @ squares
            scores = np.sqrt(squares[judged] / variance)
            # The likelihood of a Laplace law, which one badly missed run cannot dominate.
            cost = np.log(scores.mean()) + np.log(variance).mean() / 2
            trials.append((cost, locality, float(np.sqrt(np.pi / 2) * scores.mean())))
        _, locality, factor = min(trials)
        # The kernels were chosen on these same errors, which makes them too small: the more so,
        # the more there was to choose and the fewer the runs and the errors' patterns.
        choices, distinct = 3 * inputs.shape[1] + 1, len(regression.kriging.sites)
        patterns = _independent(errors[judged])
        optimism = min(3, np.sqrt(1 + choices / patterns**2 + (choices / distinct) ** 2))
        calibration = float(np.clip(factor, 0.8, 3) * optimism)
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


def run_sizes(expansion: Expansion) -> Array:
    """(R,) each run's root-mean-square norm over its frames."""
    squares = ((expansion.coefficients @ expansion.metric) ** 2).sum(axis=2)
    frames = expansion.covered.sum(axis=1)
    sizes = np.sqrt((squares * expansion.covered).sum(axis=1) / np.maximum(frames, 1))
    return np.asarray(np.where(frames > 0, sizes, sizes.max()))


def _best_covered(covered: Array) -> tuple[Array, Array]:
    """The runs and frames of the largest block in which those runs, and no others, have data."""
    patterns, group, counts = np.unique(covered.T, axis=0, return_inverse=True, return_counts=True)
    best = (counts * patterns.sum(axis=1)).argmax()
    return np.flatnonzero(patterns[best]), np.flatnonzero(group.ravel() == best)


def _targets(expansion: Expansion, runs: Array, frames: Array) -> Array:
    """(runs, any) orthonormal coordinates of whole runs."""
    block = expansion.coefficients[np.ix_(runs, frames[_evenly(len(frames), 200)])]
    return np.asarray(block @ expansion.metric).reshape(len(runs), -1)


def _independent(rows: Array) -> float:
    """How many different directions `rows` point in: the participation ratio of their cosines."""
    directions = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300)
    cosines = directions @ directions.T
    return float(np.trace(cosines) ** 2 / (cosines**2).sum())


def _evenly(count: int, most: int) -> Array:
    return np.linspace(count - 1, 0, min(count, most)).round().astype(int)

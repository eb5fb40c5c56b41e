"""A regression's errors on runs that are left out, and the uncertainty that foretells them."""

from dataclasses import dataclass

import numpy as np

from modescope.core.arrays import Array
from modescope.core.models.parametric.expansion import Expansion
from modescope.core.models.parametric.regression import Regression
from modescope.core.models.parametric.space import spread_out

SAMPLED_FRAMES = 8
_SAMPLED_SITES, _SAMPLED_RUNS = 1000, 60
_LOCALITIES = (0.0, 1.0, 2.0)
# Factors for runs too few to judge by. Two show no curvature at all: theirs allows a bulge midway
# of a tenth of their difference.
_FEW_RUNS = {2: 12.0, 3: 1.5}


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


def validate(
    expansion: Expansion, regression: Regression, frames: Array
) -> tuple[Validation, Array]:
    """Leave out each run in turn. Also returns the errors (runs, sampled values) themselves."""
    count = expansion.modes.shape[1]
    sites = np.random.default_rng(0).permutation(count)[:_SAMPLED_SITES]
    coefficients = expansion.coefficients[regression.runs][:, frames]
    truth, errors = (
        expansion.expand(rows, sites).reshape(len(rows), -1).astype(float)
        for rows in (coefficients, np.tensordot(regression.errors, coefficients, 1))
    )
    physical, misses = expansion.physical(truth), np.full(len(expansion.covered), np.nan)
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
    return Validation(relative, misses, float(spread.mean())), errors


def calibrate(regression: Regression, errors: Array, optimism: float) -> tuple[float, float]:
    """The locality, and the factor on the standard deviation, that suit the left-out `errors`.

    The kernels were chosen on these same errors, which makes them too small: by `optimism` where
    that was measured, and the more so, the more there was to choose and the fewer the runs and the
    errors' patterns.
    """
    squares, distinct = (errors / regression.sizes[:, None]) ** 2, len(regression.kriging.sites)
    # Cells that no run varies in, such as walls, would count as covered for free.
    live = squares.mean(axis=0) > 1e-10 * squares.mean()
    if distinct in _FEW_RUNS or not live.any():
        return 0.0, _FEW_RUNS.get(distinct, 1.0)
    squares = squares[:, live] + 1e-12 * squares.mean()
    judged, trials = spread_out(regression.positions, _SAMPLED_RUNS), []
    for locality in _LOCALITIES:
        variance = np.array([regression.left_out_shares(r, locality) for r in judged]) @ squares
        scores = np.sqrt(squares[judged] / variance)
        # The likelihood of a Laplace law, which one badly missed run cannot dominate.
        cost = np.log(scores.mean()) + np.log(variance).mean() / 2
        trials.append((cost, locality, float(np.sqrt(np.pi / 2) * scores.mean())))
    _, locality, factor = min(trials)
    choices, patterns = 3 * regression.positions.shape[1] + 1, _independent(errors[judged])
    expected = min(3, np.sqrt(1 + choices / patterns**2 + (choices / distinct) ** 2))
    return locality, float(np.clip(factor, 0.8, 3) * max(expected, optimism))


def _independent(rows: Array) -> float:
    """How many different directions `rows` point in: the participation ratio of their cosines."""
    directions = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300)
    cosines = directions @ directions.T
    return float(np.trace(cosines) ** 2 / (cosines**2).sum())

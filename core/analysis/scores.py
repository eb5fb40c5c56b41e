"""Errors of an estimate, computed from POD coefficients without expanding them.

With e the weighted L2 norm of truth minus estimate in one snapshot:

- `relative`: e / |x - lowest training value|. This is the MHD paper's relative L2 error of
  min-max scaled fields; the range cancels.
- `physical`: e / sqrt(cells), the root-mean-square error in the field's units.
- `fluctuation`: e / |x - mean training snapshot|.

A ratio is NaN where its denominator is under 1% of that denominator's root mean square over the
run, as it is for a tracer before any has entered.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.run import Run, Split
from modescope.core.models.projection import Projection
from modescope.core.models.reduction import Reduction

Measure = Literal["relative", "physical", "fluctuation"]
MEASURES: tuple[Measure, ...] = ("relative", "physical", "fluctuation")
_VANISHING = 0.01


@dataclass(frozen=True)
class Errors:
    """The three measures for each snapshot (S,), or for each snapshot and rank (S, K)."""

    relative: Array
    physical: Array
    fluctuation: Array

    def mean(self, measure: Measure) -> float:
        """The mean over time. Snapshots whose reference norm vanishes are left out."""
        values = getattr(self, measure)
        known = values[np.isfinite(values)]
        return float(known.mean()) if known.size else float("nan")


def errors(
    reduction: Reduction, run: Run, name: str, estimate: Array, truth: Projection | None = None
) -> Errors:
    """Errors of the first k coefficients `estimate` (S, k), truncation included.

    For coefficients in a basis other than the reduction's, `truth` is the run in that basis.
    """
    truth = truth or reduction.projections[name][run.name]
    difference = truth.coefficients.astype(np.float64)
    difference[:, : estimate.shape[1]] -= estimate
    return _measures(reduction, run, name, np.vecdot(difference, difference) + truth.residual)


def floor(reduction: Reduction, run: Run, name: str, k: int) -> Errors:
    """The projection error at rank k, which no estimate in that basis can beat."""
    return errors(reduction, run, name, reduction.coefficients(run, name)[:, :k])


def baseline_coefficients(reduction: Reduction, name: str, times: Array) -> Array:
    """(T x planes, rank): the mean training run at `times`, which is the guess without sensors.

    Runs are interpolated linearly in time, and held at their ends.
    """
    runs = reduction.dataset.split("train")
    total = np.zeros(())
    for run in runs:
        frames = reduction.coefficients(run, name).reshape(len(run.times), -1)
        position = np.interp(times, run.times, np.arange(len(frames)))
        before, share = position.astype(int), position[:, None] % 1
        total = total + (1 - share) * frames[before] + share * frames[np.ceil(position).astype(int)]
    return (total / len(runs)).reshape(len(times) * reduction.dataset.planes, -1)


def baseline(reduction: Reduction, run: Run, name: str) -> Errors:
    """Errors of the no-sensor guess. For the only training run, that is its mean over time."""
    guess = baseline_coefficients(reduction, name, run.times)
    if [each.name for each in reduction.dataset.split("train")] == [run.name]:
        guess = np.broadcast_to(guess.mean(axis=0), guess.shape)
    return errors(reduction, run, name, guess)


def projection_curve(
    reduction: Reduction, name: str, split: Split, measure: Measure = "relative"
) -> Array | None:
    """(rank,) the mean projection error of a split at k = 1, 2, ...; None if it has no runs."""
    curves = []
    for run in reduction.dataset.split(split):
        truth = reduction.projections[name][run.name]
        tails = np.cumsum(truth.coefficients[:, :0:-1].astype(np.float64) ** 2, axis=1)[:, ::-1]
        squared = np.pad(tails, ((0, 0), (0, 1))) + truth.residual[:, None]
        curves.append(getattr(_measures(reduction, run, name, squared.T), measure).T)
    if not curves:
        return None
    return np.asarray(np.ma.masked_invalid(np.concatenate(curves)).mean(axis=0).filled(0.0))


def suggest_rank(reduction: Reduction, name: str) -> int:
    """The lowest rank past which more modes gain little, judged without the test runs.

    With validation runs: their error has made 95% of its whole fall. Otherwise: the training
    snapshots keep 99.9% of their energy.
    """
    pod = reduction.pods[name]
    curve = None
    if name in reduction.projections:
        curve = projection_curve(reduction, name, "validation", "physical")
    if curve is None:
        enough = pod.discarded_energy() <= 1e-3
    else:
        enough = curve <= curve[-1] + 0.05 * (curve[0] - curve[-1])
    rank = int(enough.argmax()) + 1 if enough.any() else len(enough)
    return rank if pod.provisional_ else max(1, min(rank, int(pod.resolved_.sum())))


def _measures(reduction: Reduction, run: Run, name: str, squared: Array) -> Errors:
    """The measures from squared error norms (..., S)."""
    truth, pod = reduction.projections[name][run.name], reduction.pods[name]
    width = len(pod.mean_)
    scaled = width * (truth.square + (truth.average - reduction.ranges[name][0]) ** 2)
    coefficients = truth.coefficients.astype(np.float64)
    if not pod.centre:
        training = [reduction.coefficients(r, name) for r in reduction.dataset.split("train")]
        coefficients -= np.concatenate(training).mean(axis=0)
    varying = np.vecdot(coefficients, coefficients) + truth.residual
    return Errors(
        np.sqrt(squared / _unless_vanishing(scaled)),
        np.sqrt(squared / reduction.dataset.snapshot_shape(name)[0]),
        np.sqrt(squared / _unless_vanishing(varying)),
    )


def _unless_vanishing(squared_norms: Array) -> Array:
    """NaN in place of norms so small that their one relative error would swamp a run's mean."""
    return np.where(squared_norms > _VANISHING**2 * squared_norms.mean(), squared_norms, np.nan)

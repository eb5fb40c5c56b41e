"""The equilibrium and the fluctuation amplitude of a toroidal run.

The equilibrium <f> is the mean over planes and time. The amplitude sigma is the standard deviation
over planes, averaged over time.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.dataset import Dataset
from modescope.core.data.run import Run
from modescope.core.errors import ModescopeError
from modescope.core.progress import Progress, Report, ignore

_CACHED_VALUES = 60_000
_FEWEST_TO_JUDGE = 6
_DRIFT_IN_SCATTERS = 3.0


@dataclass(frozen=True)
class Moments:
    """<f> and sigma by field, each (N,) or (N, components), in the field's units."""

    mean: dict[str, Array]
    fluctuation: dict[str, Array]


def run_moments(run: Run, fields: Sequence[str] | None = None) -> Moments:
    """The averages that the run stores, or else those of its frames since it settled."""
    names = list(fields or run.fields)
    unstored = [name for name in names if name not in run.mean or name not in run.fluctuation]
    computed = _settled_averages(run, unstored) if unstored else {}
    mean, fluctuation = (
        {
            name: _stored(run, group, name) if name in getattr(run, group) else computed[name][row]
            for name in names
        }
        for row, group in enumerate(("mean", "fluctuation"))
    )
    return Moments(mean, fluctuation)


def scan_moments(dataset: Dataset, progress: Report = ignore) -> dict[str, Moments]:
    """Those of every run by its name, in single precision."""
    found = {}
    for order, run in enumerate(dataset.runs):
        progress(Progress(order / len(dataset.runs), f"Averaging {run.name}"))
        moments = run_moments(run)
        for maps in (moments.mean, moments.fluctuation):
            maps.update({name: values.astype(np.float32) for name, values in maps.items()})
        found[run.name] = moments
    return found


def plane_moments(planes: Array) -> Array:
    """(2, N): the mean and the standard deviation of one frame (planes, N)."""
    mean = planes.mean(axis=0, dtype=np.float64)
    squares, step = np.zeros_like(mean), max(1, _CACHED_VALUES // max(1, mean.size))
    for first in range(0, len(planes), step):
        # In double precision, as densities in SI units overflow single when squared.
        deviations = planes[first : first + step] - mean
        squares += np.einsum("p...,p...->...", deviations, deviations)
    return np.stack([mean, np.sqrt(squares / len(planes))])


def relative_fluctuation(mean: Array, fluctuation: Array) -> Array:
    """sigma / |<f>|; NaN where the mean is zero."""
    return np.asarray(fluctuation / np.where(mean != 0, np.abs(mean), np.nan))


def _stored(run: Run, group: str, name: str) -> Array:
    values = np.asarray(getattr(run, group)[name][:], np.float64)
    expected = tuple(run.fields[name].shape[2:])
    if values.shape != expected or not np.isfinite(values).all():
        raise ModescopeError(
            f"{run.path or run.name}: {group}/{name} must hold finite values shaped {expected}. "
            "Write it again, or remove it so that the frames are used."
        )
    return values


def _settled_averages(run: Run, names: list[str]) -> dict[str, Array]:
    """(2, N) by field, over the later half of the frames and the earlier ones that resemble it.

    Going back in time, the window ends at the first frame in which any field's moments are further
    from the later half's average than three times its own scatter. That leaves out a start-up.
    """
    count = len(run.times)
    first = count // 2 if count >= _FEWEST_TO_JUDGE else 0

    def moments(index: int) -> dict[str, Array]:
        return {name: plane_moments(run.frame(name, index)) for name in names}

    def norms(values: Array) -> Array:
        return np.asarray((values**2).reshape(2, -1).sum(axis=1))

    average = moments(first)
    squares = {name: np.zeros(2) for name in names}
    for seen, index in enumerate(range(first + 1, count), start=2):
        for name, values in moments(index).items():
            step = values - average[name]
            average[name] += step / seen
            squares[name] += norms(step) * (seen - 1) / seen
    later = used = count - first
    total = {name: average[name] * later for name in names}
    for index in range(first - 1, -1, -1):
        frame = moments(index)
        if any(
            (norms(frame[n] - average[n]) > _DRIFT_IN_SCATTERS**2 * squares[n] / (later - 1)).any()
            for n in names
        ):
            break
        total, used = {name: total[name] + frame[name] for name in names}, used + 1
    return {name: total[name] / used for name in names}

"""One time axis for runs that were written at different times."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Self

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.run import Run


@dataclass(frozen=True)
class Clock:
    """The `times` (T,) at which a model predicts, and which runs cover each (R, T)."""

    times: Array
    covered: Array
    final_only: bool = False

    @classmethod
    def of(cls, runs: Sequence[Run], inputs: Array) -> Self:
        """The times of the longest run, where at least half of the runs have data.

        Runs of a steady solver, and others that share no stretch of time, give their last frames.
        """
        longest = max(runs, key=lambda run: (np.ptp(run.times), len(run.times)))
        times = longest.times
        if len(times) > 1 and not _stopped_when_converged(runs, longest):
            # Solvers with adaptive steps start and stop a little off each other's times.
            slack = np.gradient(times) / 4
            covered = np.array(
                [(run.times[0] - slack <= times) & (times <= run.times[-1] + slack) for run in runs]
            )
            kept = covered.mean(axis=0) >= 0.5
            kept &= [len(np.unique(inputs[column], axis=0)) > 1 for column in covered.T]
            if kept.sum() > 1:
                return cls(times[kept], covered[:, kept])
        ends = median_low(float(run.times[-1]) for run in runs)
        return cls(np.array([ends]), np.ones((len(runs), 1), bool), final_only=True)

    def resample(self, run: Run, rows: Array) -> Array:
        """A run's `rows` (its times, ...) at these times, interpolated linearly."""
        if self.final_only:
            return rows[-1:]
        position = np.interp(self.times, run.times, np.arange(len(rows)))
        before = position.astype(int)
        share = (position - before).reshape(-1, *[1] * (rows.ndim - 1))
        return np.asarray((1 - share) * rows[before] + share * rows[np.ceil(position).astype(int)])


def _stopped_when_converged(runs: Sequence[Run], longest: Run) -> bool:
    """Whether times count iterations, and most runs keep the beat of the output but end off it.

    A steady solver writes once more when its residuals are small enough. A run that is killed ends
    on the beat.
    """
    beat = set(longest.times.tolist())
    off_beat = sum(beat.issuperset(run.times[:-1]) and run.times[-1] not in beat for run in runs)
    return 2 * off_beat >= len(runs) and not any((run.times % 1).any() for run in runs)

"""Runs in reduced form, laid end to end, and their division into folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.run import Run
from modescope.core.models.reduction import Reduction

FOLDS = 4


@dataclass(frozen=True, eq=False)
class Tracks:
    """R stretches of runs with N frames in all; stretch r has the rows `rows(r)`.

    times: (N,). states: (N, K). sizes: (N, fields), the norms that errors are relative to.
    missed: (N, fields), the squared norms of what the bases miss. parameters: (R, P).
    source: (N,) each frame's row among all the training and validation frames.
    """

    starts: Array
    times: Array
    states: Array
    sizes: Array
    missed: Array
    parameters: Array
    source: Array

    @classmethod
    def of(cls, reduction: Reduction, runs: Sequence[Run]) -> Self:
        states, sizes, missed = [], [], []
        for name, pod in reduction.pods.items():
            parts = [reduction.projections[name][run.name] for run in runs]
            lowest = reduction.ranges[name][0]
            squares = np.concatenate([p.square + (p.average - lowest) ** 2 for p in parts])
            size = np.sqrt(len(pod.mean_) * squares)
            # A frame that is all at the lowest value must not get an unbounded weight.
            sizes.append(np.maximum(size, 0.03 * size.mean() or 1.0))
            states.append(np.concatenate([part.coefficients for part in parts]))
            missed.append(np.concatenate([part.residual for part in parts]))
        times = np.concatenate([run.times for run in runs])
        return cls(
            np.cumsum([0, *(len(run.times) for run in runs)]),
            times,
            np.hstack(states, dtype=np.float32),
            np.column_stack(sizes),
            np.column_stack(missed),
            reduction.dataset.parameters(runs).astype(float),
            np.arange(len(times)),
        )

    def __len__(self) -> int:
        return len(self.parameters)

    def rows(self, track: int) -> slice:
        return slice(int(self.starts[track]), int(self.starts[track + 1]))

    @cached_property
    def owner(self) -> Array:
        """(N,) the track of each frame."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    @cached_property
    def step(self) -> float:
        """The usual time between frames; 1 where every run is a single frame."""
        steps = np.diff(self.times)[np.diff(self.owner) == 0]
        return float(np.median(steps)) if steps.size else 1.0

    def position(self, track: int, times: Array) -> Array:
        """The fractional rows at which a track passes `times`, held at its ends."""
        rows = self.rows(track)
        return np.asarray(np.interp(times, self.times[rows], np.arange(rows.start, rows.stop)))

    def keep(self, frames: Array) -> "Tracks":
        """The frames marked in `frames` (N,). A track with a hole becomes two."""
        rows = np.flatnonzero(frames)
        owner = self.owner[rows]
        first = np.flatnonzero((np.diff(rows, prepend=-2) > 1) | (np.diff(owner, prepend=-1) > 0))
        return Tracks(
            np.append(first, len(rows)),
            self.times[rows],
            self.states[rows],
            self.sizes[rows],
            self.missed[rows],
            self.parameters[owner[first]],
            self.source[rows],
        )

    def from_start(self) -> "Tracks":
        """The same, with each track's time counted from its first frame."""
        return replace(self, times=self.times - self.times[self.starts[self.owner]])

    def overlapping(self) -> "Tracks | None":
        """The tracks that cover one stretch of time, if most do, and it is most of them."""
        first, last = self.times[self.starts[:-1]], self.times[self.starts[1:] - 1]
        usual = np.quantile(first, 0.75, method="higher"), np.quantile(last, 0.25, method="lower")
        slack = max(2 * self.step, 0.03 * (usual[1] - usual[0]))
        covers = (first <= usual[0] + slack) & (last >= usual[1] - slack)
        if covers.mean() < 0.7 or usual[1] - usual[0] < 0.85 * np.quantile(last - first, 0.75):
            return None
        return self.keep(covers[self.owner])

    def folds(self) -> Array:
        """(N,) the fold in which each frame is left out, or -1 for never.

        Whole runs are left out, but none at an end of a parameter's range: the folds measure
        interpolation. With fewer than three runs, stretches of time are left out instead.
        """
        if len(self) < 3:
            elapsed = np.arange(len(self.times)) - self.starts[self.owner]
            return np.asarray(FOLDS * elapsed // np.diff(self.starts)[self.owner])
        varying = self.parameters[:, np.ptp(self.parameters, axis=0) > 0]
        inner = np.ones(len(self), bool)
        inner[varying.argmin(axis=0)] = inner[varying.argmax(axis=0)] = False
        inner |= not inner.any()
        return np.where(inner, (np.cumsum(inner) - 1) % FOLDS, -1)[self.owner]

    def errors(self, rows: slice, states: Array, columns: dict[str, slice]) -> Array:
        """(frames, fields) relative errors of the estimates `states` of the frames `rows`."""
        squares = field_sums((states - self.states[rows]).astype(float) ** 2, columns)
        return np.asarray(np.sqrt(squares + self.missed[rows]) / self.sizes[rows])


def field_sums(values: Array, columns: dict[str, slice]) -> Array:
    """(..., fields) the sums of `values` (..., K) over each field's columns."""
    return np.asarray(np.add.reduceat(values, [part.start for part in columns.values()], axis=-1))


def between(values: Array, position: Array) -> Array:
    """Rows of `values` at fractional positions (any shape), interpolated linearly."""
    before = position.astype(int)
    share = (position - before).astype(values.dtype)
    rows: Array = values[before]
    if share.any():
        after = values[np.minimum(before + 1, len(values) - 1)]
        after -= rows
        after *= share.reshape(share.shape + (1,) * (values.ndim - 1))
        rows += after
    return rows


def sparse_rows(weights: Array, columns: Array, width: int) -> Any:
    """The sparse matrix (M, `width`) with `weights` (M, n) at `columns` (M, n)."""
    starts = np.arange(0, weights.size + 1, weights.shape[1])
    return sparse(weights.ravel(), columns.ravel(), starts, width)


def sparse(values: Array, columns: Array, starts: Array, width: int) -> Any:
    from scipy.sparse import csr_array

    return csr_array((values, columns, starts), shape=(len(starts) - 1, width))


def smooth(values: Array, reach: int) -> Array:
    """The mean over `reach` rows either side, or as many as there are."""
    rows = np.arange(len(values))
    low, high = np.maximum(rows - reach, 0), np.minimum(rows + reach + 1, len(rows))
    totals = np.zeros((len(rows) + 1, *values.shape[1:]))
    np.cumsum(values, axis=0, out=totals[1:])
    counts = (high - low).reshape(-1, *(1,) * (values.ndim - 1))
    return np.asarray((totals[high] - totals[low]) / counts, values.dtype)

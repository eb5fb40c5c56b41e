"""The training runs of one field on one time axis, as coefficients of a few modes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from math import prod
from typing import Self

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.dataset import Dataset
from modescope.core.data.run import Run
from modescope.core.models.parametric.base import Sites
from modescope.core.models.reduction import fit_pod, project_runs
from modescope.core.models.storage import Tree
from modescope.core.progress import Report, stage

MAX_RANK = 256
_MODE_BYTES = 200_000_000
_DOUBLE_VALUES = 4_000_000


@dataclass(frozen=True)
class Clock:
    """The `times` (T,) at which a model predicts, and which runs cover each (R, T)."""

    times: Array
    covered: Array
    final_only: bool = False

    @classmethod
    def of(cls, runs: Sequence[Run], inputs: Array) -> Self:
        """The times of the longest run, where at least half of the runs have data.

        Runs that share no stretch of time, as steady solvers leave them, give their last frames.
        """
        longest = max(runs, key=lambda run: (np.ptp(run.times), len(run.times)))
        times = longest.times
        if len(times) > 1:
            # Solvers with adaptive steps start and stop a little off each other's times.
            slack = np.gradient(times) / 4
            covered = np.array(
                [(run.times[0] - slack <= times) & (times <= run.times[-1] + slack) for run in runs]
            )
            kept = covered.mean(axis=0) >= 0.5
            kept &= [len(np.unique(inputs[column], axis=0)) > 1 for column in covered.T]
            if kept.sum() > 1:
                return cls(times[kept], covered[:, kept])
        ends = np.median([run.times[-1] for run in runs])
        return cls(np.array([ends]), np.ones((len(runs), 1), bool), final_only=True)

    def resample(self, run: Run, rows: Array) -> Array:
        """A run's `rows` (its times, ...) at these times, interpolated linearly."""
        if self.final_only:
            return rows[-1:]
        position = np.interp(self.times, run.times, np.arange(len(rows)))
        before = position.astype(int)
        share = (position - before).reshape(-1, *[1] * (rows.ndim - 1))
        return np.asarray((1 - share) * rows[before] + share * rows[np.ceil(position).astype(int)])


@dataclass(frozen=True, eq=False)
class Expansion:
    """Frame t of run r is about coefficients[r, t] @ modes.

    modes: (K, N) or (K, N, components); the first is the mean snapshot and has coefficient 1.
    coefficients: (R, T, K). covered: (R, T), false where a run has no data. metric: (K, K), which
    takes coefficients to orthonormal coordinates. tail: (R, T) the squared norm that the modes
    miss, and tail_shape (N,) or (N, components) its share in each cell. limits: the lowest and
    highest training value. rounding: the relative precision of the data. With a `shift`,
    all this describes ln(field + shift).
    """

    modes: Array
    coefficients: Array
    covered: Array
    metric: Array
    tail: Array
    tail_shape: Array
    limits: Array
    rounding: float
    shift: float | None

    @classmethod
    def fit(
        cls,
        dataset: Dataset,
        name: str,
        clock: Clock,
        shift: float | None,
        rank: int | None,
        progress: Report,
        single: bool = False,
    ) -> Self:
        """From the training runs of `dataset`; with `single`, in their own precision always."""
        runs = dataset.split("train")
        rounding = float(np.finfo(runs[0].frame(name, -1).dtype).eps)
        # A dense, smooth scan can be interpolated to the last digit, if the modes keep it.
        small = sum(prod(run.fields[name].shape) for run in runs) < _DOUBLE_VALUES
        if (double := small and not single) or shift is not None:
            runs = tuple(
                replace(run, fields={name: _Converted(run, name, shift, double)}) for run in runs
            )
            dataset = Dataset(dataset.mesh, runs, dataset.source)
        shape = dataset.snapshot_shape(name)
        rank = rank or max(16, min(MAX_RANK, _MODE_BYTES // (4 * prod(shape))))
        pod = fit_pod(dataset, name, rank, progress=stage(progress, 0, 0.8))
        # Below this a mode is rounding, or an arbitrary direction that no snapshot has.
        lost = 1e-7 * pod.singular_values_[0] * (1 if pod.modes_.dtype == np.float32 else 1e-3)
        pod.modes_ = pod.modes_[: max(1, int((pod.singular_values_ > lost).sum()))]
        found = project_runs(dataset, runs, name, pod, stage(progress, 0.8, 1))
        projections = [(run, found[run.name]) for run in runs]
        coefficients = np.array([clock.resample(run, p.coefficients) for run, p in projections])

        weighted_mean = pod.mean_.astype(float) * dataset.weights(name)
        overlap = pod.modes_.astype(float) @ weighted_mean
        metric = np.eye(len(overlap) + 1)
        metric[0] = np.sqrt(max(weighted_mean @ pod.mean_ - overlap @ overlap, 0)), *overlap
        limits = [
            min(p.low.min() for _, p in projections),
            max(p.high.max() for _, p in projections),
        ]
        return cls(
            np.concatenate([pod.mean_[None], pod.modes_]).reshape(-1, *shape),
            np.pad(coefficients, ((0, 0), (0, 0), (1, 0)), constant_values=1),
            clock.covered,
            metric,
            np.array([clock.resample(run, p.residual) for run, p in projections]),
            # What the modes miss lies where the last of them do.
            (pod.modes_[-20:] ** 2).mean(axis=0).reshape(shape),
            np.array(limits, float) if shift is None else np.exp(np.array(limits, float)) - shift,
            rounding,
            shift,
        )

    def expand(self, coefficients: Array, sites: Sites) -> Array:
        """(..., sites) or (..., sites, components) from `coefficients` (..., K)."""
        return np.tensordot(coefficients.astype(self.modes.dtype), self.modes[:, sites], 1)

    def physical(self, expanded: Array) -> Array:
        """Expanded values in the field's units."""
        if self.shift is None:
            return expanded
        with np.errstate(over="ignore"):
            return np.asarray(np.maximum(np.exp(expanded) - self.shift, 0))

    def to_tree(self) -> Tree:
        return {column.name: getattr(self, column.name) for column in fields(self)}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(**tree)


@dataclass(frozen=True, eq=False)
class _Converted:
    """A run's field, perhaps in double precision, and with a `shift` as ln(field + shift)."""

    run: Run
    name: str
    shift: float | None
    double: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return self.run.fields[self.name].shape

    def __getitem__(self, frames: slice, /) -> Array:
        values = self.run.read(self.name, frames)
        if self.double:
            values = values.astype(float)
        return values if self.shift is None else np.asarray(np.log(values + self.shift))

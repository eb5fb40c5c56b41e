"""The training runs of one field on one time axis, as coefficients of a few modes."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import prod
from typing import Self

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.dataset import Dataset
from modescope.core.data.run import Run
from modescope.core.models.parametric.base import Sites
from modescope.core.models.parametric.clock import Clock
from modescope.core.models.reduction import fit_pod, project_runs
from modescope.core.models.storage import Tree
from modescope.core.progress import Report, stage

MAX_RANK = 256
_MODE_BYTES = 200_000_000
_DOUBLE_VALUES = 4_000_000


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

    @cached_property
    def sizes(self) -> Array:
        """(R,) each run's root-mean-square norm over its frames."""
        squares = ((self.coefficients @ self.metric) ** 2).sum(axis=2)
        frames = self.covered.sum(axis=1)
        sizes = np.sqrt((squares * self.covered).sum(axis=1) / np.maximum(frames, 1))
        return np.asarray(np.where(frames > 0, sizes, sizes.max()))

    def block(self, most_frames: int) -> tuple[Array, Array]:
        """The runs of the largest block that just they cover, and its frames, evenly thinned."""
        patterns, group, counts = np.unique(
            self.covered.T, axis=0, return_inverse=True, return_counts=True
        )
        best = (counts * patterns.sum(axis=1)).argmax()
        frames = np.flatnonzero(group.ravel() == best)
        kept = np.linspace(len(frames) - 1, 0, min(len(frames), most_frames)).round().astype(int)
        return np.flatnonzero(patterns[best]), frames[kept]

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

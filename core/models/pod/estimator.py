"""The POD estimator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError
from modescope.core.models.pod import factorise
from modescope.core.models.pod.blocks import Block, Centring, column_sums, rows_of
from modescope.core.models.pod.factorise import Factors
from modescope.core.parallel import Mapper, map_here, one_blas_thread
from modescope.core.progress import Progress, Report, ignore, stage

_ROWS_PER_BLOCK = 256
_MAX_GRAM_SIDE = 5000
# In multiply-adds: below these, the exact and the double-precision routes take no noticeable time.
_LAPACK_WORK, _DOUBLE_WORK = 2e8, 5e9


class POD:
    """Proper orthogonal decomposition of snapshots x_i (rows), with weights w on the cells.

    x_i ~ mean_ + sum_j a_ij modes_[j], where the modes are orthonormal in <u, v> = sum w u v and
    minimise the squared error at every rank k at once. They are the right singular vectors of
    (X - mean_) sqrt(w), divided by sqrt(w); the largest entry of each is positive.

    rank: modes to compute, lowered to the number of snapshots or cells if that is smaller.
    centre: subtract the mean snapshot. The papers do not; `mean_` is then zero.

    After `fit`: `singular_values_` (rank,) and `mean_` (N,) in the units of x; `modes_` (rank, N);
    `energy_`, the sum of all squared singular values, computed or not; and `resolved_` (rank,),
    false where a value is lost in rounding, or is not known to 1%.
    """

    singular_values_: Array
    modes_: Array
    mean_: Array
    resolved_: Array
    energy_: float
    n_snapshots_: int
    weights_: Array | None
    provisional_ = False

    def __init__(self, rank: int = 200, centre: bool = True) -> None:
        self.rank = rank
        self.centre = centre

    def fit(
        self, snapshots: ArrayLike, weights: ArrayLike | None = None, progress: Report = ignore
    ) -> Self:
        """Factorise `snapshots` (M, N) or (M, N, components), with `weights` (N,) if given."""
        rows = np.asarray(snapshots)
        if rows.ndim < 2 or not rows.size or rows.dtype.kind not in "fiub":
            raise ModescopeError(
                f"Snapshots must be real numbers shaped (n_snapshots, n_cells), not {rows.dtype} "
                f"shaped {rows.shape}."
            )
        if weights is not None and np.shape(weights) == rows.shape[1:2]:
            weights = np.repeat(weights, rows[0, 0].size)
        return self.fit_blocks([rows.reshape(len(rows), -1)], weights, progress)

    @one_blas_thread()
    def fit_blocks(
        self,
        blocks: Sequence[Block],
        weights: ArrayLike | None = None,
        progress: Report = ignore,
        mapper: Mapper = map_here,
    ) -> Self:
        """Factorise snapshots given as row blocks (b, N), or as functions that read them."""
        if not isinstance(self.rank, int | np.integer) or self.rank < 1:
            raise ModescopeError(f"The rank must be a whole number from 1 up, not {self.rank!r}.")
        pieces = [piece for block in blocks for piece in _split(block)]
        first = rows_of(pieces[0])
        self.weights_ = _checked_weights(weights, first.shape[1])
        count, total = 0, np.zeros(first.shape[1])
        for done, (rows, sums) in enumerate(mapper(column_sums, pieces)):
            progress(Progress(0.1 * done / len(pieces)))
            count, total = count + rows, total + sums
        self.n_snapshots_ = count
        dtype = np.result_type(first.dtype, np.float32)
        self.mean_ = total / count if self.centre else np.zeros_like(total)
        factors = self._factorise(pieces, dtype, mapper, stage(progress, 0.1, 1))
        self._adopt(factors, dtype)
        return self

    def _factorise(
        self, blocks: Sequence[Block], dtype: np.dtype[Any], mapper: Mapper, progress: Report
    ) -> Factors:
        count, width = self.n_snapshots_, len(self.mean_)
        side = min(count, width)
        rank, work = min(self.rank, side), count * width * side
        if work <= _LAPACK_WORK:
            rows = np.concatenate([rows_of(block) for block in blocks])
            return factorise.by_lapack(self.centring(np.float64)(rows), rank)
        centring = self.centring(np.float64 if work <= _DOUBLE_WORK else dtype)
        size = min(side, rank + max(20, rank // 2))
        arrays = [block for block in blocks if isinstance(block, np.ndarray)]
        gram_is_cheaper = count <= 25 * size or work <= _DOUBLE_WORK
        if len(arrays) == len(blocks) and count <= _MAX_GRAM_SIDE and gram_is_cheaper:
            factors = factorise.by_snapshots(arrays, centring, min(side, rank + 8), progress)
        else:
            start = factorise.from_sample(centring(_sample(blocks, count, size)), size)
            factors = factorise.iterate(blocks, centring, start, mapper, stage(progress, 0, 0.4))
        change = factors.error
        for step in range(1, factorise.MAX_PASSES):
            wanted = factors.values[:rank] > self._rounding_floor(factors, dtype)
            if (factors.error[:rank][wanted] <= factorise.TOLERANCE).all():
                break
            report = stage(progress, 1 - 0.6**step, 1 - 0.6 ** (step + 1))
            latest = factorise.iterate(blocks, centring, factors.vectors, mapper, report)
            factors = replace(latest, error=factorise.remaining_error(latest.error, change))
            change = latest.error
        return factors

    def _rounding_floor(self, factors: Factors, dtype: np.dtype[Any]) -> float:
        """The largest singular value that rounding the snapshots to `dtype` could produce."""
        count, width = self.n_snapshots_, len(self.mean_)
        offset = np.average(self.mean_**2 * (1 if self.weights_ is None else self.weights_))
        typical = np.sqrt(offset + factors.energy / (count * width))
        noise = 0.5 * typical * (np.sqrt(count) + np.sqrt(width))
        return float(np.finfo(dtype).eps * (noise + 10 * factors.values[0]))

    def _adopt(self, factors: Factors, dtype: np.dtype[Any]) -> None:
        values = factors.values[: self.rank]
        self.singular_values_, self.energy_ = values, factors.energy
        self.resolved_ = values > self._rounding_floor(factors, dtype)
        self.resolved_ &= factors.error[: self.rank] <= factorise.TOLERANCE
        modes = np.ascontiguousarray(factors.vectors[: self.rank], dtype)
        if self.weights_ is not None:
            modes /= np.sqrt(self.weights_).astype(dtype)
        for mode in modes:
            if -mode.min() > mode.max():
                mode *= -1
        self.modes_, self.mean_ = modes, self.mean_.astype(dtype)

    def centring(self, dtype: Any) -> Centring:
        roots = None if self.weights_ is None else np.sqrt(self.weights_).astype(dtype)
        return Centring(self.mean_.astype(dtype), roots)

    def transform(self, snapshots: ArrayLike, k: int | None = None) -> Array:
        """Coefficients (..., k) of snapshots (..., N): a_j = <x - mean_, modes_[j]>."""
        centred = np.asarray(snapshots) - self.mean_
        if self.weights_ is not None:
            centred *= self.weights_.astype(centred.dtype)
        return np.asarray(centred @ self.modes_[:k].T)

    def inverse_transform(self, coefficients: ArrayLike) -> Array:
        """Snapshots (..., N) from their first k coefficients (..., k)."""
        given = np.asarray(coefficients, self.modes_.dtype)
        return np.asarray(given @ self.modes_[: given.shape[-1]] + self.mean_)

    def discarded_energy(self) -> Array:
        """(rank,) the share of `energy_` that ranks 1, 2, ... leave out."""
        squares = self.singular_values_**2
        beyond = max(self.energy_ - squares.sum(), 0.0)
        tails = np.append(np.cumsum(squares[:0:-1])[::-1], 0.0) + beyond
        return np.asarray(tails / (self.energy_ or 1.0))

    def to_tree(self, k: int | None = None) -> dict[str, Any]:
        """The first k modes, for a model file."""
        return {
            "centre": self.centre,
            "singular_values": self.singular_values_[:k],
            "resolved": self.resolved_[:k],
            "modes": self.modes_[:k],
            "mean": self.mean_,
            "weights": self.weights_,
            "energy": self.energy_,
            "n_snapshots": self.n_snapshots_,
        }

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        pod = cls(len(tree["modes"]), tree["centre"])
        pod.singular_values_, pod.resolved_ = tree["singular_values"], tree["resolved"]
        pod.modes_, pod.mean_, pod.weights_ = tree["modes"], tree["mean"], tree["weights"]
        pod.energy_, pod.n_snapshots_ = tree["energy"], tree["n_snapshots"]
        return pod


def _split(block: Block) -> list[Block]:
    if callable(block):
        return [block]
    return [block[i : i + _ROWS_PER_BLOCK] for i in range(0, len(block), _ROWS_PER_BLOCK)]


def _sample(blocks: Sequence[Block], count: int, size: int) -> Array:
    """About 2 `size` snapshots from all over the data, reading a dozen blocks at most."""
    chosen = blocks[:: max(1, len(blocks) // 12)]
    step = max(1, count * len(chosen) // (len(blocks) * 2 * size))
    return np.concatenate([rows_of(block)[::step].copy() for block in chosen])


def _checked_weights(weights: ArrayLike | None, width: int) -> Array | None:
    """The weights, or None where they are all 1 and multiplying would be wasted."""
    if weights is None:
        return None
    given = np.asarray(weights, np.float64)
    if given.shape != (width,) or not (np.isfinite(given) & (given > 0)).all():
        raise ModescopeError(f"The weights must be {width} positive numbers, one for each cell.")
    return None if np.allclose(given, 1, rtol=1e-6, atol=0) else given

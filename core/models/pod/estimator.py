"""The POD estimator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError
from modescope.core.limits import require_memory
from modescope.core.models.pod import factorise
from modescope.core.models.pod.blocks import Block, Centring, Unread, rows_of
from modescope.core.models.pod.factorise import Factors
from modescope.core.parallel import Mapper, map_here, one_blas_thread, thread_count
from modescope.core.progress import Report, ignore, stage

_TOLERANCE = 0.003  # The estimated error at which a singular value is accepted; 0.01 is promised.
_MAX_PASSES = 30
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
    false where a value is lost in rounding, or is not known to 1%. `provisional_` marks a basis
    that stands in until the whole data have been read.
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
        rows, shape = _as_rows(snapshots), np.shape(snapshots)
        if weights is not None and np.shape(weights) == shape[1:2]:
            weights = np.repeat(weights, rows.shape[1] // shape[1])
        return self.fit_blocks([rows], weights, progress)

    @one_blas_thread()
    def fit_blocks(
        self,
        blocks: Sequence[Block],
        weights: ArrayLike | None = None,
        progress: Report = ignore,
        mapper: Mapper = map_here,
    ) -> Self:
        """Factorise snapshots given as blocks of rows, which need not fit in memory together."""
        if not isinstance(self.rank, int | np.integer) or self.rank < 1:
            raise ModescopeError(f"The rank must be a whole number from 1 up, not {self.rank!r}.")
        pieces = [piece for block in blocks for piece in _split(block)]
        self.n_snapshots_ = sum(map(len, pieces))
        sample = _sample(pieces, 32, 4)
        dtype = np.result_type(sample.dtype, np.float32)
        self.weights_ = _checked_weights(weights, sample.shape[1])
        self.mean_ = (sample.mean(axis=0, dtype=np.float64) * self.centre).astype(dtype)
        with np.errstate(invalid="ignore", over="ignore"):
            factors = self._factorise(pieces, sample, mapper, progress)
        self._adopt(factors)
        return self

    def updated(self, snapshots: ArrayLike) -> "POD":
        """The basis after adding `snapshots`, without the earlier ones.

        These are represented by their modes, so what the modes left out stays out: a squared
        singular value is low by at most the last one here, and `resolved_` allows for that.
        """
        new = _as_rows(snapshots)
        if new.shape[1] != len(self.mean_):
            raise ModescopeError(
                f"Snapshots must have {len(self.mean_)} values, not {new.shape[1]}."
            )
        dtype, before, count = self.modes_.dtype, self.n_snapshots_, self.n_snapshots_ + len(new)
        new = new - self.mean_
        step = new.mean(axis=0) * self.centre
        # The spread of the union is that of each part, plus that of their two means.
        new -= step * (1 - (before / count) ** 0.5)
        rows = [self.singular_values_[:, None].astype(dtype) * self.modes_, new.astype(dtype)]
        merged = POD(self.rank, centre=False).fit_blocks(rows, self.weights_)
        left_out = self.energy_ * self.discarded_energy()[-1]
        unknown = min(left_out, self.singular_values_[-1] ** 2)
        merged.centre, merged.n_snapshots_ = self.centre, count
        merged.mean_ = (self.mean_ + step * len(new) / count).astype(dtype)
        merged.energy_ += left_out
        merged.resolved_ &= unknown <= 0.014 * merged.singular_values_**2
        return merged

    def _subspace_size(self) -> int:
        return min(self.n_snapshots_, self.rank + max(28, self.rank // 2))

    def _factorise(
        self, blocks: Sequence[Block], sample: Array, mapper: Mapper, progress: Report
    ) -> Factors:
        count, width = self.n_snapshots_, len(self.mean_)
        side = min(count, width)
        rank, size, work = (
            min(self.rank, side),
            min(self._subspace_size(), side),
            count * width * side,
        )
        arrays = [block for block in blocks if isinstance(block, np.ndarray)]
        gram_is_cheaper = count <= 25 * size or (work <= _DOUBLE_WORK and count <= width)
        by_gram = len(arrays) == len(blocks) and count <= _MAX_GRAM_SIDE and gram_is_cheaper
        # Single precision overflows, or underflows, on the squares of such values as 1e19 m^-3.
        spread = max(float(np.abs(row - self.mean_).max()) for row in sample)
        double = work <= _DOUBLE_WORK or not 1e-9 < spread < 1e9
        double = double or (by_gram and _falls_steeply(sample, self.mean_, rank))
        centring = replace(
            self.centring(np.float64 if double else self.mean_.dtype), exact=self.centre
        )
        if work <= _LAPACK_WORK:
            return factorise.by_lapack(np.concatenate([*map(rows_of, blocks)]), centring, rank)
        copies = 3 + (thread_count() + 1 if mapper is map_here else 3)
        require_memory(
            copies * size * centring.shift.nbytes, f"A POD of rank {rank} on {width:,} values"
        )
        if by_gram:
            factors = factorise.by_snapshots(arrays, centring, min(side, rank + 8), progress)
            fewest = 1
        else:
            start = _start(blocks, centring, size, rank, mapper, stage(progress, 0, 0.1))
            factors = factorise.iterate(blocks, centring, start, mapper, stage(progress, 0.1, 0.4))
            # What the start knew nothing of shows only in a second pass, if there is room for it.
            unseen = factors.energy - factors.values @ factors.values
            fewest = 1 + (unseen > _TOLERANCE * factors.values[rank - 1] ** 2)
        change = factors.error
        for step in range(1, _MAX_PASSES):
            wanted = factors.values[:rank] > self._rounding_floor(factors)
            if step >= fewest and (factors.error[:rank][wanted] <= _TOLERANCE).all():
                break
            report = stage(progress, 1 - 0.6**step, 1 - 0.6 ** (step + 1))
            latest = factorise.iterate(blocks, centring, factors.vectors, mapper, report)
            factors = replace(latest, error=factorise.remaining_error(latest.error, change))
            change = latest.error
        return factors

    def _rounding_floor(self, factors: Factors) -> float:
        """The largest singular value that the rounding of the snapshots could produce."""
        count, width = self.n_snapshots_, len(self.mean_)
        offset = np.mean(
            self.mean_.astype(float) ** 2 * (1 if self.weights_ is None else self.weights_)
        )
        typical = np.sqrt(offset + factors.energy / (count * width))
        noise = 0.5 * typical * (np.sqrt(count) + np.sqrt(width))
        return float(np.finfo(self.mean_.dtype).eps * (noise + 10 * factors.values[0]))

    def _adopt(self, factors: Factors) -> None:
        dtype = self.mean_.dtype
        self.singular_values_, self.energy_ = factors.values[: self.rank], factors.energy
        self.resolved_ = self.singular_values_ > self._rounding_floor(factors)
        self.resolved_ &= factors.error[: self.rank] <= _TOLERANCE
        self.modes_, rest = np.ascontiguousarray(factors.vectors[: self.rank], dtype), factors.mean
        if self.weights_ is not None:
            self.modes_ /= np.sqrt(self.weights_).astype(dtype)
            rest = rest / np.sqrt(self.weights_)
        self.mean_ = (self.mean_ + rest).astype(dtype)
        for mode in self.modes_:
            if -mode.min() > mode.max():
                mode *= -1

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
        snapshots: Array = given @ self.modes_[: given.shape[-1]]
        snapshots += self.mean_
        return snapshots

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


def _falls_steeply(sample: Array, mean: Array, rank: int) -> bool:
    """Whether a Gram matrix in single precision would lose the tail, which takes long to regain."""
    cells = slice(None, None, -(-len(mean) // 2000))
    rows = sample[:, cells].astype(float) - mean[cells]
    squares = np.linalg.eigvalsh(rows @ rows.T)[::-1]
    return bool(squares[min(len(rows) // 2, rank // 4)] < 2.5e-5 * squares[0])


def _start(
    blocks: Sequence[Block],
    centring: Centring,
    size: int,
    rank: int,
    mapper: Mapper,
    report: Report,
) -> Array:
    """A basis (size, N) to iterate from. Passes over a part of a long series save whole ones."""
    start = factorise.from_sample(centring(_sample(blocks, 2 * size, 24)), size)
    for order, step in enumerate((8, 4) if len(blocks) >= 32 else ()):
        some, part = blocks[step // 2 :: step], stage(report, order / 2, (order + 1) / 2)
        if sum(map(len, some)) >= 3 * size:
            start = factorise.iterate(some, centring, start, mapper, part).vectors
    return factorise.with_probes(start, min(max(8, size // 20), size - rank))


def _as_rows(snapshots: ArrayLike) -> Array:
    rows = np.asarray(snapshots)
    if rows.ndim < 2 or not rows.size or rows.dtype.kind not in "fiub":
        raise ModescopeError(
            f"Snapshots must be real numbers shaped (n_snapshots, n_cells), not {rows.dtype} "
            f"shaped {rows.shape}."
        )
    return rows.reshape(len(rows), -1)


def _split(block: Block) -> list[Block]:
    if isinstance(block, Unread):
        return [block]
    return list(np.array_split(block, -(-len(block) // _ROWS_PER_BLOCK)))


def _sample(blocks: Sequence[Block], count: int, n_blocks: int) -> Array:
    """About `count` snapshots from all over the data, reading about `n_blocks` blocks."""
    chosen = blocks[:: max(1, len(blocks) // n_blocks)]
    step = max(1, sum(map(len, chosen)) // count)
    # A block that had to be read is let go, which a view of it would prevent.
    parts = [b.read()[::step].copy() if isinstance(b, Unread) else b[::step] for b in chosen]
    return np.concatenate(parts)


def _checked_weights(weights: ArrayLike | None, width: int) -> Array | None:
    """The weights, or None where they are all 1 and multiplying would be wasted."""
    if weights is None:
        return None
    given = np.asarray(weights, np.float64)
    if given.shape != (width,) or not (np.isfinite(given) & (given > 0)).all():
        raise ModescopeError(f"The weights must be {width} positive numbers, one for each cell.")
    return None if np.allclose(given, 1, rtol=1e-6, atol=0) else given

"""The leading singular values and right vectors of a centred, weighted matrix X (M, N).

Both fast routes end in a Rayleigh-Ritz step on the data, whose values are lower bounds that rise
to the singular values. How much they still move tells how far they can be trusted.

- Method of snapshots: eigenvectors of X X^T, for data in memory with few snapshots for the rank.
- Subspace iteration: one pass over the blocks a step, in time linear in M. It starts from a sample
  of the snapshots, or from the first route where rounding left that route's tail uncertain.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError
from modescope.core.models.pod.blocks import (
    CELLS_PER_BLOCK,
    Block,
    Centring,
    cell_blocks,
    power_step,
    squared_norms,
)
from modescope.core.models.pod.eigen import leading_eigenpairs
from modescope.core.parallel import Mapper, map_here, thread_count
from modescope.core.progress import Progress, Report

_VALUES_PER_TASK = 80_000_000


@dataclass(frozen=True)
class Factors:
    """Singular values (l,), orthonormal rows (l, N), |X|^2, each value's estimated relative error,
    and the mean row (N,) that was projected out."""

    values: Array
    vectors: Array
    energy: float
    error: Array
    mean: Array


def by_lapack(rows: Array, centring: Centring, size: int) -> Factors:
    """The exact answer, for matrices too small to be worth anything else."""
    centred = centring(rows)
    _require_finite(centred.sum())
    mean = centred.mean(axis=0) * centring.exact
    _, values, vectors = np.linalg.svd(centred - mean, full_matrices=False)
    return Factors(values[:size], vectors[:size], float(values @ values), np.zeros(size), mean)


def by_snapshots(
    blocks: Sequence[Array], centring: Centring, size: int, progress: Report
) -> Factors:
    """The method of snapshots, centring a few thousand cells at a time."""
    count, width, dtype = sum(map(len, blocks)), len(centring.shift), centring.shift.dtype
    # Each block also costs a pass over the Gram matrix, so they are wide, and equal for the cores.
    n_parts = thread_count() * -(-width // (2 * CELLS_PER_BLOCK * thread_count()))
    edges = np.unique(np.linspace(0, width, n_parts + 1).astype(int)).tolist()
    parts = [slice(*ends) for ends in pairwise(edges)]

    def gather(cells: slice) -> Array:
        gathered = np.empty((count, cells.stop - cells.start), dtype)
        start = 0
        for block in blocks:
            centring(block, cells, out=gathered[start : start + len(block)])
            start += len(block)
        return gathered

    gram = np.zeros((count, count), dtype)
    for done, term in enumerate(map_here(lambda cells: _gram(gather(cells)), parts)):
        progress(Progress(0.7 * done / len(parts)))
        gram += term
    _require_finite(np.trace(gram))
    if centring.exact:
        means = gram.mean(axis=0, dtype=np.float64)
        correction = (means - means.mean() / 2).astype(dtype)
        gram -= correction[:, None] + correction
    energy = max(0.0, float(np.trace(gram, dtype=np.float64)))
    squares, mixtures = leading_eigenpairs(gram, size)
    mixtures -= mixtures.mean(axis=1, keepdims=True) * centring.exact
    mixtures = np.vstack([mixtures, np.full(count, centring.exact / count, dtype)])
    rows = np.empty((size + 1, width), dtype)
    for done, _ in enumerate(map_here(lambda c: np.matmul(mixtures, gather(c), rows[:, c]), parts)):
        progress(Progress(0.8 + 0.2 * done / len(parts)))
    values, vectors = thin_svd(rows[:size])
    return Factors(values, vectors, energy, _change(np.sqrt(abs(squares)), values), rows[size])


def iterate(
    blocks: Sequence[Block], centring: Centring, start: Array, mapper: Mapper, progress: Report
) -> Factors:
    """One pass: with Z an orthonormal basis of X Q^T, the SVD of Z^T X. Q is `start` (l, N).

    The error returned is the change from the singular values of X Q^T, half a step earlier.
    """
    (size, width), count = start.shape, sum(map(len, blocks))
    n_tasks = min(len(blocks), thread_count() * -(-count * width // _VALUES_PER_TASK // 2))
    tasks = [blocks[first::n_tasks] for first in range(n_tasks)]
    parts: list[Array] = []
    product, energy = np.zeros((size + 1, width), start.dtype), 0.0
    for coefficients, term, squared in mapper(power_step, tasks, centring, start):
        parts.append(coefficients)
        progress(Progress(len(parts) / n_tasks))
        product += term
        energy += squared
    _require_finite(energy)
    coefficients = np.concatenate(parts)[:, :size].astype(np.float64)
    mean, offsets = product[size] * (centring.exact / count), coefficients.mean(axis=0)
    offsets *= centring.exact
    _, earlier, rotation = np.linalg.svd(_triangle(coefficients - offsets))
    inverse = np.divide(1, earlier, out=np.zeros_like(earlier), where=earlier > 1e-15 * earlier[0])
    mixing = inverse[:, None] * np.column_stack([rotation, -rotation @ offsets])
    values, vectors = thin_svd(_mix(mixing, product))
    energy = max(0.0, energy - count * float(squared_norms(mean)))
    return Factors(values, vectors, energy, _change(earlier, values), mean)


def remaining_error(change: Array, earlier_change: Array) -> Array:
    """The sum of the changes to come, if they keep shrinking as over the last two half steps."""
    ratio = np.sqrt(np.divide(change, earlier_change, where=earlier_change > 0, out=change * 0))
    ratio = np.clip(ratio, 0.3, 0.95)
    return np.asarray(change * ratio / (1 - ratio))


def from_sample(rows: Array, size: int) -> Array:
    """(size, N) orthonormal: the leading directions of a few centred snapshots, and random ones."""
    gram = _wide_gram(rows, rows.dtype)
    _require_finite(np.trace(gram))
    leading = _mix(leading_eigenpairs(gram, min(size, len(rows)))[1], rows)
    leading /= np.sqrt(np.maximum(squared_norms(leading), 1e-60))[:, None].astype(rows.dtype)
    # A little noise keeps the rows independent where the sample has a lower rank.
    start = _random_rows(size, rows.shape[1], rows.dtype, 0)
    start *= 0.05
    start[: len(leading)] += leading
    return thin_svd(start)[1]


def with_probes(basis: Array, count: int) -> Array:
    """`basis` with random directions in place of its last `count` rows.

    They find what no sampled snapshot shows, such as a burst in one frame and a few cells.
    """
    if count:
        kept, probes = basis[:-count], _random_rows(count, basis.shape[1], basis.dtype, 1)
        basis[-count:] = thin_svd(probes - probes @ kept.T @ kept)[1]
    return basis


def _random_rows(count: int, width: int, dtype: DTypeLike, seed: int) -> Array:
    """Of about unit length."""
    rows = np.random.default_rng(seed).random((count, width), np.float32)
    rows -= 0.5
    rows *= (12 / width) ** 0.5
    return rows.astype(dtype, copy=False)


def thin_svd(rows: Array) -> tuple[Array, Array]:
    """Singular values and right vectors of a wide matrix (l, N), which is overwritten.

    Rows that are nearly orthogonal, however unequal in length, take the fast route through the
    Cholesky factor of their scaled Gram matrix.
    """
    gram = _wide_gram(rows, np.float64)
    lengths = np.sqrt(np.diagonal(gram))
    if lengths.min() > 0:
        cosines = gram / np.outer(lengths, lengths)
        if np.linalg.eigvalsh(cosines)[0] > 1e-3:
            factor = lengths[:, None] * np.linalg.cholesky(cosines)
            _, values, right = np.linalg.svd(factor)
            return values, _mix(np.linalg.solve(factor.T, right.T).T, rows)
    left, values, _ = np.linalg.svd(rows.T, full_matrices=False)
    return values.astype(np.float64), np.ascontiguousarray(left.T)


def _triangle(tall: Array) -> Array:
    """R of tall = QR, by parts: numpy's QR keeps the interpreter lock, and with it the window."""
    triangle = tall[:0]
    for part in np.array_split(tall, -(-len(tall) // 1000)):
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, part]), mode="r"))
    return triangle


def _gram(rows: Array) -> Array:
    return np.asarray(rows @ rows.T)


def _wide_gram(rows: Array, dtype: DTypeLike) -> Array:
    parts = cell_blocks(rows.shape[1])
    return np.asarray(sum(map_here(lambda c: _gram(rows[:, c].astype(dtype, copy=False)), parts)))


def _mix(mixing: Array, rows: Array) -> Array:
    """`mixing @ rows`, written over the first of `rows`."""
    mixing = mixing.astype(rows.dtype)
    parts = cell_blocks(rows.shape[1])
    list(map_here(lambda c: np.copyto(rows[: len(mixing), c], mixing @ rows[:, c]), parts))
    return rows[: len(mixing)]


def _change(earlier: Array, later: Array) -> Array:
    return np.asarray(np.abs(later - earlier) / np.maximum(later, 1e-300))


def _require_finite(total: float) -> None:
    if not np.isfinite(total):
        raise ModescopeError("The snapshots hold NaN or infinite values. Remove or replace them.")

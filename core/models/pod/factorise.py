"""The leading singular values and right vectors of a centred, weighted matrix X (M, N).

Both routes end in a Rayleigh-Ritz step on the data, whose values are lower bounds that rise to the
singular values. How much they still move tells how far they can be trusted.

- Method of snapshots: eigenvectors of X X^T, for data in memory with few snapshots for the rank.
- Subspace iteration: one pass over the blocks a step, in time linear in M. It starts from a sample
  of the snapshots, or from the first route where rounding left that route's tail uncertain.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modescope.core.arrays import Array
from modescope.core.models.pod.blocks import Block, Centring, power_step, squared_norms
from modescope.core.parallel import Mapper, map_here
from modescope.core.progress import Progress, Report

TOLERANCE = 0.003
"""Estimated relative error at which a singular value is accepted; the promise is 0.01."""
MAX_PASSES = 30
_CELLS_PER_BLOCK = 4096


@dataclass(frozen=True)
class Factors:
    """Singular values (l,), orthonormal rows (l, N), |X|^2 and each value's estimated error."""

    values: Array
    vectors: Array
    energy: float
    error: Array


def thin_svd(rows: Array) -> tuple[Array, Array]:
    """Singular values and right vectors of a wide matrix (l, N).

    Rows that are nearly orthogonal, however unequal in length, take the fast route through the
    Cholesky factor of their scaled Gram matrix, and are overwritten.
    """
    parts = _cell_blocks(rows.shape[1])
    gram = sum(map_here(lambda cells: _gram(rows[:, cells].astype(np.float64)), parts))
    lengths = np.sqrt(np.diagonal(gram))
    if lengths.min() > 0:
        cosines = gram / np.outer(lengths, lengths)
        if np.linalg.eigvalsh(cosines)[0] > 1e-3:
            factor = lengths[:, None] * np.linalg.cholesky(cosines)
            _, values, right = np.linalg.svd(factor)
            rotation = np.linalg.solve(factor.T, right.T).T
            return values, _mix(rotation, rows)
    left, values, _ = np.linalg.svd(rows.T, full_matrices=False)
    return values.astype(np.float64), np.ascontiguousarray(left.T)


def by_lapack(rows: Array, size: int) -> Factors:
    """The exact answer, for matrices too small to be worth anything else."""
    _, values, vectors = np.linalg.svd(rows, full_matrices=False)
    return Factors(values[:size], vectors[:size], float(values @ values), np.zeros(size))


def by_snapshots(
    blocks: Sequence[Array], centring: Centring, size: int, progress: Report
) -> Factors:
    """The method of snapshots, centring a few thousand cells at a time."""
    count, width, dtype = sum(map(len, blocks)), len(centring.mean), centring.mean.dtype
    parts = _cell_blocks(width)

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
    energy = float(np.trace(gram, dtype=np.float64))
    squares, mixtures = _leading_eigenpairs(gram, size)
    rows = np.empty((size, width), dtype)
    for done, term in enumerate(map_here(lambda cells: mixtures @ gather(cells), parts)):
        progress(Progress(0.8 + 0.2 * done / len(parts)))
        rows[:, parts[done]] = term
    values, vectors = thin_svd(rows)
    return Factors(values, vectors, energy, _change(np.sqrt(np.abs(squares)), values))


def iterate(
    blocks: Sequence[Block], centring: Centring, start: Array, mapper: Mapper, progress: Report
) -> Factors:
    """One pass: with Z an orthonormal basis of X Q^T, the SVD of Z^T X. Q is `start` (l, N).

    The error returned is the change from the singular values of X Q^T, half a step earlier.
    """
    parts, product, energy = [], np.zeros_like(start), 0.0
    for coefficients, term, squared in mapper(power_step, blocks, centring, start):
        progress(Progress(len(parts) / len(blocks)))
        parts.append(coefficients)
        product += term
        energy += squared
    triangle = np.linalg.qr(np.concatenate(parts).astype(np.float64), mode="r")
    _, earlier, rotation = np.linalg.svd(triangle)
    inverse = np.divide(1, earlier, out=np.zeros_like(earlier), where=earlier > 1e-15 * earlier[0])
    values, vectors = thin_svd(_mix(inverse[:, None] * rotation, product))
    return Factors(values, vectors, energy, _change(earlier, values))


def remaining_error(change: Array, earlier_change: Array) -> Array:
    """The sum of the changes to come, if they keep shrinking as over the last two half steps."""
    ratio = np.sqrt(np.divide(change, earlier_change, where=earlier_change > 0, out=change * 0))
    ratio = np.clip(ratio, 0.3, 0.95)
    return np.asarray(change * ratio / (1 - ratio))


def from_sample(rows: Array, size: int, seed: int = 0) -> Array:
    """A start (l, N) for `iterate`: the span of a few centred snapshots, and random directions.

    The random part lets the iteration find structures that the sample does not touch at all.
    """
    random = np.random.default_rng(seed)
    leading = _leading_eigenpairs(_gram(rows), min(size, len(rows)))[1] @ rows
    leading /= np.sqrt(np.maximum(squared_norms(leading), 1e-60))[:, None].astype(rows.dtype)
    start = random.random((size, rows.shape[1]), np.float32).astype(rows.dtype, copy=False)
    start -= 0.5
    start *= 0.2 / np.sqrt(rows.shape[1])
    start[: len(leading)] += leading
    return thin_svd(start)[1]


def _gram(rows: Array) -> Array:
    return np.asarray(rows @ rows.T)


def _mix(square: Array, rows: Array) -> Array:
    """Replace `rows` (l, N) by `square @ rows`."""
    square = square.astype(rows.dtype)
    parts = _cell_blocks(rows.shape[1])
    for cells, mixed in zip(parts, map_here(lambda c: square @ rows[:, c], parts), strict=True):
        rows[:, cells] = mixed
    return rows


def _leading_eigenpairs(gram: Array, size: int) -> tuple[Array, Array]:
    """The `size` largest eigenvalues of a symmetric matrix, and their vectors as rows."""
    values, vectors = np.linalg.eigh(gram)
    return values[: -size - 1 : -1], np.ascontiguousarray(vectors[:, : -size - 1 : -1].T)


def _change(earlier: Array, later: Array) -> Array:
    return np.asarray(np.abs(later - earlier) / np.maximum(later, 1e-300))


def _cell_blocks(width: int) -> list[slice]:
    starts = range(0, width, _CELLS_PER_BLOCK)
    return [slice(start, min(start + _CELLS_PER_BLOCK, width)) for start in starts]

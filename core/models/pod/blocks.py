"""The work done on blocks of snapshots, here or on a cluster's worker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from modescope.core.arrays import Array

CELLS_PER_BLOCK = 4096


@dataclass(frozen=True)
class Unread:
    """`count` snapshots that `read` returns as rows."""

    count: int
    read: Callable[[], Array]

    def __len__(self) -> int:
        return self.count


Block = Array | Unread
"""Snapshots as rows (b, N)."""


def rows_of(block: Block) -> Array:
    return block.read() if isinstance(block, Unread) else block


def cell_blocks(width: int) -> list[slice]:
    starts = range(0, width, CELLS_PER_BLOCK)
    return [slice(start, min(start + CELLS_PER_BLOCK, width)) for start in starts]


@dataclass(frozen=True)
class Centring:
    """The map from snapshots x to the rows (x - shift) sqrt(w) that are factorised.

    Subtracting first keeps the digits that a large offset would cancel later. For that, the shift
    need only be near the mean: with `exact`, what is left of the mean is projected out afterwards.
    """

    shift: Array
    root_weights: Array | None
    exact: bool = False

    def __call__(self, rows: Array, cells: slice = slice(None), out: Array | None = None) -> Array:
        centred: Array = np.subtract(rows[:, cells], self.shift[cells], out=out)
        if self.root_weights is not None:
            centred *= self.root_weights[cells]
        return centred


def squared_norms(rows: Array) -> Array:
    """(b,) in double precision."""
    return np.asarray(np.vecdot(rows, rows), np.float64)


def power_step(
    blocks: Sequence[Block], centring: Centring, basis: Array
) -> tuple[Array, Array, float]:
    """For centred rows X and a basis Q (l, N): C = [X Q^T, 1] (b, l + 1), C^T X and |X|^2."""
    size, width = basis.shape
    product, energy, parts = np.zeros((size + 1, width), basis.dtype), 0.0, []
    # One tile at a time stays in the cache; centring it twice costs less than a large copy.
    buffer = np.empty((max(map(len, blocks)), min(width, CELLS_PER_BLOCK)), basis.dtype)
    for block in blocks:
        rows = rows_of(block)
        coefficients = np.zeros((len(rows), size + 1), basis.dtype)
        coefficients[:, size] = 1
        tiles = [(c, buffer[: len(rows), : c.stop - c.start]) for c in cell_blocks(width)]
        for cells, tile in tiles:
            coefficients[:, :size] += centring(rows, cells, tile) @ basis[:, cells].T
            energy += squared_norms(tile).sum()
        for cells, tile in tiles:
            product[:, cells] += coefficients.T @ centring(rows, cells, tile)
        parts.append(coefficients)
    return np.concatenate(parts), product, energy

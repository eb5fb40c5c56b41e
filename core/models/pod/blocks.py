"""The work done on one block of snapshots, here or on a cluster's worker."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError

Block = Array | Callable[[], Array]
"""Snapshots as rows (b, N), or a function that reads them."""


def rows_of(block: Block) -> Array:
    return block() if callable(block) else block


@dataclass(frozen=True)
class Centring:
    """The map from snapshots x to the rows (x - mean) sqrt(w) that are factorised."""

    mean: Array
    root_weights: Array | None

    def __call__(self, rows: Array, cells: slice = slice(None), out: Array | None = None) -> Array:
        # Subtracting first keeps the digits that a large offset would cancel later.
        centred: Array = np.subtract(rows[:, cells], self.mean[cells], out=out)
        if self.root_weights is not None:
            centred *= self.root_weights[cells]
        return centred


def column_sums(block: Block) -> tuple[int, Array]:
    """The number of rows, and their sum (N,) in double precision."""
    rows = rows_of(block)
    total = rows.sum(axis=0, dtype=np.float64)
    if not np.isfinite(total).all():
        raise ModescopeError("The snapshots hold NaN or infinite values. Remove or replace them.")
    return len(rows), total


def squared_norms(rows: Array) -> Array:
    """(b,) in double precision."""
    return np.asarray(np.vecdot(rows, rows), np.float64)


def power_step(block: Block, centring: Centring, basis: Array) -> tuple[Array, Array, float]:
    """For centred rows X and a basis Q (l, N): C = X Q^T (b, l), C^T X (l, N) and |X|^2."""
    rows = centring(rows_of(block))
    coefficients = rows @ basis.T
    return coefficients, coefficients.T @ rows, float(squared_norms(rows).sum())

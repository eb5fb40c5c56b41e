"""Which cell covers each pixel. With that table, drawing a field is one array look-up."""

from dataclasses import dataclass

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.mesh import Mesh


@dataclass(frozen=True)
class Raster:
    """`cells` (rows, columns), row 0 lowest and -1 outside the mesh, over `bounds` (2, 2)."""

    cells: Array
    bounds: Array

    def cell_at(self, x: float, y: float) -> int:
        share = (np.array([x, y]) - self.bounds[0]) / (self.bounds[1] - self.bounds[0])
        if not ((share >= 0) & (share < 1)).all():
            return -1
        column, row = (share * self.cells.shape[::-1]).astype(int)
        return int(self.cells[row, column])


def rasterise(mesh: Mesh, bounds: Array, columns: int, rows: int) -> Raster:
    """Scan-convert a plane mesh of any polygons: a pixel takes the cell under its centre."""
    x, y = ((mesh.points - bounds[0]) / (bounds[1] - bounds[0]) * (columns, rows) - 0.5).T
    row_above = np.ceil(y).clip(0, rows).astype(np.int32)
    tail, head = mesh.edges.T
    # On a fine mesh, most edges lie between two rows of pixels.
    crossed = np.flatnonzero(row_above.take(tail) != row_above.take(head))
    tail, head = tail[crossed], head[crossed]
    # Both neighbours must compute the same crossing, or pixels fall through the crack.
    tail_is_lower = row_above[tail] < row_above[head]
    lower, upper = np.where(tail_is_lower, tail, head), np.where(tail_is_lower, head, tail)
    edge, row = _spread(row_above[lower], row_above[upper])
    lower, upper = lower[edge], upper[edge]
    crossing = x[lower] + (row - y[lower]) * (x[upper] - x[lower]) / (y[upper] - y[lower])
    column = np.ceil(crossing).clip(0, columns).astype(np.int64)
    cell = mesh.edge_cells[crossed[edge]]
    # Sorted along a row, a polygon's crossings enter and leave it in turn.
    order = np.argsort((cell * rows + row) * (columns + 1) + column, kind="stable")
    enter, leave = order[::2], order[1::2]
    span, filled = _spread(column[enter], column[leave])
    cells = np.full((rows, columns), -1, np.intp)
    cells[row[enter][span], filled] = cell[enter][span]
    return Raster(cells, bounds)


def rasterise_whole(mesh: Mesh, pixels: int = 400_000) -> Raster:
    """The whole mesh in about that many square pixels."""
    width, height = np.ptp(mesh.bounds, axis=0)
    columns = int(np.clip(np.sqrt(pixels * width / height), 16, 4000))
    return rasterise(mesh, mesh.bounds, columns, int(np.clip(columns * height / width, 16, 4000)))


def _spread(first: Array, stop: Array) -> tuple[Array, Array]:
    """For ranges first[i] to stop[i]: the number i of each member, and the members."""
    counts = stop - first
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts - first)[owner]

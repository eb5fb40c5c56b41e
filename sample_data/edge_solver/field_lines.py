"""Parallel operators on a grid that ignores the field (the flux-coordinate independent method).

Velocities live half-way between planes. From each such point a field line is followed half a step
either way, and the plane it meets is interpolated there (bicubic). That gives the gradient. The
divergence is minus its transpose, so it conserves particles and gives waves no energy.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modescope.sample_data.edge_solver.lanes import Vector, filled, inlined, load
from modescope.sample_data.edge_solver.machine import Array, Machine


class Stencils(NamedTuple):
    """Two sparse matrices with rows of equal length: column 0 looks behind, column 1 ahead."""

    starts: NDArray[np.uint32]
    cells: NDArray[np.uint16]
    weights: NDArray[np.float32]


class FieldLines(NamedTuple):
    to_faces: Stencils  # interpolation from the planes either side
    to_centres: Stencils  # its transpose, weighted by `openness`
    openness: Array  # (cells,) the share of each face that is not wall
    coverage: Array  # (2, cells) row sums of to_centres: near 1 away from walls
    sheath: Array  # (cells,) area of wall per volume, seen along the field
    outflow: Array  # (cells,) +1 where the field runs into the wall, -1 where it comes out


def trace_field_lines(machine: Machine) -> FieldLines:
    from scipy.sparse import diags_array

    ends = [machine.follow(*machine.centres, side * machine.plane_step / 2) for side in (-1, 1)]
    open_behind, open_ahead = (machine.openness(*end).ravel() for end in ends)
    openness = np.minimum(open_behind, open_ahead)
    behind, ahead = (_interpolation(machine, *end) for end in ends)
    # The face behind a cell reaches it by looking ahead, and the other way round.
    transposed = [(diags_array(openness) @ matrix).T.tocsr() for matrix in (ahead, behind)]
    coverage = np.array([matrix.sum(axis=1) for matrix in transposed])
    outflow = np.tanh(4 * (open_behind - open_ahead))
    return FieldLines(
        _pair(behind, ahead), _pair(*transposed), openness, coverage, _sheath(machine), outflow
    )


def _sheath(machine: Machine) -> Array:
    """Field lines end where a cell's two faces differ in openness. The layer itself absorbs too."""
    here = machine.openness(*machine.centres)
    behind, ahead = (
        np.minimum(here, machine.openness(*machine.follow(*machine.centres, angle)))
        for angle in (-machine.plane_step, machine.plane_step)
    )
    return np.asarray(np.maximum(np.abs(ahead - behind) / machine.plane_step, 1 - here).ravel())


def _interpolation(machine: Machine, r: Array, z: Array) -> Any:
    """Catmull-Rom weights: their continuous slope keeps the transpose smooth."""
    from scipy.sparse import coo_array

    indices, weights = [], []
    for position, edge, count in zip((r, z), machine.edges, machine.shape, strict=True):
        place = np.clip((position.ravel() - edge[0]) / machine.spacing - 0.5, 0, count - 1)
        nodes = np.floor(place)[:, None] + np.arange(-1, 3)
        d = np.abs(nodes - place[:, None])
        weights.append(np.where(d < 1, (1.5 * d - 2.5) * d**2 + 1, -0.5 * (d - 1) * (d - 2) ** 2))
        indices.append(np.clip(nodes, 0, count - 1).astype(int))
    columns = indices[0][:, :, None] * machine.cells_z + indices[1][:, None, :]
    values = weights[0][:, :, None] * weights[1][:, None, :]
    rows = np.repeat(np.arange(r.size), 16)
    return coo_array((values.ravel(), (rows, columns.ravel())), shape=(r.size, r.size)).tocsr()


def _pair(*matrices: Any) -> Stencils:
    lengths = [np.diff(matrix.indptr) for matrix in matrices]
    longest = np.maximum(*lengths)
    starts = np.concatenate([[0], np.cumsum(longest)])
    cells = np.repeat(np.arange(len(longest), dtype=np.uint16), 2 * longest).reshape(-1, 2)
    weights = np.zeros(cells.shape, np.float32)
    for side, (matrix, length) in enumerate(zip(matrices, lengths, strict=True)):
        slots = np.arange(matrix.nnz) + np.repeat(starts[:-1] - matrix.indptr[:-1], length)
        cells[slots, side], weights[slots, side] = matrix.indices, matrix.data
    return Stencils(starts.astype(np.uint32), cells, weights)


@inlined
def gather(
    stencils: Stencils, cell: int, array: NDArray[np.float32], field: int, count: int
) -> tuple[Vector, Vector]:
    """Both stencils of a cell applied to `count` fields. The caller shifts the planes."""
    behind = filled(0.0, count)
    ahead = filled(0.0, count)
    for k in range(stencils.starts[cell], stencils.starts[cell + 1]):
        behind = behind + stencils.weights[k, 0] * load(array, stencils.cells[k, 0], field, count)
        ahead = ahead + stencils.weights[k, 1] * load(array, stencils.cells[k, 1], field, count)
    return behind, ahead

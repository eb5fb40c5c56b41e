"""Level lines on a plane mesh, such as the separatrix."""

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.mesh import Mesh


def level_lines(mesh: Mesh, values: Array, level: float) -> tuple[Array, Array]:
    """Segments (S, 2, 2) along which cell `values` (N,) equal `level`, and the cell of each (S,).

    Segments are not chained into curves, so X-points and open ends need no special case.
    """
    height = mesh.to_points(values) - level
    tail, head = mesh.edges.T
    cut = np.flatnonzero((height[tail] > 0) != (height[head] > 0))
    tail, head = tail[cut], head[cut]
    share = (height[tail] / (height[tail] - height[head]))[:, None]
    crossings = mesh.points[tail] * (1 - share) + mesh.points[head] * share
    # Around one cell the line enters and leaves in turn, so crossings come in pairs.
    return crossings.reshape(-1, 2, 2), mesh.edge_cells[cut[::2]]

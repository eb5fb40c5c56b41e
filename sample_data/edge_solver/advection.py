"""E x B advection and diffusion across the field, in flux form, for all six fields at once."""

import numpy as np

from modescope.sample_data.edge_solver.elliptic import Work
from modescope.sample_data.edge_solver.lanes import (
    Vector,
    filled,
    inlined,
    join,
    kernel,
    larger,
    load,
    smaller,
    split,
    store,
)


@kernel
def stream_function(potentials: Work, height: int, scale: float, corners: Work) -> None:
    """Average `scale` * potentials (cells, 2, PLANES) to the inner corners of the cells.

    Corners on the box stay at zero, so nothing drifts through it.
    """
    for i in range(1, len(potentials) // height):
        for j in range(1, height):
            cell = i * height + j
            total = load(potentials, cell, 0, 2) + load(potentials, cell - 1, 0, 2)
            total = total + load(potentials, cell - height, 0, 2)
            total = total + load(potentials, cell - height - 1, 0, 2)
            store(corners, cell + i, 0, total * (scale / 4))


@inlined
def _face_flux(a: Vector, b: Vector, c: Vector, d: Vector, speed: Vector, mixing: Vector) -> Vector:
    """Flux from cell b to cell c, of a row a, b, c, d: third-order upwind plus diffusion.

    n, Te and Ti at the face stay below twice their upwind value, so outflow cannot empty a cell.
    """
    on_plane, between = split(speed)
    velocity = join((on_plane, on_plane, on_plane, on_plane, between, between))
    tight, loose = filled(0.0, 1), filled(1e30, 1)
    slack = join((tight, tight, tight, loose, loose, loose))
    jump = c - b
    rise = (b - a) * (1 / 6) + jump * (1 / 3)
    fall = (c - d) * (1 / 6) - jump * (1 / 3)
    from_b = larger(b + smaller(rise, b + slack), 0.0 - slack)
    from_c = larger(c + smaller(fall, c + slack), 0.0 - slack)
    return larger(velocity, 0.0) * from_b + smaller(velocity, 0.0) * from_c - mixing * jump


@kernel
def advect(
    state: Work, corners: Work, mixing: Work, extra: float, row_flux: Work, rate: Work
) -> None:
    """rate = -div(v f - D grad f), with v = (-dS/dZ, dS/dR).

    `corners` holds S / spacing^2 and `mixing` (cells_r, cells_z) holds D / spacing^2,
    to which Omega and the velocities add `extra`.
    `row_flux` (cells_z + 1) remembers the fluxes from the last row and from the cell below.
    """
    rows, height = mixing.shape
    none, some = filled(0.0, 1), filled(extra, 1)
    added = join((none, none, none, some, some, some))
    row_flux[:] = 0
    for i in range(rows):
        before, after = max(i - 1, 0), min(i + 1, rows - 1)
        beyond = min(i + 2, rows - 1)
        store(row_flux, height, 0, filled(0.0, 6))
        for j in range(height):
            cell = i * height + j
            up = min(j + 1, height - 1)
            here = load(state, cell, 0, 6)
            far_corner = load(corners, cell + i + height + 2, 0, 2)
            outer = _face_flux(
                load(state, before * height + j, 0, 6),
                here,
                load(state, after * height + j, 0, 6),
                load(state, beyond * height + j, 0, 6),
                load(corners, cell + i + height + 1, 0, 2) - far_corner,
                np.float32(0.5) * (mixing[i, j] + mixing[after, j]) + added,
            )
            above = _face_flux(
                load(state, i * height + max(j - 1, 0), 0, 6),
                here,
                load(state, i * height + up, 0, 6),
                load(state, i * height + min(j + 2, height - 1), 0, 6),
                far_corner - load(corners, cell + i + 1, 0, 2),
                np.float32(0.5) * (mixing[i, j] + mixing[i, up]) + added,
            )
            below = load(row_flux, height, 0, 6)
            store(rate, cell, 0, load(row_flux, j, 0, 6) - outer + below - above)
            store(row_flux, j, 0, outer)
            store(row_flux, height, 0, above)

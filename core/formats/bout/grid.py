"""The geometry of a BOUT++ run: its branch cuts, and its place in R and Z if it has a grid file."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.mesh import Mesh
from modescope.core.errors import ModescopeError
from modescope.core.formats.bout.netcdf import open_netcdf, scalars
from modescope.core.formats.bout.options import read_options
from modescope.core.formats.bout.ranks import Ranks
from modescope.core.formats.grids import cell_mesh, edges_between

_TOPOLOGY = ("ixseps1", "ixseps2", "jyseps1_1", "jyseps2_1", "jyseps1_2", "jyseps2_2")


def next_along_y(nx: int, ny: int, numbers: Mapping[str, float]) -> Array:
    """(nx, ny): the y index that follows each cell along the field; -1 at a target."""
    following = np.tile(np.r_[np.arange(1, ny), -1], (nx, 1))
    if any(name not in numbers for name in _TOPOLOGY):
        return following
    lower, upper, first, second, third, fourth = (int(numbers[name]) for name in _TOPOLOGY)
    cuts = [(lower, first, min(fourth, ny - 1))]
    if second != third:  # double null
        cuts.append((upper, second, third))
        following[:, int(numbers.get("ny_inner", ny)) - 1] = -1
    for separatrix, before, after in cuts:
        inside = slice(max(separatrix, 0))
        if before >= 0:
            following[inside, before] = after + 1 if after + 1 < ny else -1
        following[inside, after] = before + 1
    return following


def find_grid(folder: Path) -> Path | None:
    """The grid file that the run's input names, if it is where BOUT++ would have found it."""
    options = read_options(folder)
    name = options.get("mesh:file") or options.get("grid")
    places = [folder.parent / name, folder / name, folder / Path(name).name] if name else []
    return next((path for path in places if path.is_file()), None)


def read_grid(path: Path, ranks: Ranks) -> tuple[Mesh, Array] | None:
    """The poloidal mesh, x slowest, and the cell centres (nx, ny, 2); None without Rxy and Zxy."""
    nx, ny, _ = ranks.shape
    with open_netcdf(path) as file:
        if "Rxy" not in file.variables or "Zxy" not in file.variables:
            return None
        numbers = {**scalars(file), **ranks.numbers}
        arrays = {n: file[n][...] for n in ("Rxy", "Zxy", "psixy") if n in file.variables}
    guards, stored = int(numbers.get("y_boundary_guards", 0)), arrays["Rxy"].shape
    rows = np.arange(ny) + guards
    if stored == (nx, ny + 4 * guards):  # a second pair of targets
        rows[int(numbers.get("ny_inner", ny)) :] += 2 * guards
    elif stored == (nx, ny):
        rows -= guards
    elif stored != (nx, ny + 2 * guards):
        raise ModescopeError(
            f"{path} has {stored} cells, but the run in {ranks.paths[0].parent} has {(nx, ny)}. "
            "Give the grid file of that run."
        )
    centres = np.stack([arrays["Rxy"][:, rows], arrays["Zxy"][:, rows]], axis=-1).astype(float)
    if min(nx, ny) < 2 or not (np.ptp(centres, axis=(0, 1)) > 0).all():
        return None  # a slab, whose Rxy only scales the metric
    points, cells = np.unique(
        _corners(centres, next_along_y(nx, ny, numbers)).reshape(-1, 2), axis=0, return_inverse=True
    )
    mesh = cell_mesh(path, points, cells.reshape(-1, 4), grid_shape=(nx, ny))
    psi_n = None
    axis, edge = (numbers.get(name, np.nan) for name in ("psi_axis", "psi_bdry"))
    if "psixy" in arrays and abs(edge - axis) > 0:
        psi_n = (arrays["psixy"][:, rows].ravel() - axis) / (edge - axis)
    radii = centres[..., 0].ravel()
    volumes = mesh.volumes * radii if radii.min() > 0 else mesh.volumes
    return replace(mesh, volumes=volumes, psi_n=psi_n, units="m"), centres


def _corners(centres: Array, following: Array) -> Array:
    """(nx, ny, 4, 2), such that cells which touch, across branch cuts too, share their corners."""
    nx, ny = following.shape
    x, y = np.indices((nx, ny))
    preceding = np.full((nx, ny), -1)
    preceding[x[following >= 0], following[following >= 0]] = y[following >= 0]

    def faces(towards: Array, away: Array) -> Array:
        behind = np.where((away >= 0)[..., None], centres[x, away], centres)
        beyond = np.where((towards >= 0)[..., None], centres[x, towards], 2 * centres - behind)
        return edges_between((centres + beyond) / 2)

    low, high = faces(preceding, following), faces(following, preceding)
    # Where two rows of cells part ways, four corners leave a small hole: the X-point closes it.
    for row in np.flatnonzero((following[1:] != following[:-1]).any(axis=1)):
        for column in np.flatnonzero(following[row] != following[row + 1]):
            inner, outer = following[row, column], following[row + 1, column]
            if min(inner, outer) >= 0:
                ends, starts = sorted([column, preceding[row, outer]]), sorted([inner, outer])
                meeting = np.r_[high[row + 1, ends], low[row + 1, starts]].mean(axis=0)
                high[row + 1, ends] = low[row + 1, starts] = meeting
    return np.stack([low[:-1], low[1:], high[1:], high[:-1]], axis=2)

"""States as VTK grids, for ParaView and the 3-D view. Nothing here needs OpenGL."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.dataset import describe_field
from modescope.core.data.mesh import VTK_QUAD, VTK_TRIANGLE, Location, Mesh
from modescope.core.data.run import Run
from modescope.core.errors import ModescopeError
from modescope.core.files import PathLike, atomic_output
from modescope.core.progress import Progress, Report, ignore

if TYPE_CHECKING:
    import pyvista

_VTK_HEXAHEDRON, _VTK_WEDGE = 12, 13
# Compression takes longer than the write itself, and turbulent floats barely shrink.
_COMPRESS_UP_TO_CELLS = 500_000


def plane_angles(mesh: Mesh, location: Location = "cell") -> Array:
    """Angles of the layers of points: midway between planes, or on them for point data."""
    assert mesh.phi is not None
    if location == "point" and len(mesh.phi) > 1:
        return mesh.phi
    if len(mesh.phi) == 1:
        return np.asarray(mesh.phi[0] + np.array([-0.05, 0.05]))
    padded = np.pad(mesh.phi, 1, mode="reflect", reflect_type="odd")
    return np.asarray((padded[1:] + padded[:-1]) / 2)


def revolve(points: Array, angles: Array) -> Array:
    """(angles x P, 3): points (R, Z) turned about the vertical axis."""
    radius, height = points.astype(np.float32).T
    swept = np.empty((len(angles), len(points), 3), np.float32)
    swept[..., 0] = np.cos(angles, dtype=np.float32)[:, None] * radius
    swept[..., 1] = np.sin(angles, dtype=np.float32)[:, None] * radius
    swept[..., 2] = height
    return swept.reshape(-1, 3)


def sweep(mesh: Mesh, angles: Array) -> "pyvista.UnstructuredGrid":
    """The solid that a plane mesh sweeps out between `angles`, layer after layer."""
    import pyvista

    if not np.isin(mesh.types, (VTK_TRIANGLE, VTK_QUAD)).all():
        raise ModescopeError("Only triangles and quads can be swept into a torus. Export as h5.")
    corners, layers = np.diff(mesh.starts), len(angles) - 1
    place = np.arange(mesh.connectivity.size) + np.repeat(mesh.starts[:-1], corners)
    layer = np.empty(2 * mesh.connectivity.size, np.int64)
    layer[place] = mesh.connectivity + len(mesh.points)
    layer[place + np.repeat(corners, corners)] = mesh.connectivity
    connectivity: Array = (layer + len(mesh.points) * np.arange(layers)[:, None]).ravel()
    offsets = np.concatenate([[0], np.cumsum(np.tile(2 * corners, layers))])
    types = np.tile(np.where(corners == 3, _VTK_WEDGE, _VTK_HEXAHEDRON).astype(np.uint8), layers)
    cells = pyvista.CellArray.from_arrays(offsets, connectivity, deep=True)
    grid = pyvista.UnstructuredGrid()
    grid.points = revolve(mesh.points, angles)
    grid.SetCells(pyvista.convert_array(types, deep=True), cells)
    return grid


def state_grid(
    mesh: Mesh, run: Run, frame: int = -1, structured: bool = False
) -> "pyvista.DataSet":
    """One frame with all fields, their `std`, the flux function and the provenance.

    Toroidal planes become layers of cells. With `structured`, they fill a structured grid.
    """
    import pyvista

    frame = range(len(run.times))[frame]
    locations = {name: describe_field(mesh, run, name).location for name in run.fields}
    grid: pyvista.DataSet
    if not mesh.toroidal:
        grid = mesh.grid.copy(deep=False)
    else:
        angles = plane_angles(mesh, "point" if "point" in locations.values() else "cell")
        if (lattice := point_lattice(mesh) if structured else None) is None:
            grid = sweep(mesh, angles)
        else:
            grid = pyvista.StructuredGrid()
            grid.points = revolve(mesh.points[lattice.ravel()], angles)
            grid.dimensions = (*lattice.shape[::-1], len(angles))

    def attach(name: str, values: Array, location: Location) -> None:
        if mesh.toroidal:
            count = grid.n_cells if location == "cell" else grid.n_points
            if (layers := count // values.shape[1]) != len(values):
                values = values[np.arange(layers) % len(values)]
            values = values.reshape(-1, *values.shape[2:])
        if values.shape[1:] == (2,):
            values = np.pad(values, ((0, 0), (0, 1)))  # ParaView's vectors have three components.
        (grid.cell_data if location == "cell" else grid.point_data)[name] = values

    for name, location in locations.items():
        attach(name, run.frame(name, frame), location)
        if name in run.std:
            attach(f"std_{name}", run.std[name][frame : frame + 1][0], location)
    if mesh.psi_n is not None:
        flux = mesh.psi_n.astype(np.float32)
        attach("psi_n", flux[None] if mesh.toroidal else flux, "cell")
    grid.field_data["TimeValue"] = run.times[frame : frame + 1]
    provenance = {
        **run.attributes,
        "parameters": dict(run.parameters),
        "units": {name: info.units for name, info in run.info.items()},
    }
    grid.field_data["provenance"] = [json.dumps(provenance, default=float)]
    return grid


def point_lattice(mesh: Mesh) -> Array | None:
    """The point numbers (n + 1, m + 1) of a quad mesh with `grid_shape` (n, m), if it has them."""
    if mesh.grid_shape is None or len(mesh.grid_shape) != 2 or mesh.cells.shape[1:] != (4,):
        return None
    rows, columns = mesh.grid_shape
    if rows * columns != mesh.n_cells or (rows + 1) * (columns + 1) != len(mesh.points):
        return None
    lattice = np.arange(len(mesh.points)).reshape(rows + 1, columns + 1)
    ring = np.stack([lattice[:-1, :-1], lattice[:-1, 1:], lattice[1:, :-1], lattice[1:, 1:]], -1)
    return lattice if np.array_equal(np.sort(mesh.cells), ring.reshape(-1, 4)) else None


def vtk_suffix(mesh: Mesh) -> str:
    """The smallest kind of VTK file that holds this mesh."""
    return ".vts" if mesh.toroidal and point_lattice(mesh) is not None else ".vtu"


def write_vtk(
    path: PathLike,
    mesh: Mesh,
    run: Run,
    frame: int = -1,
    overwrite: bool = False,
    progress: Report = ignore,
) -> None:
    """Write one frame as .vtu, .vtk or (a structured torus) .vts, as the name asks."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".vtu", ".vtk", vtk_suffix(mesh)):
        cause = "only a structured torus goes in a .vts file"
        cause = cause if suffix == ".vts" else "ParaView goes by the name's ending"
        raise ModescopeError(f"{path}: {cause}. End it with {vtk_suffix(mesh)}.")
    progress(Progress(0, "Building the grid"))
    grid = state_grid(mesh, run, frame, structured=suffix != ".vtu")
    progress(Progress(0.4, "Writing"))
    with atomic_output(path, overwrite) as draft:
        _save(grid, draft, suffix)
        progress(Progress(1))


def _save(grid: "pyvista.DataSet", path: Path, suffix: str) -> None:
    from vtkmodules.vtkIOLegacy import vtkDataSetWriter
    from vtkmodules.vtkIOXML import vtkXMLDataSetWriter

    writer: vtkDataSetWriter | vtkXMLDataSetWriter
    if suffix == ".vtk":
        writer = vtkDataSetWriter()
        writer.SetFileTypeToBinary()
    else:
        writer = vtkXMLDataSetWriter()
        writer.SetHeaderTypeToUInt64()
        if grid.n_cells > _COMPRESS_UP_TO_CELLS:
            writer.SetCompressorTypeToNone()
            writer.EncodeAppendedDataOff()
    writer.SetFileName(str(path))
    writer.SetInputData(grid)
    if not writer.Write() or writer.GetErrorCode():
        raise OSError("VTK failed to write it")

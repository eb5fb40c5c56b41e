"""The surfaces that the 3-D view draws. Only these are coloured anew for each frame."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from modescope.core.analysis.canvas import Canvas
from modescope.core.analysis.contours import level_lines
from modescope.core.arrays import Array
from modescope.core.data.mesh import Mesh
from modescope.core.formats.vtk_export import plane_angles, revolve

if TYPE_CHECKING:
    import pyvista

_CUT_AWAY_SPAN = 1.5 * np.pi
_FEWEST_LAYERS, _MAX_LAYERS = 36, 400


@dataclass(frozen=True, eq=False)
class Surface:
    """`faces` takes its colours from `frame.ravel()[source]`, the frame being on cells."""

    faces: "pyvista.PolyData"
    source: Array


def outer_surface(mesh: Mesh, cut: Canvas | None = None) -> Surface:
    """A volume's skin, a plane mesh as a slab, or toroidal data as a torus with a quarter cut away.

    The torus shows its two cut faces and, between them, the separatrix (without a flux function,
    the wall). A wedge is repeated around it. A volume is opened at the slice `cut`, towards the
    view's first camera, which stands at low x and at high y and z.
    """
    if mesh.dimension == 3:
        grid = mesh.grid.copy(deep=False)
        grid.cell_data["cell"] = np.arange(mesh.n_cells)
        if cut is not None:
            behind = (mesh.centres[:, cut.axis] > cut.level) == (cut.axis == 0)
            behind[cut.cells] = True
            grid = grid.extract_cells(behind)
        skin = grid.extract_surface(algorithm=None)
        source = np.asarray(skin.cell_data["cell"])
        skin.clear_data()
        return Surface(skin, source)
    edges, cells = mesh.outline
    segments = mesh.points[edges]
    if mesh.toroidal and mesh.psi_n is not None:
        separatrix = level_lines(mesh, mesh.psi_n, 1.0)
        segments, cells = separatrix if len(separatrix[1]) else (segments, cells)
    ends = segments.reshape(-1, 2)
    if mesh.phi is None:
        depths = np.array([0, np.ptp(mesh.bounds, axis=0).min()])
        caps, band = (_extrude(points, depths) for points in (mesh.points, ends))
        return _join(mesh, caps, band, cells, np.zeros(1, int))
    bounds = plane_angles(mesh)
    period = mesh.period or bounds[-1] - bounds[0]
    spanned = max(1, round(_CUT_AWAY_SPAN / period * len(mesh.phi)))
    layers = min(spanned * -(-_FEWEST_LAYERS // spanned), _MAX_LAYERS)
    angles = bounds[0] + np.linspace(0, _CUT_AWAY_SPAN, layers + 1)
    middles = bounds[0] + ((angles[1:] + angles[:-1]) / 2 - bounds[0]) % period
    planes = np.abs(middles[:, None] - mesh.phi).argmin(axis=1)
    return _join(mesh, revolve(mesh.points, angles[[0, -1]]), revolve(ends, angles), cells, planes)


def first_view(mesh: Mesh) -> tuple[tuple[float, float, float], tuple[float, float, float]]:
    """The direction to the camera, and its up. A torus is seen through its cut."""
    if not mesh.toroidal:
        return (-0.45, 0.4, 1), (0, 1, 0)
    angle = plane_angles(mesh)[0] + _CUT_AWAY_SPAN / 2 + np.pi
    return (np.cos(angle), np.sin(angle), 0.45), (0, 0, 1)


def _extrude(points: Array, depths: Array) -> Array:
    return np.column_stack([np.tile(points, (len(depths), 1)), np.repeat(depths, len(points))])


def _join(mesh: Mesh, caps: Array, band: Array, cells: Array, planes: Array) -> Surface:
    """Two copies of the mesh on the points `caps`, and layers of quads on the points `band`."""
    import pyvista

    ring = 2 * len(cells)
    first = len(caps) + (ring * np.arange(len(planes))[:, None] + np.arange(0, ring, 2)).ravel()
    quads = first[:, None] + (0, 1, ring + 1, ring)
    corners = np.concatenate([np.tile(np.diff(mesh.starts), 2), np.full(len(quads), 4)])
    connectivity = [mesh.connectivity, mesh.connectivity + len(mesh.points), quads.ravel()]
    faces = pyvista.CellArray.from_arrays(
        np.concatenate([[0], np.cumsum(corners)]), np.concatenate(connectivity), deep=True
    )
    on_caps = mesh.n_cells * planes[[0, -1], None] + np.arange(mesh.n_cells)
    source = np.concatenate([on_caps.ravel(), (mesh.n_cells * planes[:, None] + cells).ravel()])
    return Surface(pyvista.PolyData(np.concatenate([caps, band]), faces=faces), source)

"""Where sensors may go."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.mesh import Location, Mesh
from modescope.core.errors import ModescopeError
from modescope.core.models.sensing.space import Space

Point = Sequence[float]
_NOT_WALLS = ("inlet", "outlet", "front", "back", "empty", "cyclic", "periodic", "symmetry", "proc")


@dataclass(frozen=True)
class Region:
    """Inside any of the `boxes` (two opposite corners each) or `polygons`; anywhere if none.

    A zone given in (x, y) on a 3-D mesh holds for every z. `walls_only` keeps the cells beside a
    wall. `spacing` is the least distance between two sensors.
    """

    boxes: Sequence[tuple[Point, Point]] = ()
    polygons: Sequence[Sequence[Point]] = ()
    walls_only: bool = False
    spacing: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.spacing < math.inf:
            raise ModescopeError(f"The spacing must be zero or positive, not {self.spacing}.")

    def allowed(self, space: Space, name: str) -> Array:
        """The numbers of the sites of a field that lie in the region."""
        location = space.fields[name].location
        sites = space.mesh.sites(location)
        inside = np.full(len(sites), not (self.boxes or self.polygons))
        for box in self.boxes:
            low, high = np.sort(np.array(box, float), axis=0)
            if len(low) > sites.shape[1]:
                raise ModescopeError(f"The zone {box} has more coordinates than the mesh. Drop z.")
            inside |= ((low <= sites[:, : len(low)]) & (sites[:, : len(low)] <= high)).all(axis=1)
        for polygon in self.polygons:
            inside |= _in_polygon(sites[:, :2], np.array(polygon, float)[:, :2])
        if self.walls_only:
            inside &= np.isin(np.arange(len(sites)), _beside_walls(space, location))
        if location == "point":
            inside &= np.bincount(space.mesh.connectivity, minlength=len(sites)) > 0
        if not inside.any():
            raise ModescopeError("No cell lies in the allowed region. Enlarge or move the zones.")
        return np.flatnonzero(inside)

    def clear_of(self, positions: Array, taken: Sequence[Point]) -> Array:
        """(n,) which `positions` (n, dimension) keep the spacing from all of `taken`."""
        clear = np.ones(len(positions), bool)
        for other in taken:
            apart = np.linalg.norm(positions - np.array(other), axis=1)
            clear &= (apart >= self.spacing) & (apart > 0)
        return clear


def _in_polygon(points: Array, corners: Array) -> Array:
    """A point is inside if a ray from it crosses an odd number of edges."""
    x, y = points.T
    inside = np.zeros(len(points), bool)
    for (x0, y0), (x1, y1) in zip(corners, np.roll(corners, 1, axis=0), strict=True):
        if y0 != y1:
            inside ^= ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * (x1 - x0) / (y1 - y0))
    return inside


def _beside_walls(space: Space, location: Location) -> Array:
    """Named patches that are no openings; or else the boundary where no mean flow crosses it."""
    mesh = space.mesh
    patches = [
        cells
        for patch, cells in mesh.boundaries.items()
        if not any(word in patch.lower() for word in _NOT_WALLS)
    ]
    cells, normals, corners = _faces(mesh)
    closed = np.isin(cells, np.concatenate(patches)) if patches else np.ones(len(cells), bool)
    flows = [name for name, info in space.fields.items() if info.components in (2, 3)]
    if flows and not patches:
        flow = space.pods[flows[0]].mean_.reshape(space.shape(flows[0]))[:, : mesh.dimension]
        beside = flow[cells if space.fields[flows[0]].location == "cell" else corners[:, 0]]
        speed = np.linalg.norm(flow, axis=1).mean()
        closed = np.abs(np.vecdot(beside, normals[:, : flow.shape[1]])) <= 0.35 * speed
    return np.asarray(cells[closed] if location == "cell" else corners[closed])


def _faces(mesh: Mesh) -> tuple[Array, Array, Array]:
    """The boundary's pieces: their cells (B,), unit normals (B, dimension) and points (B, 2|3)."""
    if mesh.dimension == 2:
        corners, cells = mesh.outline
        normals = (mesh.points[corners[:, 1]] - mesh.points[corners[:, 0]])[:, ::-1] * [1, -1]
    else:
        surface = mesh.grid.extract_surface(algorithm="dataset_surface").triangulate()
        corners = np.asarray(surface["vtkOriginalPointIds"])[surface.regular_faces]
        cells, (a, b, c) = np.asarray(surface["vtkOriginalCellIds"]), mesh.points[corners.T]
        normals = np.cross(b - a, c - a)
    return cells, normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300), corners

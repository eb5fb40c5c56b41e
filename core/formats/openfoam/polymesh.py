"""From OpenFOAM's faces, owners and neighbours to cells, in OpenFOAM's cell order."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.mesh import Mesh
from modescope.core.errors import ModescopeError
from modescope.core.formats.openfoam.syntax import FoamFile, locate
from modescope.core.formats.source import check_size

VTK_CONVEX_POINT_SET = 41
# VTK type: faces, corners of all faces, corners of the base, corners above the base.
_SHAPES = {10: (4, 12, 3, 1), 14: (5, 16, 4, 1), 13: (5, 18, 3, 3), 12: (6, 24, 4, 4)}


@dataclass(frozen=True)
class Patch:
    kind: str
    groups: tuple[str, ...]
    cells: Array


@dataclass(frozen=True, eq=False)
class PolyMesh:
    """A mesh and its patches. `axes` are the directions it spans: two in a 2-D or wedge case.

    `planar` says that vectors have no third component, which in a wedge they do: the swirl.
    """

    mesh: Mesh
    patches: dict[str, Patch]
    axes: list[int]
    planar: bool


# The runs of a scan each hold a copy of one mesh, which is built once.
_built: WeakValueDictionary[bytes, PolyMesh] = WeakValueDictionary()


def read_polymesh(case: Path) -> PolyMesh:
    folder = case / "constant" / "polyMesh"
    if not locate(folder / "faces"):
        if regions := sorted(path.parent.name for path in case.glob("constant/*/polyMesh")):
            raise ModescopeError(
                f"{case} has several mesh regions ({', '.join(regions)}), which Modescope does "
                "not read. Convert one with foamToVTK -region, and open that."
            )
        remedy = "reconstructParMesh -constant" if any(case.glob("processor*")) else "blockMesh"
        raise ModescopeError(f"{case} has no mesh in constant/polyMesh. Run {remedy} there first.")
    files = [FoamFile(folder / n) for n in ("points", "faces", "owner", "neighbour", "boundary")]
    key = b"".join(hashlib.sha1(file.data, usedforsecurity=False).digest() for file in files)
    if (known := _built.get(key)) is not None:
        return known
    try:
        _built[key] = built = _build(folder, *files)
    except (IndexError, ValueError) as error:
        if isinstance(error, ModescopeError) and str(folder) in str(error):
            raise
        raise ModescopeError(
            f"{folder}: its files do not make a valid mesh ({error}). Run checkMesh on the case."
        ) from error
    return built


def ragged(starts: Array, sizes: Array) -> Array:
    """The ranges start to start + size, one after another."""
    ends = np.cumsum(sizes)
    indices: Array = np.arange(sizes.sum()) + np.repeat(starts - (ends - sizes), sizes)
    return indices


class _Faces:
    def __init__(self, points: Array, starts: Array, corners: Array) -> None:
        self.starts, self.corners, self.sizes = starts[:-1], corners, np.diff(starts)
        self.following = np.arange(1, len(corners) + 1)
        self.following[starts[1:] - 1] = self.starts
        self.points = points

    def geometry(self, chosen: Array) -> tuple[Array, Array]:
        """Centres and area vectors (faces, 3); the areas point out of the owner."""
        sizes = self.sizes[chosen]
        slots, first = ragged(self.starts[chosen], sizes), np.cumsum(sizes) - sizes
        here = self.points[self.corners[slots]]
        centres = np.add.reduceat(here, first) / sizes[:, None]
        here -= np.repeat(centres, sizes, axis=0)
        ahead = here[np.arange(len(slots)) + self.following[slots] - slots]
        return centres, np.add.reduceat(np.cross(here, ahead), first) / 2


def _build(folder: Path, *files: FoamFile) -> PolyMesh:
    owner, neighbour = files[2].next_list("label"), files[3].next_list("label")
    neighbour = neighbour[neighbour >= 0]
    n_cells = int(max(owner.max(), neighbour.max(initial=0))) + 1
    check_size(folder, n_cells)
    faces = _Faces(files[0].next_list("vector").astype(float), *files[1].faces())
    patches, sides = {}, {}
    for name, entry in files[4].named_list().items():
        numbers = int(entry.text("startFace")) + np.arange(int(entry.text("nFaces")))
        patches[name] = Patch(
            entry.text("type"), tuple(entry.text("inGroups").split()), owner[numbers]
        )
        if patches[name].kind in ("empty", "wedge") and len(numbers):
            sides[name] = numbers
    boundaries = {
        name: np.unique(patch.cells)
        for name, patch in patches.items()
        if name not in sides and len(patch.cells)
    }
    if sides:
        planar = all(patches[name].kind == "empty" for name in sides)
        side = np.concatenate(list(sides.values()))
        areas = faces.geometry(side)[1]
        # Of two empty directions, in a 1-D case, z is dropped before y.
        normal = max(range(3), key=lambda a: (_facing(areas, a).sum(), a))
        front = _facing(areas, normal)
        if np.array_equal(np.sort(owner[side[front]]), np.arange(n_cells)):
            order = np.argsort(owner[side[front]])
            axes = [axis for axis in range(3) if axis != normal]
            volumes = areas[front][order, normal] if planar else _volumes(faces, owner, neighbour)
            mesh = _plane_mesh(faces, side[front][order], axes, volumes, boundaries)
            return PolyMesh(mesh, patches, axes, planar)
    cells, offsets, types = _volume_cells(faces, owner, neighbour)
    volumes = _volumes(faces, owner, neighbour)
    mesh = Mesh(faces.points, cells, volumes, offsets, types, boundaries=boundaries, units="m")
    return PolyMesh(mesh, patches, [0, 1, 2], False)


def _facing(areas: Array, axis: int) -> Array:
    facing: Array = areas[:, axis] > 0.9 * np.linalg.norm(areas, axis=1)
    return facing


def _plane_mesh(
    faces: _Faces, front: Array, axes: list[int], volumes: Array, boundaries: dict[str, Array]
) -> Mesh:
    sizes = faces.sizes[front]
    used, cells = np.unique(faces.corners[ragged(faces.starts[front], sizes)], return_inverse=True)
    points = faces.points[used][:, axes]
    if np.ptp(sizes) == 0:
        return Mesh(
            points, cells.reshape(len(front), -1), volumes, boundaries=boundaries, units="m"
        )
    types = np.select([sizes == 3, sizes == 4], [5, 9], 7).astype(np.uint8)
    return Mesh(
        points, cells, volumes, np.r_[0, np.cumsum(sizes)], types, boundaries=boundaries, units="m"
    )


def _volumes(faces: _Faces, owner: Array, neighbour: Array) -> Array:
    """By the divergence theorem: V = sum(x . S) / 3 over a cell's faces."""
    origin = faces.points.mean(axis=0)
    flux = np.empty(len(owner))
    for start in range(0, len(owner), 50_000):
        chosen = np.arange(start, min(start + 50_000, len(owner)))
        centres, areas = faces.geometry(chosen)
        flux[chosen] = np.einsum("ij,ij->i", centres - origin, areas) / 3
    inward = np.r_[flux, -flux[: len(neighbour)]]
    return np.bincount(np.r_[owner, neighbour], inward)


def _volume_cells(faces: _Faces, owner: Array, neighbour: Array) -> tuple[Array, Array, Array]:
    """VTK connectivity, offsets and types. A general polyhedron becomes the hull of its points."""
    cell_of = np.r_[owner, neighbour]
    order = np.argsort(cell_of, kind="stable")
    owned = order < len(owner)
    face_of = np.where(owned, order, order - len(owner))
    n_faces = np.bincount(cell_of)
    first = np.cumsum(n_faces) - n_faces
    sizes = faces.sizes[face_of]
    n_corners, largest = np.add.reduceat(sizes, first), np.maximum.reduceat(sizes, first)
    types = np.full(len(n_faces), VTK_CONVEX_POINT_SET, np.uint8)
    counts, pieces = np.zeros(len(n_faces), np.int64), []
    for vtk_type, (face_count, corner_count, base_size, above) in _SHAPES.items():
        matching = (n_faces == face_count) & (n_corners == corner_count) & (largest <= 4)
        for start in range(0, len(matching), 50_000):
            cells = start + np.flatnonzero(matching[start : start + 50_000])
            slots = first[cells, None] + np.arange(face_count)
            corners = _standard_cells(faces, face_of[slots], owned[slots], base_size, above)
            types[cells], counts[cells] = vtk_type, base_size + above
            pieces.append((cells, corners.ravel()))
    rest = np.flatnonzero(types == VTK_CONVEX_POINT_SET)
    slots = ragged(first[rest], n_faces[rest])
    corners = faces.corners[ragged(faces.starts[face_of[slots]], sizes[slots])]
    pairs = np.unique(np.repeat(rest, n_corners[rest]) * len(faces.points) + corners)
    counts += np.bincount(pairs // len(faces.points), minlength=len(counts))
    pieces.append((rest, pairs % len(faces.points)))
    offsets = np.r_[0, np.cumsum(counts)]
    connectivity = np.empty(offsets[-1], np.int64)
    for cells, corners in pieces:
        connectivity[ragged(offsets[cells], counts[cells])] = corners
    return connectivity, offsets, types


def _standard_cells(faces: _Faces, own: Array, owned: Array, base_size: int, above: int) -> Array:
    """Corners in VTK's order: a base that faces inwards, then the far end of its rising edges."""
    count, sizes = len(own), faces.sizes[own]
    if not count:
        return np.empty(0, np.int64)
    rows, pick = np.arange(count), (sizes == base_size).argmax(axis=1)
    base = faces.corners[faces.starts[own[rows, pick], None] + np.arange(base_size)]
    base = np.where(owned[rows, pick, None], base[:, ::-1], base)
    slots = ragged(faces.starts[own].ravel(), sizes.ravel())
    ends = faces.corners[slots], faces.corners[faces.following[slots]]
    outward = np.repeat(owned.ravel(), sizes.ravel())
    tails, heads = (np.where(outward, *pair).reshape(count, -1) for pair in (ends, ends[::-1]))
    rising = np.logical_and.reduce([heads != base[:, [k]] for k in range(base_size)])
    tops = [heads[rows, (rising & (tails == base[:, [k]])).argmax(axis=1)] for k in range(above)]
    return np.column_stack([base, *tops])

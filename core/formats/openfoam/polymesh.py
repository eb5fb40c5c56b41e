"""From OpenFOAM's faces, owners and neighbours to cells, in OpenFOAM's cell order."""

import filecmp
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.mesh import Mesh
from modescope.core.errors import ModescopeError
from modescope.core.formats.hdf5 import stamp
from modescope.core.formats.openfoam.cells import Faces, volume_cells
from modescope.core.formats.openfoam.syntax import FoamFile, locate
from modescope.core.formats.source import check_size

_FILES = ("points", "faces", "owner", "neighbour", "boundary")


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
_built: WeakValueDictionary[tuple[tuple[Path, tuple[int, int]], ...], PolyMesh] = (
    WeakValueDictionary()
)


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
    paths = [locate(folder / name) or folder / name for name in _FILES]
    for stamps, known in list(_built.items()):
        with suppress(OSError):
            if all(
                stamp(old) == written and filecmp.cmp(old, new, shallow=False)
                for (old, written), new in zip(stamps, paths, strict=True)
            ):
                return known
    try:
        built = _build(folder, *(FoamFile(path, mapped=True) for path in paths))
    except (IndexError, ValueError) as error:
        if isinstance(error, ModescopeError) and str(folder) in str(error):
            raise
        raise ModescopeError(
            f"{folder}: its files do not make a valid mesh ({error}). Run checkMesh on the case."
        ) from error
    _built[tuple((path, stamp(path)) for path in paths)] = built
    return built


def _build(folder: Path, *files: FoamFile) -> PolyMesh:
    owner, neighbour = files[2].next_list("label"), files[3].next_list("label")
    if len(neighbour) == len(owner):  # old files list the outer faces too, as -1
        neighbour = neighbour[neighbour >= 0]
    n_cells = int(max(owner.max(), neighbour.max(initial=0))) + 1
    check_size(folder, n_cells)
    points = files[0].next_list("vector").astype(float)
    faces = Faces(points, *files[1].faces(), owner, neighbour)
    patches, sides = {}, {}
    for name, entry in files[4].named_list().items():
        numbers = int(entry.text("startFace")) + np.arange(int(entry.text("nFaces")))
        patches[name] = Patch(
            entry.text("type"), tuple(entry.text("inGroups").split()), owner[numbers]
        )
        if patches[name].kind in ("empty", "wedge") and len(numbers):
            sides[name] = numbers
    boundaries = {
        name: np.flatnonzero(np.bincount(patch.cells) > 0)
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
            volumes = areas[normal, front][order] if planar else volume_cells(faces, n_cells)[3]
            mesh = _plane_mesh(faces, side[front][order], axes, volumes, boundaries)
            return PolyMesh(mesh, patches, axes, planar)
    cells, offsets, types, volumes = volume_cells(faces, n_cells)
    mesh = Mesh(faces.points, cells, volumes, offsets, types, boundaries=boundaries, units="m")
    return PolyMesh(mesh, patches, [0, 1, 2], False)


def _facing(areas: Array, axis: int) -> Array:
    facing: Array = areas[axis] > 0.9 * np.linalg.norm(areas, axis=0)
    return facing


def _plane_mesh(
    faces: Faces, front: Array, axes: list[int], volumes: Array, boundaries: dict[str, Array]
) -> Mesh:
    corners, sizes = faces.rings(front)
    used, cells = np.unique(corners, return_inverse=True)
    points = faces.points[used][:, axes]
    if np.ptp(sizes) == 0:
        return Mesh(
            points, cells.reshape(len(front), -1), volumes, boundaries=boundaries, units="m"
        )
    types = np.select([sizes == 3, sizes == 4], [5, 9], 7).astype(np.uint8)
    return Mesh(
        points, cells, volumes, np.r_[0, np.cumsum(sizes)], types, boundaries=boundaries, units="m"
    )

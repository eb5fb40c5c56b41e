"""VTK cells and their volumes, from faces that each know the cells on their two sides.

Arrays have the cells along their last axis and are built in blocks that fit the processor's cache.
"""

from dataclasses import dataclass

import numpy as np

from modescope.core.arrays import Array
from modescope.core.parallel import map_here

VTK_CONVEX_POINT_SET = 41
_BLOCK = 32_768
# VTK type: triangles, quads, and the corners that make a hexahedron of it by repeating some.
_SHAPES = {
    12: (0, 6, [0, 1, 2, 3, 4, 5, 6, 7]),
    13: (2, 3, [0, 1, 2, 2, 3, 4, 5, 5]),
    14: (4, 1, [0, 1, 2, 3, 4, 4, 4, 4]),
    10: (4, 0, [0, 1, 2, 2, 3, 3, 3, 3]),
}


@dataclass(frozen=True, eq=False)
class Faces:
    """Face f has the points `corners[starts[f]:starts[f + 1]]`, anticlockwise seen from outside
    its `owner`. The first faces are inner ones, which have a `neighbour` too.
    """

    points: Array
    starts: Array
    corners: Array
    owner: Array
    neighbour: Array

    def rings(self, chosen: Array) -> tuple[Array, Array]:
        """The points of the `chosen` faces, one face after another, and how many each has."""
        sizes = self.starts[chosen + 1] - self.starts[chosen]
        return self.corners[_ragged(self.starts[chosen], sizes)], sizes

    def geometry(self, chosen: Array) -> tuple[Array, Array]:
        """Centres and area vectors (3, faces); the areas point out of the owner."""
        corners, sizes = self.rings(chosen)
        first, following = np.cumsum(sizes) - sizes, np.arange(1, len(corners) + 1)
        following[first + sizes - 1] = first
        here = _coordinates(self.points, corners)
        centres = np.add.reduceat(here, first, axis=1) / sizes
        here -= np.repeat(centres, sizes, axis=1)
        crossed = np.array(_cross(here, here.take(following, axis=1)))
        return centres, np.add.reduceat(crossed, first, axis=1) / 2


def volume_cells(faces: Faces, n_cells: int) -> tuple[Array, Array, Array, Array]:
    """Connectivity, offsets, types and volumes. A general polyhedron is the hull of its points."""
    # One number for each side of each face, which sorts by cell and then by the face's shape.
    # From the top: the cell; 0 for a triangle, 1 for a quad, else 2; the face; 1 for a neighbour.
    count = len(faces.owner)
    sides = np.empty(count + len(faces.neighbour), np.int64)

    def label(start: int) -> None:
        stop = min(start + 4 * _BLOCK, count)
        shapes = (np.diff(faces.starts[start : stop + 1]) - 3).clip(0, 2).astype(np.int64)
        codes = shapes << 32 | np.arange(2 * start, 2 * stop, 2)
        sides[start:stop] = faces.owner[start:stop].astype(np.int64) << 34 | codes
        beyond = faces.neighbour[start:stop].astype(np.int64)
        sides[count + start :][: len(beyond)] = beyond << 34 | codes[: len(beyond)] | 1

    list(map_here(label, range(0, count, 4 * _BLOCK)))
    sides.sort()
    blocks = [range(start, min(start + _BLOCK, n_cells)) for start in range(0, n_cells, _BLOCK)]
    corners, counts, types, volumes = zip(*map_here(_block, blocks, faces, sides), strict=True)
    return (
        np.concatenate(corners, dtype=np.int64),
        np.concatenate([[0], *counts]).cumsum(),
        np.concatenate(types),
        np.concatenate(volumes),
    )


def _block(cells: range, faces: Faces, sides: Array) -> tuple[Array, Array, Array, Array]:
    sides = sides[slice(*sides.searchsorted([cells.start << 34, cells.stop << 34]))]
    kinds = np.bincount((sides >> 32) - 4 * cells.start, minlength=4 * len(cells))
    n_faces = kinds[0::4] + kinds[1::4] + kinds[2::4]
    first = np.cumsum(n_faces) - n_faces
    types = np.full(len(cells), VTK_CONVEX_POINT_SET, np.uint8)
    counts, volumes, pieces = np.empty(len(cells), np.int64), np.empty(len(cells)), []
    for vtk_type, (triangles, quads, as_hexahedron) in _SHAPES.items():
        own = np.flatnonzero((kinds[1::4] == quads) & (kinds[0::4] == triangles))
        if len(own := own[n_faces[own] == triangles + quads]):
            slots = first[own] + np.arange(triangles + quads)[:, None]
            corners, sound = _standard_corners(faces, sides.take(slots), triangles)
            own, corners = (own, corners) if sound.all() else (own[sound], corners[:, sound])
            types[own], counts[own] = vtk_type, len(corners)
            volumes[own] = _hexahedron_volumes(faces.points, corners[as_hexahedron])
            pieces.append((own, corners.T.ravel()))
    if len(rest := np.flatnonzero(types == VTK_CONVEX_POINT_SET)):
        theirs = sides[_ragged(first[rest], n_faces[rest])]
        corners, counts[rest], volumes[rest] = _polyhedra(faces, theirs, n_faces[rest])
        pieces.append((rest, corners))
    if len(pieces) == 1:
        return pieces[0][1], counts, types, volumes
    connectivity, starts = np.empty(counts.sum(), faces.corners.dtype), np.cumsum(counts) - counts
    for own, corners in pieces:
        connectivity[_ragged(starts[own], counts[own])] = corners
    return connectivity, counts, types, volumes


def _standard_corners(faces: Faces, sides: Array, triangles: int) -> tuple[Array, Array]:
    """(corners, cells) in VTK's order: a base that faces inwards, then what stands above it.

    `sides` (faces, cells) has the triangles first. The corners above follow from sums of point
    numbers, with no search. Also returns which cells have that shape, not just such faces.
    """
    starts = faces.starts.take((sides & 0xFFFFFFFF) >> 1).astype(np.intp)
    three = [faces.corners[k:].take(starts[:triangles]) for k in range(3)]
    four = [faces.corners[k:].take(starts[triangles:]) for k in range(4)]
    on_quad = triangles == 0 or len(sides) - triangles == 1
    base = np.array([corner[0] for corner in (four if on_quad else three)])
    base = np.where(sides[triangles * on_quad] & 1, base, base[::-1])
    even, odd = four[0] + four[2], four[1] + four[3]
    total = (even + odd).sum(axis=0) + (three[0] + three[1] + three[2]).sum(axis=0)
    # Three faces meet at each corner, but as many as the base has corners at an apex.
    above = total - 3 * base.sum(axis=0)
    if triangles == 4:
        return np.vstack([base, above // len(base)], dtype=base.dtype), above % len(base) == 0
    # In the two walls at a corner of the base, its neighbours are the two beside it and, twice,
    # the one above it.
    a, b, c, d, even, odd = (values[on_quad:] for values in (*four, even, odd))
    top = np.array(
        [
            (((a == p) | (c == p)) * odd + ((b == p) | (d == p)) * even).sum(0, base.dtype)
            for p in base
        ]
    )
    top = (top - np.roll(base, 1, axis=0) - np.roll(base, -1, axis=0)) >> 1
    return np.vstack([base, top]), above == 3 * top.sum(axis=0)


def _hexahedron_volumes(points: Array, corners: Array) -> Array:
    """Exact for warped faces too, taken as the bilinear surfaces through their corners."""
    x = _coordinates(points, corners).swapaxes(0, 1)
    a, b, c, d, e, f = x[6] - x[1], x[7] - x[0], x[6] - x[3], x[2] - x[0], x[6] - x[4], x[5] - x[0]
    volumes: Array = _triple(a + b, c, d) + _triple(b, c + f, e) + _triple(a, f, e + d)
    return volumes / 12


def _polyhedra(faces: Faces, sides: Array, n_faces: Array) -> tuple[Array, Array, Array]:
    """The distinct points of each cell, their count, and V = sum(x . S) / 3 over its faces."""
    numbers, cell = (sides & 0xFFFFFFFF) >> 1, np.repeat(np.arange(len(n_faces)), n_faces)
    centres, areas = faces.geometry(numbers)
    centres -= centres[:, np.repeat(np.cumsum(n_faces) - n_faces, n_faces)]
    flux = (centres * areas).sum(axis=0) * (1 - 2 * (sides & 1))
    corners, sizes = faces.rings(numbers)
    pairs = np.sort(np.repeat(cell, sizes) << 32 | corners)
    pairs = pairs[np.r_[True, pairs[1:] != pairs[:-1]]]
    return pairs & 0xFFFFFFFF, np.bincount(pairs >> 32), np.bincount(cell, flux) / 3


def _coordinates(points: Array, numbers: Array) -> Array:
    """(3, ...) from `points` (P, 3)."""
    flat, places = points.ravel(), 3 * numbers.astype(np.intp)
    coordinates = np.empty((3, *numbers.shape))
    for axis in range(3):  # numbers out of range are refused by `Mesh`
        flat[axis:].take(places, out=coordinates[axis], mode="clip")
    return coordinates


def _cross(u: Array, v: Array) -> list[Array]:
    return [u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))]


def _triple(u: Array, v: Array, w: Array) -> Array:
    x, y, z = _cross(v, w)
    product: Array = u[0] * x + u[1] * y + u[2] * z
    return product


def _ragged(starts: Array, sizes: Array) -> Array:
    """The ranges start to start + size, one after another."""
    ends = np.cumsum(sizes)
    indices: Array = np.arange(sizes.sum()) + np.repeat(starts - (ends - sizes), sizes)
    return indices

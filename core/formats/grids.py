"""Meshes from what outside files hold: coordinates of cell centres, or points and corners."""

from collections.abc import Sequence
from math import prod
from pathlib import Path

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.mesh import VTK_SOLIDS, Mesh
from modescope.core.errors import ModescopeError
from modescope.core.formats.source import check_size


def edges_between(centres: Array, axis: int = 0) -> Array:
    """Midway between centres along `axis`, and as far again beyond the outer ones."""
    centres = np.moveaxis(np.asarray(centres, float), axis, 0)
    if len(centres) == 1:
        edges = np.concatenate([centres - 0.5, centres + 0.5])
    else:
        padded = np.concatenate(
            [2 * centres[:1] - centres[1:2], centres, 2 * centres[-1:] - centres[-2:-1]]
        )
        edges = (padded[1:] + padded[:-1]) / 2
    return np.moveaxis(edges, 0, axis)


def box_mesh(path: Path, *coordinates: Array, shape: Sequence[int] = ()) -> Mesh:
    """Rectangles or bricks along two or three axes, the last fastest.

    Coordinates are those of the cells' centres or, where there is one more than in `shape`, edges.
    """
    shape = tuple(shape) or tuple(len(axis) for axis in coordinates)
    check_size(path, prod(shape))
    edges = []
    for axis, size in zip(coordinates, shape, strict=True):
        if axis.shape not in ((size,), (size + 1,)):
            raise ModescopeError(
                f"{path}: coordinates of shape {axis.shape} do not fit an axis of {size} values. "
                "Check the order of the axes."
            )
        steps = np.diff(axis.astype(float))
        if not (np.isfinite(axis).all() and ((steps > 0).all() or (steps < 0).all())):
            raise ModescopeError(f"{path}: its coordinates must rise or fall steadily. Sort them.")
        edges.append(edges_between(axis) if len(axis) == size else axis.astype(float))
    if len(edges) == 2:
        return Mesh.rectilinear(edges[0], edges[1])
    base, layers = Mesh.rectilinear(edges[0], edges[1]), len(edges[2])
    low = base.cells[:, None] * layers + np.arange(layers - 1)[:, None]
    count = base.n_cells * (layers - 1)
    return Mesh(
        np.column_stack([base.points.repeat(layers, axis=0), np.tile(edges[2], len(base.points))]),
        np.concatenate([low, low + 1], axis=-1).ravel(),
        np.outer(base.volumes, np.abs(np.diff(edges[2]))).ravel(),
        np.arange(count + 1) * 8,
        np.full(count, VTK_SOLIDS[8], np.uint8),
        grid_shape=shape,
    )


def cell_mesh(
    path: Path,
    points: Array,
    cells: Array,
    offsets: Array | None = None,
    types: Array | None = None,
    grid_shape: tuple[int, ...] | None = None,
) -> Mesh:
    """A mesh whose areas or volumes are yet to be measured. See `Mesh` for the arrays."""
    count = len(cells) if offsets is None else len(offsets) - 1
    check_size(path, count)
    if points.shape[1] == 3 and offsets is None:
        corners = cells.shape[1]
        if corners not in VTK_SOLIDS:
            raise ModescopeError(f"{path} holds a curved surface. Give a plane or a volume mesh.")
        offsets = np.arange(count + 1) * corners
        cells, types = cells.ravel(), np.full(count, VTK_SOLIDS[corners], np.uint8)
    points, cells = points.astype(float), cells.astype(np.int64)
    try:
        bare = Mesh(points, cells, np.ones(count), offsets, types)
        if bare.dimension == 3:
            sizes = bare.grid.compute_cell_sizes(length=False, area=False)["Volume"]
        else:
            (x, y), (x_next, y_next) = ((points - points.mean(axis=0))[e].T for e in bare.edges.T)
            sizes = np.add.reduceat(x * y_next - y * x_next, bare.starts[:-1]) / 2
        # Collapsed cells, as on an axis, keep a token weight.
        sizes = np.maximum(np.abs(sizes), 1e-12 * np.abs(sizes).max())
        return Mesh(points, cells, np.asarray(sizes), offsets, types, grid_shape=grid_shape)
    except ModescopeError as error:
        raise ModescopeError(f"{path}: {error} Correct the mesh.") from error


def spanned_axes(points: Array) -> list[int]:
    """All axes of `points`, less the one along which a flat 3-D cloud has no extent."""
    extent = np.ptp(points, axis=0)
    flat = np.flatnonzero(extent <= 1e-9 * extent.max())[-1:]
    return [axis for axis in range(len(extent)) if axis not in flat or len(extent) == 2]

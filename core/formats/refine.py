"""A state on a finer copy of its own mesh."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.dataset import describe_field
from modescope.core.data.frames import Frames
from modescope.core.data.mesh import Location, Mesh
from modescope.core.data.run import Run
from modescope.core.errors import ModescopeError
from modescope.core.formats import regrid
from modescope.core.formats.source import check_size
from modescope.core.formats.vtk_export import point_lattice


def refined(mesh: Mesh, run: Run, factor: int = 1, planes: int | None = None) -> tuple[Mesh, Run]:
    """The run with every cell cut `factor` times along each side, on `planes` toroidal planes."""
    if factor < 1 or (planes is not None and planes < 1):
        raise ModescopeError("The refinement and the number of planes must be 1 or more.")
    if planes is not None and mesh.phi is None:
        raise ModescopeError("These data have no toroidal planes. Leave out --planes.")
    if factor == 1 and planes is None:
        return mesh, run
    count = planes or (1 if mesh.phi is None else len(mesh.phi))
    check_size(Path(run.name), mesh.n_cells * factor**2 * count // 4)
    fine = mesh if factor == 1 else subdivide(mesh, factor)
    transfers: dict[Location, regrid.Transfer] = {}

    def in_plane(values: Array, axis: int, location: Location) -> Array:
        if factor == 1:
            return values
        if location == "cell" and mesh.grid_shape and fine.grid_shape:
            before, after = values.shape[:axis], values.shape[axis + 1 :]
            values = values.reshape(*before, *mesh.grid_shape, *after)
            for offset, size in enumerate(fine.grid_shape):
                values = regrid.resample_cells(values, size, axis + offset)
            return values.reshape(*before, -1, *after)
        if location not in transfers:
            transfers[location] = regrid.Transfer(mesh, fine.sites(location), location)
        return np.moveaxis(transfers[location](np.moveaxis(values, axis, 0)), 0, axis)

    def move(group: Mapping[str, Frames], framed: bool) -> dict[str, Frames]:
        moved: dict[str, Frames] = {}
        for name, frames in group.items():
            old, location = frames[:], describe_field(mesh, run, name).location
            values = in_plane(old, (1 + mesh.toroidal) * framed, location)
            if framed and planes:
                values = regrid.resample_periodic(values, planes, axis=1)
            moved[name] = values.astype(old.dtype)
        return moved

    moved = replace(
        run,
        fields=move(run.fields, True),
        std=move(run.std, True),
        mean=move(run.mean, False),
        fluctuation=move(run.fluctuation, False),
    )
    phi, psi_n = mesh.phi, None if mesh.psi_n is None else in_plane(mesh.psi_n, 0, "cell")
    if phi is not None and planes:
        phi = phi[0] + regrid.toroidal_period(mesh) * np.arange(planes) / planes
    return replace(fine, phi=phi, psi_n=psi_n), moved


def subdivide(mesh: Mesh, factor: int) -> Mesh:
    """Every triangle or quad of a plane mesh cut into `factor` squared."""
    if mesh.dimension != 2 or mesh.cells.shape[1:] not in ((3,), (4,)):
        raise ModescopeError(
            "Only a plane mesh of triangles alone or quads alone can be refined on request. "
            "Export into a template that has the finer mesh."
        )
    if (lattice := point_lattice(mesh)) is not None:
        fine, parents = _subdivide_lattice(mesh, lattice, factor)
    else:
        fine, parents = _subdivide_cells(mesh, factor)
    edge = np.zeros(fine.n_cells, bool)
    edge[fine.outline[1]] = True
    return replace(
        fine,
        volumes=mesh.volumes[parents] / factor**2,
        phi=mesh.phi,
        period=mesh.period,
        boundaries={
            name: np.flatnonzero(edge & np.isin(parents, cells))
            for name, cells in mesh.boundaries.items()
        },
    )


def _subdivide_lattice(mesh: Mesh, lattice: Array, factor: int) -> tuple[Mesh, Array]:
    from scipy.interpolate import make_interp_spline

    points = mesh.points[lattice]
    parents = np.arange(mesh.n_cells).reshape(np.subtract(lattice.shape, 1))
    edges = [np.arange((size - 1) * factor + 1) / factor for size in lattice.shape]
    for axis, size in enumerate(lattice.shape):
        points = make_interp_spline(np.arange(size), points, k=1, axis=axis)(edges[axis])
        parents = parents.repeat(factor, axis)
    return replace(Mesh.rectilinear(*edges[:2]), points=points.reshape(-1, 2)), parents.ravel()


def _subdivide_cells(mesh: Mesh, factor: int) -> tuple[Mesh, Array]:
    unit = Mesh.rectilinear(np.arange(factor + 1), np.arange(factor + 1))
    (u, v), pattern = unit.points.T.astype(np.int64), unit.cells
    if mesh.cells.shape[1] == 4:
        weights = np.column_stack(
            [(factor - u) * (factor - v), u * (factor - v), u * v, (factor - u) * v]
        )
    else:
        weights = factor * np.column_stack([factor - u - v, u, v])
        pattern = np.concatenate([pattern[:, [0, 1, 3]], pattern[:, [1, 2, 3]]])
        pattern = pattern[(weights[pattern] >= 0).all(axis=(1, 2))]
    # A new point is named by the old points that it lies between and their whole-number weights,
    # so that neighbouring cells share it exactly.
    names = np.where(weights > 0, mesh.cells[:, None] * (factor**2 + 1) + weights, -1)
    names = np.sort(names[:, pattern], axis=-1).reshape(-1, weights.shape[1])
    distinct, cells = np.unique(names, axis=0, return_inverse=True)
    old, share = np.divmod(np.maximum(distinct, 0), factor**2 + 1)
    points = np.einsum("pk,pkd->pd", share / factor**2, mesh.points[old])
    parents = np.arange(mesh.n_cells).repeat(len(pattern))
    return Mesh(points, cells.reshape(len(parents), -1), np.ones(len(parents))), parents

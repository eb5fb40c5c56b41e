"""Moving a state to a finer grid, more toroidal planes or another mesh."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.mesh import Location, Mesh
from modescope.core.errors import ModescopeError
from modescope.core.formats.vtk_export import point_lattice


def _staying_positive(operation: Callable[[Array], Array], values: Array) -> Array:
    """Where interpolation would undershoot a positive field, interpolate its logarithm."""
    result, lowest = operation(values), values.min()
    if lowest > 0 and result.min() < lowest / 2:
        return np.asarray(np.exp(operation(np.log(values))))
    return result


def toroidal_period(mesh: Mesh) -> float:
    """The angle after which the planes repeat."""
    if mesh.period or mesh.phi is None or len(mesh.phi) < 2:
        return mesh.period or 2 * np.pi
    return float((mesh.phi[1] - mesh.phi[0]) * len(mesh.phi))


def resample_periodic(values: Array, count: int, axis: int = 0) -> Array:
    """Fourier interpolation to `count` equally spaced planes, the first at the same angle."""
    if values.shape[axis] == count:
        return values
    from scipy.signal import resample

    return _staying_positive(lambda v: resample(v, count, axis=axis), values)


def resample_cells(values: Array, count: int, axis: int) -> Array:
    """Monotone cubic interpolation to `count` cells that span the same length along `axis`."""
    size = values.shape[axis]
    if size in (count, 1):
        return values if size == count else np.repeat(values, count, axis)
    from scipy.interpolate import PchipInterpolator

    old, new = ((np.arange(n) + 0.5) / n for n in (size, count))
    return _staying_positive(lambda v: PchipInterpolator(old, v, axis=axis)(new), values)


class Transfer:
    """Values on `mesh` taken at `positions` (M, dimension).

    A position on a site takes its value exactly, so a renumbered mesh loses nothing. Elsewhere the
    nearest site's value is extended along its least-squares gradient, and held within the range
    of its neighbours. Only sites that touch are neighbours, so nothing leaks through a wall.
    """

    def __init__(self, mesh: Mesh, positions: Array, location: Location = "cell") -> None:
        from scipy.sparse import csr_array
        from scipy.spatial import KDTree

        self._sites = mesh.sites(location)
        distance, self._nearest = KDTree(self._sites).query(positions)
        self._offsets = positions - self._sites[self._nearest]
        ones = np.ones(mesh.connectivity.size, np.float32)
        corners = csr_array(
            (ones, mesh.connectivity, mesh.starts), (mesh.n_cells, len(mesh.points))
        )
        touching = (corners @ corners.T if location == "cell" else corners.T @ corners).tocsr()
        # A point of no cell still has itself for a neighbour.
        touching.setdiag(1)
        self._first, self._others = touching.indptr[:-1], touching.indices
        self._own = np.repeat(np.arange(len(self._sites)), np.diff(touching.indptr))
        self._arms = self._sites[self._others] - self._sites[self._own]
        reach = np.maximum.reduceat(np.linalg.norm(self._arms, axis=1), self._first)
        self.exact = bool((distance <= 1e-4 * reach[self._nearest]).all())
        self.outside = int((distance > reach[self._nearest]).sum())

    def __call__(self, values: Array) -> Array:
        """(sites, ...) to (M, ...)."""
        if self.exact:
            return np.asarray(values[self._nearest])
        columns = values.reshape(len(values), -1).T
        arms, first = self._arms, self._first
        moments = np.add.reduceat(arms[:, :, None] * arms[:, None], first)
        levers = np.linalg.pinv(moments, hermitian=True)[self._nearest] @ self._offsets[..., None]
        moved = np.empty((len(self._nearest), len(columns)))
        for index, column in enumerate(columns):
            around = column[self._others]
            pull = np.add.reduceat(arms * (around - column[self._own])[:, None], first)
            step = np.einsum("ij,ij->i", pull[self._nearest], levers[..., 0])
            low, high = (f.reduceat(around, first)[self._nearest] for f in (np.minimum, np.maximum))
            moved[:, index] = np.clip(column[self._nearest] + step, low, high)
        return moved.reshape(-1, *values.shape[1:])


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

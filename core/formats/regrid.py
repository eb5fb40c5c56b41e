"""Moving a state to other cells or toroidal planes."""

from collections.abc import Callable

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.mesh import Location, Mesh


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

"""Which cells of a plane mesh touch, and the operators that follow from it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, get_args

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.mesh import Location, Mesh


@dataclass(frozen=True, eq=False)
class Faces:
    """The F edges that two cells share: those `cells` (F, 2) and the edge's `points` (F, 2).

    `edges` (E, 2) are the point pairs of all edges, and `areas` (N,) those of the cells.
    """

    mesh: Mesh
    cells: Array
    points: Array
    edges: Array
    areas: Array

    def pairs(self, location: Location) -> Array:
        """(F or E, 2) neighbouring sites."""
        return self.cells if location == "cell" else self.edges

    @cached_property
    def reach(self) -> dict[Location, Array]:
        """How far each cell, and each point, is from its farthest neighbour."""
        found: dict[Location, Array] = {}
        for location in get_args(Location):
            pairs, places = self.pairs(location), self.mesh.sites(location)
            lengths = np.linalg.norm(places[pairs[:, 0]] - places[pairs[:, 1]], axis=1)
            found[location] = np.zeros(len(places))
            np.maximum.at(found[location], pairs.ravel(), np.repeat(lengths, 2))
        return found

    @cached_property
    def interior(self) -> Array:
        """(N,) true for cells with a neighbour across every edge."""
        neighbours = np.bincount(self.cells.ravel(), minlength=self.mesh.n_cells)
        return np.asarray(neighbours == np.diff(self.mesh.starts))

    def graph(self, location: Location = "cell") -> Any:
        """The symmetric sparse adjacency matrix of the sites."""
        from scipy.sparse import csr_array

        pairs, count = self.pairs(location), len(self.mesh.sites(location))
        links = csr_array((np.ones(len(pairs), np.float32), tuple(pairs.T)), shape=(count, count))
        return links + links.T


@lru_cache(maxsize=4)
def faces_of(mesh: Mesh) -> Faces:
    edges, owners = mesh.edges, mesh.edge_cells
    # Cells that each list their own copy of a corner still touch there.
    _, place = np.unique(mesh.points[:, 0] + 1j * mesh.points[:, 1], return_inverse=True)
    keys = np.sort(place[edges], axis=1) @ [len(mesh.points), 1]
    order = np.argsort(keys, kind="stable")
    repeated = np.diff(keys[order]) == 0
    first, second = order[:-1][repeated], order[1:][repeated]
    (x, x_next), (y, y_next) = (mesh.points[edges, :2] - mesh.centres[owners, None, :2]).T
    areas = np.abs(np.bincount(owners, x * y_next - y * x_next)) / 2
    return Faces(
        mesh,
        np.column_stack([owners[first], owners[second]]),
        edges[first],
        np.delete(edges, second, axis=0),
        areas,
    )


@lru_cache(maxsize=4)
def _averaging(mesh: Mesh, location: Location) -> Any:
    from scipy.sparse import diags_array, eye_array

    graph = faces_of(mesh).graph(location)
    graph = graph + eye_array(graph.shape[0], dtype=np.float32)
    return (diags_array(1 / graph.sum(axis=1)) @ graph).tocsr()


def smooth(mesh: Mesh, values: Array, passes: int, location: Location = "cell") -> Array:
    """Average `values` (N, ...) with their neighbours; the blur is 0.6 sqrt(passes) cells."""
    averaging, columns = _averaging(mesh, location), list(values.reshape(len(values), -1).T)
    for _ in range(passes):
        columns = [averaging @ column for column in columns]
    return np.column_stack(columns).reshape(values.shape)


class Diffusion:
    """div(w grad f) on cells by two-point fluxes, with none through the edge of the mesh.

    On a uniform grid this is the five-point Laplacian. `cylindrical` takes the first coordinate as
    the major radius R, which adds (w / R) df/dR.
    """

    def __init__(self, mesh: Mesh, cylindrical: bool = False) -> None:
        from scipy.sparse import csr_array, diags_array

        faces = faces_of(mesh)
        ends, centres = mesh.points[faces.points], mesh.centres[faces.cells]
        length = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)
        spacing = np.linalg.norm(centres[:, 1] - centres[:, 0], axis=1)
        conductance = np.divide(length, spacing, out=np.zeros_like(length), where=spacing > 0)
        volumes = faces.areas
        if cylindrical:
            conductance = conductance * ends[..., 0].mean(axis=1)
            volumes = volumes * mesh.centres[:, 0]
        count = len(length)
        self._difference = csr_array(
            (np.tile([-1.0, 1.0], count), faces.cells.ravel(), 2 * np.arange(count + 1)),
            shape=(count, mesh.n_cells),
        )
        self._average = abs(self._difference) / 2
        inverse = np.divide(1, volumes, out=np.zeros_like(volumes), where=volumes > 0)
        self._divergence = -diags_array(inverse) @ self._difference.T @ diags_array(conductance)
        self._laplacian = (self._divergence @ self._difference).tocsr()

    def __call__(self, values: Array, weight: Array | None = None) -> Array:
        """For `values` and `weight` (N,) or (planes, N), in double precision."""
        if weight is None:
            return np.asarray(self._laplacian @ values.T).T
        flux = (self._average @ weight.T) * (self._difference @ values.T)
        return np.asarray(self._divergence @ flux).T

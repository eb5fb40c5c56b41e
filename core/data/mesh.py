"""The geometry that all runs of a dataset share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.search import Boxes
from modescope.core.errors import ModescopeError

if TYPE_CHECKING:
    import pyvista

Location = Literal["cell", "point"]
VTK_TRIANGLE, VTK_POLYGON, VTK_QUAD = 5, 7, 9
VTK_SOLIDS = {4: 10, 5: 14, 6: 13, 8: 12}
"""By corners: tetrahedron, pyramid, wedge and hexahedron."""


@dataclass(frozen=True, eq=False)
class Mesh:
    """N cells on P points, in a plane or a volume; toroidal data repeat a plane at angles `phi`.

    points: (P, 2 or 3). cells: (N, corners), or flat with `offsets` (N + 1,) and VTK `cell_types`
    (N,). volumes: (N,) quadrature weights. phi: (planes,) in radians. psi_n: (N,) normalised flux.
    boundaries: the cells beside each patch. grid_shape: logical shape of a structured grid,
    slowest axis first. period: angle of a toroidal wedge. units: of length, if known.
    """

    points: Array
    cells: Array
    volumes: Array
    offsets: Array | None = None
    cell_types: Array | None = None
    phi: Array | None = None
    psi_n: Array | None = None
    boundaries: Mapping[str, Array] = field(default_factory=dict)
    grid_shape: tuple[int, ...] | None = None
    period: float | None = None
    units: str = ""

    def __post_init__(self) -> None:
        if self.points.ndim != 2 or self.points.shape[1] not in (2, 3):
            raise ModescopeError(f"points has shape {self.points.shape}; it must be (P, 2 or 3).")
        if not np.isfinite(self.points).all():
            raise ModescopeError("points holds NaN or infinite coordinates.")
        if self.cells.ndim == 1 and self.offsets is None:
            raise ModescopeError("cells is flat, so offsets and cell_types are needed too.")
        if self.offsets is not None and len(self.offsets) == self.n_cells:
            # VTK's XML files list where cells end, without the leading zero.
            object.__setattr__(self, "offsets", np.concatenate([[0], self.offsets]))
        if self.volumes.ndim != 1:
            raise ModescopeError(f"volumes has shape {self.volumes.shape}; it must be (N,).")
        if len(self.starts) != self.n_cells + 1 or not self.n_cells:
            raise ModescopeError(
                f"there are {len(self.starts) - 1} cells but {self.volumes.size} volumes."
            )
        if self.cells.min() < 0 or self.cells.max() >= len(self.points):
            raise ModescopeError(
                f"cells must number the points from 0 to {len(self.points) - 1}, "
                f"not from {self.cells.min()} to {self.cells.max()}."
            )
        if not (np.isfinite(self.volumes) & (self.volumes > 0)).all():
            raise ModescopeError("every cell volume must be positive and finite.")
        if self.psi_n is not None and self.psi_n.shape != (self.n_cells,):
            raise ModescopeError(f"psi_n has shape {self.psi_n.shape}, not ({self.n_cells},).")

    def __getstate__(self) -> dict[str, Any]:
        # A cluster's workers get the arrays, without the VTK objects and tables made from them.
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @classmethod
    def rectilinear(cls, x_edges: Array, y_edges: Array, keep: Array | None = None) -> "Mesh":
        """Quads between the given edges, y varying fastest; `keep` (nx, ny) cuts out solids."""
        x, y = np.meshgrid(x_edges, y_edges, indexing="ij")
        number = np.arange(x.size).reshape(x.shape)
        ring = (number[:-1, :-1], number[1:, :-1], number[1:, 1:], number[:-1, 1:])
        areas = np.abs(np.outer(np.diff(x_edges), np.diff(y_edges)))
        chosen = np.ones(areas.shape, bool) if keep is None else keep
        return cls(
            np.column_stack([x.ravel(), y.ravel()]).astype(float),
            np.stack(ring, axis=-1)[chosen],
            areas[chosen].astype(float),
            grid_shape=areas.shape if keep is None else None,
        )

    @property
    def n_cells(self) -> int:
        return len(self.volumes)

    @property
    def dimension(self) -> int:
        return int(self.points.shape[1])

    @property
    def toroidal(self) -> bool:
        return self.phi is not None

    @property
    def axis_names(self) -> tuple[str, ...]:
        poloidal = self.dimension == 2 and (self.toroidal or self.psi_n is not None)
        return ("R", "Z") if poloidal else ("x", "y", "z")[: self.dimension]

    @property
    def connectivity(self) -> Array:
        """The corners of all cells, one cell after another."""
        return self.cells.ravel()

    @cached_property
    def starts(self) -> Array:
        """(N + 1,) where each cell begins in `connectivity`."""
        if self.offsets is not None:
            return self.offsets.astype(np.int64)
        return np.arange(len(self.cells) + 1) * int(self.cells.shape[1])

    @cached_property
    def types(self) -> Array:
        """(N,) VTK cell types."""
        if self.cell_types is not None:
            return self.cell_types
        corners = np.diff(self.starts)
        known = VTK_SOLIDS if self.dimension == 3 else {3: VTK_TRIANGLE, 4: VTK_QUAD}
        types = np.select([corners == count for count in known], [*known.values()], VTK_POLYGON)
        return types.astype(np.uint8)

    @cached_property
    def bounds(self) -> Array:
        """(2, dimension): the lowest and the highest coordinates."""
        return np.array([(axis.min(), axis.max()) for axis in self.points.T]).T

    @cached_property
    def centres(self) -> Array:
        """(N, dimension): the mean of each cell's corners."""
        return np.column_stack([self.to_cells(axis) for axis in self.points.T])

    def to_cells(self, point_values: Array) -> Array:
        """Average values on points (P,) over the corners of each cell (N,)."""
        means: Array = self._over_corners(np.add, point_values) / np.diff(self.starts)
        return means

    def to_points(self, cell_values: Array) -> Array:
        """Average values on cells (N,) around each point (P,); NaN at points of no cell."""
        with np.errstate(invalid="ignore"):
            means: Array = self._share_out(cell_values * self.volumes) / self._point_volumes
        return means

    def sites(self, location: Location = "cell") -> Array:
        """(N or P, dimension): where the values of a field lie."""
        return self.centres if location == "cell" else self.points

    def weights(self, location: Location = "cell") -> Array:
        """(N or P,) quadrature weights, scaled to mean 1 so that a uniform mesh gives ones."""
        volumes = self.volumes if location == "cell" else self._point_volumes
        # A point of no cell keeps a token weight: weighted modes are divided by its root.
        scaled: Array = np.maximum(volumes / volumes.mean(), 1e-12)
        return scaled

    def nearest(self, position: Sequence[float], location: Location = "cell") -> int:
        """The number of the cell (or point) nearest to `position`."""
        boxes = self._centre_boxes if location == "cell" else self._point_boxes
        return boxes.nearest(np.asarray(position, float))

    def contains(self, position: Sequence[float]) -> bool:
        """Whether `position` lies in a cell or on its edge, rather than in a wall or outside."""
        point = np.asarray(position, float)
        if self.dimension == 3:
            return bool(self._locator.FindCell(point) >= 0)
        slack = 1e-7 * np.ptp(self.bounds, axis=0).max()
        for cell in self._cell_boxes.within(point, slack):
            x, y = (self.points[self.corners(int(cell))] - point).T
            x_next, y_next = np.roll(x, -1), np.roll(y, -1)
            # Seen from outside, the edges' angles cancel; on the edge or inside, they do not.
            winding = np.arctan2(x * y_next - y * x_next, x * x_next + y * y_next).sum()
            on_edge = np.hypot(x, y) + np.hypot(x_next, y_next) - np.hypot(x - x_next, y - y_next)
            if abs(winding) > 1 or on_edge.min() <= 1e-6 * slack:
                return True
        return False

    def nearest_inside(self, position: Sequence[float]) -> tuple[float, ...]:
        """`position` itself, or for one in a wall or outside, the nearest cell centre."""
        inside = position if self.contains(position) else self.centres[self.nearest(position)]
        return tuple(map(float, inside))

    def corners(self, cell: int) -> Array:
        """The point numbers of one cell."""
        return self.connectivity[self.starts[cell] : self.starts[cell + 1]]

    @cached_property
    def edges(self) -> Array:
        """(E, 2) point numbers: the sides of each cell of a plane mesh in turn, in their order."""
        ends = np.empty((2, self.connectivity.size), np.int32)
        ends[0], ends[1, :-1] = self.connectivity, self.connectivity[1:]
        ends[1, self.starts[1:] - 1] = self.connectivity[self.starts[:-1]]
        return ends.T

    @cached_property
    def edge_cells(self) -> Array:
        """(E,) the cell that each of `edges` belongs to."""
        return np.repeat(np.arange(self.n_cells), np.diff(self.starts))

    @cached_property
    def outline(self) -> tuple[Array, Array]:
        """The edges that no two cells share: their points (B, 2) and their cells (B,)."""
        tail, head = self.edges.T
        keys = np.minimum(tail, head) * np.int64(len(self.points)) + np.maximum(tail, head)
        order = np.argsort(keys, kind="stable")  # Nearly sorted already, which this sort exploits.
        keys = keys[order]
        differs = np.concatenate([[True], keys[1:] != keys[:-1], [True]])
        single = order[differs[1:] & differs[:-1]]
        return self.edges[single], self.edge_cells[single]

    @cached_property
    def grid(self) -> "pyvista.UnstructuredGrid":
        """The mesh in PyVista, a plane one at z = 0. Shared: copy it before adding arrays."""
        import pyvista

        points = np.pad(self.points.astype(float), ((0, 0), (0, 3 - self.dimension)))
        cells = np.insert(
            self.connectivity.astype(np.int64), self.starts[:-1], np.diff(self.starts)
        )
        return pyvista.UnstructuredGrid(cells, self.types.astype(np.uint8), points)

    @cached_property
    def _locator(self) -> Any:
        from vtkmodules.vtkCommonDataModel import vtkStaticCellLocator

        locator = vtkStaticCellLocator()
        locator.SetDataSet(self.grid)
        locator.BuildLocator()
        return locator

    @cached_property
    def _cell_boxes(self) -> Boxes:
        return Boxes(*(self._over_corners(end, self.points) for end in (np.minimum, np.maximum)))

    @cached_property
    def _centre_boxes(self) -> Boxes:
        return Boxes(self.centres, self.centres)

    @cached_property
    def _point_boxes(self) -> Boxes:
        return Boxes(self.points, self.points)

    @cached_property
    def _point_volumes(self) -> Array:
        return self._share_out(self.volumes)

    def _over_corners(self, operation: np.ufunc, point_values: Array) -> Array:
        if self.cells.ndim == 2:  # Whole columns at a time are several times faster.
            columns = (point_values.take(corner, 0) for corner in self.cells.T)
            return np.asarray(reduce(operation, columns))
        return np.asarray(operation.reduceat(point_values[self.connectivity], self.starts[:-1]))

    def _share_out(self, cell_values: Array) -> Array:
        corners = np.diff(self.starts)
        shares = np.repeat(cell_values / corners, corners)
        return np.bincount(self.connectivity, shares, minlength=len(self.points))

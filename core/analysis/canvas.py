"""The plane on which a dataset is drawn: its own mesh, or a slice through a volume."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modescope.core.analysis.contours import level_lines
from modescope.core.analysis.raster import Raster, rasterise_whole
from modescope.core.arrays import Array
from modescope.core.data.mesh import Location, Mesh
from modescope.core.errors import ModescopeError


@dataclass(frozen=True, eq=False)
class Canvas:
    """`plane` is a plane mesh; for a slice, `cells` gives the cell of `mesh` under each of its own.

    `walls` and `separatrix` are line segments (S, 2, 2). A slice lies at `level` on `axis`.
    """

    mesh: Mesh
    plane: Mesh
    raster: Raster
    walls: Array
    separatrix: Array
    cells: Array | None = None
    axis: int = 2
    level: float = 0.0

    @classmethod
    def of(cls, mesh: Mesh, axis: int = 2, position: float = 0.5) -> "Canvas":
        """A volume is cut across `axis`, at `position` from 0 to 1 between its faces."""
        plane, cells, level = mesh, None, 0.0
        if mesh.dimension == 3:
            low, high = mesh.bounds[:, axis]
            # Nudged off round numbers, where the cut would run along faces and count cells twice.
            level = float(low + (high - low) * (0.00013 + 0.9997 * position))
            plane, cells = _slice(mesh, axis, level)
        separatrix = np.empty((0, 2, 2))
        if mesh.psi_n is not None and cells is None:
            separatrix = level_lines(mesh, mesh.psi_n, 1.0)[0]
        walls = plane.points[plane.outline[0]]
        return cls(mesh, plane, rasterise_whole(plane), walls, separatrix, cells, axis, level)

    @property
    def axis_names(self) -> tuple[str, ...]:
        return tuple(name for i, name in enumerate(self.mesh.axis_names) if i != self.axis)

    def on_plane(self, values: Array, location: Location = "cell") -> Array:
        """Values on the sites of the mesh as values on the cells of the plane."""
        if location == "point":
            values = self.mesh.to_cells(values)
        return values if self.cells is None else values[self.cells]

    def to_space(
        self, x: float, y: float, like: Sequence[float] | Array | None = None
    ) -> tuple[float, ...]:
        """A position on the plane in the coordinates of the mesh, or as deep as `like` is."""
        position = [float(x), float(y)]
        if self.cells is not None:
            position.insert(self.axis, self.level if like is None else float(like[self.axis]))
        return tuple(position)

    def passes_through(self, position: Sequence[float]) -> bool:
        """Whether the plane comes within a fiftieth of the mesh's depth of `position`."""
        if self.cells is None:
            return True
        return bool(
            abs(position[self.axis] - self.level) <= np.ptp(self.mesh.bounds[:, self.axis]) / 50
        )

    def from_space(self, position: Sequence[float]) -> tuple[float, float]:
        x, y = (value for i, value in enumerate(position) if i != self.axis)
        return x, y


def _slice(mesh: Mesh, axis: int, level: float) -> tuple[Mesh, Array]:
    grid = mesh.grid.copy(deep=False)
    grid.cell_data["cell"] = np.arange(mesh.n_cells)
    normal = np.eye(3)[axis]
    cut = grid.slice(normal=normal, origin=normal * level)
    if not cut.n_cells:
        raise ModescopeError(
            f"No cell lies at {mesh.axis_names[axis]} = {level:g}. Move the slice."
        )
    cut = cut.triangulate()
    cells = np.asarray(cut.cell_data["cell"])
    points = np.delete(np.asarray(cut.points, float), axis, axis=1)
    return Mesh(points, np.asarray(cut.regular_faces), mesh.volumes[cells]), cells


def scalar_part(values: Array, components: int, component: int | None) -> Array:
    """A scalar as it is; of a vector (..., components), one component, or for None the length."""
    if not components:
        return values
    if component is not None:
        return values[..., component]
    with np.errstate(over="ignore"):
        length = np.sqrt(sum(values[..., i] ** 2 for i in range(components)))
    # The square of a particle flux in SI units overflows single precision; hypot is safe but slow.
    return np.asarray(np.hypot.reduce(values, -1, initial=0) if np.isinf(length).any() else length)

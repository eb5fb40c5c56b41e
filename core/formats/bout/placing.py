"""A state's fields on the grid of a BOUT++ template."""

from functools import cached_property

import numpy as np

from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError
from modescope.core.formats.bout.grid import find_grid, next_along_y, read_grid
from modescope.core.formats.bout.ranks import Ranks
from modescope.core.formats.regrid import (
    Transfer,
    resample_cells,
    resample_periodic,
    toroidal_period,
)
from modescope.core.formats.state import Request, State


class Placing:
    """By R and Z where both have them, and otherwise region by region along the indices."""

    def __init__(self, state: State, ranks: Ranks, request: Request) -> None:
        self.state, self.ranks, self.request = state, ranks, request
        self.following = next_along_y(*ranks.shape[:2], ranks.numbers)
        # The y indices at which the template's rows of cells come apart.
        in_order = self.following[:, :-1] == np.arange(1, ranks.shape[1])
        self._cuts = 1 + np.flatnonzero(~in_order.all(axis=0))

    def __call__(self, name: str) -> Array:
        """(nx, ny, nz)."""
        mesh, values, (nx, ny, nz) = self.state.mesh, self.state.values[name], self.ranks.shape
        columns = values.T if mesh.toroidal else values[:, None]
        if self._by_position is not None:
            block = self._by_position(columns).reshape(nx, ny, -1)
        elif (
            mesh.grid_shape is None or len(mesh.grid_shape) != 2 or (ny == 1 < nz and mesh.toroidal)
        ):
            raise ModescopeError(
                f"{self.request.template}: the state's mesh cannot be laid over its {nx} x {ny} x "
                f"{nz} grid. Give a template of the same geometry, or its grid file with --grid."
            )
        else:
            block = columns.reshape(
                mesh.grid_shape[0], 1 if ny == 1 < nz else mesh.grid_shape[1], -1
            )
            block = self._along_y(self._along_x(block, self.state.transform(name).guards))
        wedges = self.ranks.period / toroidal_period(mesh)
        if mesh.period and round(wedges) > 1 and np.isclose(wedges, round(wedges)):
            block = np.tile(block, round(wedges))
        if values.size != nx * ny * nz:
            self.request.note(f"Interpolated to the template's grid of {nx} x {ny} x {nz} cells.")
        return resample_periodic(block, nz, axis=2)

    def _along_x(self, block: Array, own_guards: int) -> Array:
        nx, guards = self.ranks.shape[0], self.ranks.guards[0]
        if len(block) == nx and own_guards in (0, guards):
            return block
        interior = resample_cells(block[own_guards : len(block) - own_guards], nx - 2 * guards, 0)
        return np.pad(interior, ((guards, guards), (0, 0), (0, 0)), "edge")

    def _along_y(self, block: Array) -> Array:
        """Region by region, so that nothing is mixed across a branch cut."""
        ny, own = self.ranks.shape[1], block.shape[1]
        if own == ny:
            return block
        cuts = self._cuts
        own_cuts = self._state_cuts if len(self._state_cuts) else cuts * own / ny
        if len(own_cuts) != len(cuts) or (own_cuts % 1).any():
            raise ModescopeError(
                f"{self.request.template}: its branch cuts at y = {cuts.tolist()} have no match "
                f"among the state's {own} cells in y. Give a template of the same topology."
            )
        regions = zip(
            np.split(block, own_cuts.astype(int), 1), np.diff([0, *cuts, ny]), strict=True
        )
        return np.concatenate([resample_cells(part, size, 1) for part, size in regions], axis=1)

    @cached_property
    def _state_cuts(self) -> Array:
        """The y indices at which the state's innermost row of cells comes apart."""
        mesh = self.state.mesh
        row = mesh.cells[: mesh.grid_shape[1] if mesh.grid_shape else 0]
        shared = (row[1:, :, None] == row[:-1, None, :]).sum(axis=(1, 2))
        return 1 + np.flatnonzero(shared < 2)

    @cached_property
    def _by_position(self) -> Transfer | None:
        """For a state that is not on a BOUT++ grid, and a template that has a place in R and Z."""
        mesh = self.state.mesh
        if any(self.state.transform(name).guards for name in self.state.values):
            return None
        path = self.request.grid or find_grid(self.request.template)
        if mesh.grid_shape == self.ranks.shape[:2] and not self.request.grid:
            return None
        if not (grid := path and read_grid(path, self.ranks)):
            if len(self._cuts) and not len(self._state_cuts):
                raise ModescopeError(
                    f"{self.request.template} has an X-point, so its cells must be placed in R and "
                    "Z to take this state. Give its grid file with --grid."
                )
            return None
        transfer = Transfer(mesh, grid[1].reshape(-1, 2)) if mesh.dimension == 2 else None
        if transfer is None or transfer.outside:
            raise ModescopeError(
                f"{path} spans {grid[0].bounds.T.round(3).tolist()}, which the state's mesh "
                f"({mesh.bounds.T.round(3).tolist()}) does not cover. Check their units."
            )
        return transfer

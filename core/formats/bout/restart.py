"""BOUT++ and Hermes-3 restart files, made by overwriting the variables in a copy of the user's.

No run of either code has confirmed the result; boutdata reads it back exactly.
"""

import re
import shutil
from functools import cached_property

import numpy as np

from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError
from modescope.core.formats.bout.files import (
    Ranks,
    open_netcdf,
    option_numbers,
    read_options,
    stored_records,
)
from modescope.core.formats.bout.grid import find_grid, next_along_y, read_grid
from modescope.core.formats.regrid import (
    Transfer,
    resample_cells,
    resample_periodic,
    toroidal_period,
)
from modescope.core.formats.state import Request, State, require_positive
from modescope.core.progress import Progress

ELEMENTARY_CHARGE, PROTON_MASS = 1.602176634e-19, 1.672621898e-27
_METRIC = re.compile(r"d[xyz]|g_?\d\d|G[123].*|J|Bxy|zShift")
_POSITIVE = re.compile(r"[NPE](?!V)[a-z][a-z0-9+-]*")
Made = tuple[Array, str]
"""Values (nx, ny, nz) in the template's normalisation, and the formula that they came from."""


def write_restart(state: State, request: Request) -> None:
    ranks = Ranks.of(request.template, "restart")
    with open_netcdf(ranks.paths[0]) as file:
        variables = [
            name
            for name, variable in file.variables.items()
            if variable.dimensions == ("x", "y", "z") and not _METRIC.fullmatch(name)
        ]
    request.check_variables(state, variables)
    maker = _Variables(state, ranks, request)
    made = {}
    for order, variable in enumerate(variables):
        request.progress(Progress(0.5 * order / len(variables), f"Making {variable}"))
        if (result := maker.make(variable)) is not None:
            made[variable] = result
    pair = {"Vort", "phi"}
    if pair <= set(variables) and len(pair & set(made)) == 1 and not pair & set(request.variables):
        made = {variable: result for variable, result in made.items() if variable not in pair}
        request.notes.append("Vort and phi must agree, and the state has only one: both are kept.")
    request.report(state, {variable: result[1] for variable, result in made.items()}, variables)
    request.draft.mkdir()
    for extra in (request.template / "BOUT.inp", request.grid or find_grid(request.template)):
        if extra and extra.is_file() and extra.parent == request.template:
            shutil.copyfile(extra, request.draft / extra.name)
    for rank, path in enumerate(ranks.paths):
        request.progress(Progress(0.5 + 0.5 * rank / len(ranks.paths), f"Writing {path.name}"))
        with open_netcdf(path) as file:
            ranks.check_member(file, path)
            stored_records(file, path)
        x, y = _with_guards(ranks, rank, maker.following)
        with open_netcdf(shutil.copyfile(path, request.draft / path.name), "r+") as file:
            for variable, (values, _) in made.items():
                stored = file.variables[variable]
                stored[...] = values[x, y][..., np.arange(stored.shape[2]) % ranks.nz]
    request.notes.append(
        f"Start the solver on {len(ranks.paths)} rank(s) with the word restart. The time and the "
        "parameters are the template's."
    )


def _with_guards(ranks: Ranks, rank: int, following: Array) -> tuple[Array, Array]:
    """Global indices of a rank's block. At a target or a cut, guards repeat the nearest cell."""
    (x0, y0), (guard_x, guard_y) = ranks.origin(rank), ranks.guards
    x = x0 + np.arange(ranks.block[0] + 2 * guard_x)
    columns = [np.full(len(x), y0 + step) for step in range(ranks.block[1])]
    for _ in range(guard_y):
        low, high = columns[0], columns[-1]
        below = low - ((low > 0) & (following[x, low - 1] == low))
        columns = [below, *columns, high + (following[x, high] == high + 1)]
    return x[:, None], np.column_stack(columns)


class _Variables:
    """The template's evolved variables, from whichever fields the state has."""

    def __init__(self, state: State, ranks: Ranks, request: Request) -> None:
        self.state, self.ranks, self.request = state, ranks, request
        self.following = next_along_y(*ranks.shape[:2], ranks.numbers)
        self._fields: dict[str, Made] = {}

    def make(self, variable: str) -> Made | None:
        if (named := self.request.variables.get(variable)) == "keep":
            return None
        if named and ":" not in named and not re.match("ln|log", variable):
            return self._checked(variable, self._field(named))
        if named:
            made: Made | None = self._field(named.rpartition(":")[2])
            return made if named.startswith("linear:") else self._logarithm(made)
        if logged := re.fullmatch(r"(?:ln|log)(.+)", variable):
            own = variable in self.state.values
            return self._field(variable) if own else self._logarithm(self._quantity(logged[1]))
        return self._checked(variable, self._quantity(variable))

    def _checked(self, variable: str, made: Made | None) -> Made | None:
        if made and "Nnorm" in self.ranks.numbers and _POSITIVE.fullmatch(variable):
            require_positive(made[1], made[0])
        return made

    def _logarithm(self, made: Made | None) -> Made | None:
        return made and (np.log(require_positive(made[1], made[0])), f"ln({made[1]})")

    def _quantity(self, name: str) -> Made | None:
        """The field of that name; else N, P = N T, NV = AA N V or E = 3 P / 2 + AA N V^2 / 2."""
        if own := self._find(name):
            return own
        if not (parts := re.fullmatch(r"(NV|[NPE])([a-z][a-z0-9+-]*)|(p)([ei])", name)):
            return None
        kind, species = parts[1] or "P", parts[2] or parts[4]
        # A state with one density and one ion fluid describes electrons and a hydrogenic ion.
        fluid = "e" if species == "e" else "i" if species in ("i", "h+", "d+", "t+") else species
        shared = ("n", "Ne", "Ni", "Nd+", "Nh+") if fluid in ("e", "i") else ()
        density = self._find(f"N{species}", *shared)
        if kind == "N" or density is None:
            return density
        if kind == "P":
            heat = self._find(f"T{species}", f"T{fluid}")
            if heat:
                require_positive(heat[1], heat[0])
            return heat and (density[0] * heat[0], f"{density[1]} {heat[1]}")
        if kind == "NV":
            flow = self._find(f"V{species}", f"v_par_{fluid}", f"vpar{fluid}")
            return flow and (
                self._mass(species) * density[0] * flow[0],
                f"AA {density[1]} {flow[1]}",
            )
        pressure, momentum = self._quantity(f"P{species}"), self._quantity(f"NV{species}")
        if not (pressure and momentum):
            return None
        kinetic = momentum[0] ** 2 / (2 * self._mass(species) * density[0])
        return 1.5 * pressure[0] + kinetic, f"{pressure[1]} and {momentum[1]}"

    def _mass(self, species: str) -> float:
        inputs = option_numbers(read_options(self.request.template))
        if mass := inputs.get(f"{species}:AA"):
            return mass
        if species == "e":
            self.request.notes.append("BOUT.inp gives no AA for e, so 1/1836 is used.")
            return 1 / 1836
        raise ModescopeError(
            f"{self.request.template}: NV{species} needs the mass AA from the section [{species}] "
            "of BOUT.inp. Put that file beside the restart files."
        )

    def _find(self, *names: str) -> Made | None:
        name = self.state.find(*names)
        return None if name is None else self._field(name)

    def _field(self, name: str) -> Made:
        if self.state.info[name].components:
            raise ModescopeError(f"The field {name} is a vector; BOUT++ variables are scalars.")
        if name not in self._fields:
            self._fields[name] = self._on_grid(name) / self._unit(name), name
        return self._fields[name]

    def _unit(self, name: str) -> float:
        """One normalised unit of the template in the field's units."""
        imported = self.state.transform(name).factor
        density, heat, speed = (self.ranks.numbers.get(k, 0.0) for k in ("Nnorm", "Tnorm", "Cs0"))
        unit = {
            "m^-3": density,
            "eV": heat,
            "V": heat,
            "Pa": ELEMENTARY_CHARGE * heat * density,
            "m/s": speed,
            "kg/m^2/s": PROTON_MASS * density * speed,
            "Cm^-3": ELEMENTARY_CHARGE * density,
        }.get(self.state.info[name].units.replace(" ", ""))
        if unit and abs(unit / imported - 1) > 1e-3:  # beyond the rounding of physical constants
            return unit
        note = "Fields without SI units are taken to be in the template's normalisation."
        if density and not unit and imported == 1 and note not in self.request.notes:
            self.request.notes.append(note)
        return imported

    def _on_grid(self, name: str) -> Array:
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
        note = f"Interpolated to the template's grid of {nx} x {ny} x {nz} cells."
        if values.size != nx * ny * nz and note not in self.request.notes:
            self.request.notes.append(note)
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
        cuts = 1 + np.flatnonzero((self.following[:, :-1] != np.arange(1, ny)).any(axis=0))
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
            has_legs = (self.following[:, :-1] != np.arange(1, self.ranks.shape[1])).any()
            if has_legs and not len(self._state_cuts):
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

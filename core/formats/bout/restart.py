"""BOUT++ and Hermes-3 restart files, made by overwriting the variables in a copy of the user's.

No run of either code has confirmed the result; boutdata reads it back exactly.
"""

import re
import shutil

import numpy as np

from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError
from modescope.core.formats.bout.grid import find_grid
from modescope.core.formats.bout.netcdf import open_netcdf
from modescope.core.formats.bout.options import option_numbers, read_options
from modescope.core.formats.bout.placing import Placing
from modescope.core.formats.bout.ranks import Ranks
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
        with ranks.open(rank, check=True):  # refuses a truncated file too
            x, y = _with_guards(ranks, rank, maker.placing.following)
        with open_netcdf(shutil.copyfile(path, request.draft / path.name), "r+") as file:
            for variable, (values, _) in made.items():
                stored = file.variables[variable]
                stored[...] = values[x, y][..., np.arange(stored.shape[2]) % ranks.nz]
    request.notes.append(
        f"Start the solver on {len(ranks.paths)} rank(s) with the word restart. The time is the "
        "template's."
    )
    request.compare(state, maker.inputs)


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
        self.placing = Placing(state, ranks, request)
        self.inputs = option_numbers(read_options(request.template))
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
        if mass := self.inputs.get(f"{species}:AA"):
            return mass
        if species == "e":
            self.request.note("BOUT.inp gives no AA for e, so 1/1836 is used.")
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
            self._fields[name] = self.placing(name) / self._unit(name), name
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
        if density and not unit and imported == 1:
            self.request.note(
                "Fields without SI units are taken to be in the template's normalisation."
            )
        return imported

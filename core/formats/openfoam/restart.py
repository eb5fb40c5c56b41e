"""A copy of the user's case that starts from a given state."""

import re
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError
from modescope.core.formats.openfoam.case import (
    KINEMATIC,
    PASCAL,
    TIME_NAME,
    Case,
    describe,
    field_names,
    is_case,
)
from modescope.core.formats.openfoam.editing import fill_field, start_at
from modescope.core.formats.openfoam.reader import DERIVED
from modescope.core.formats.regrid import Transfer
from modescope.core.formats.state import Request, State, require_positive
from modescope.core.progress import Progress

_RESULTS = re.compile(r"processors?\d.*|postProcessing|VTK|dynamicCode|log(\..*)?|.*\.log")
_STALE = re.compile(r"(.*_0|phi|phi\..*|alphaPhi.*|rhoPhi|meshPhi|Uf|uniform)(\.gz)?")


def write_restart(state: State, request: Request) -> None:
    """Write the template's set-up and one time folder, which holds `state`."""
    if not is_case(request.template):
        raise ModescopeError(
            f"{request.template} is not an OpenFOAM case. Give the folder of one, which holds "
            "system and constant."
        )
    case = Case(request.template)
    if (start := case.start_folder) is None:
        raise ModescopeError(
            f"{case.path} has no time folder to take the boundary conditions from. Add its 0."
        )
    described = {n: d for n in sorted(field_names(start)) if (d := describe(start / n))}
    request.check_variables(state, list(described))
    origins = _match(state, request, list(described))
    request.progress(Progress(0.1, "Mapping to the template's mesh"))
    moved = _on_template_mesh(state, case, request, set(origins.values()))
    values = {}
    for variable, name in origins.items():
        converted = _as_solver_has_it(
            state, name, moved, variable, described[variable], case, request
        )
        if converted is not None:
            values[variable] = converted
    written = {variable: origins[variable] for variable in values}
    request.report(state, written, [name for name in described if name not in DERIVED])

    def results(folder: str, names: list[str]) -> list[str]:
        top = Path(folder) == case.path
        return [n for n in names if top and (TIME_NAME.fullmatch(n) or _RESULTS.fullmatch(n))]

    time = f"{state.time:.6g}"  # OpenFOAM's own precision, which also hides single-precision noise
    if abs(float(time) - state.time) > 1e-7 * abs(state.time):
        time = f"{state.time:.12g}"
    _copy(case.path, request.draft, results)
    _copy(start, request.draft / time, lambda _, names: list(filter(_STALE.fullmatch, names)))
    for order, (variable, field) in enumerate(values.items()):
        request.progress(Progress(0.4 + 0.6 * order / len(values), f"Writing {variable}"))
        fill_field(request.draft / time / variable, field, case)
    former_start = float(start.name) if TIME_NAME.fullmatch(start.name) else 0.0
    request.notes.extend(start_at(request.draft, time, former_start))
    request.compare(state, case.inputs)
    if case.ranks:
        request.notes.append("The copy is not decomposed: run decomposePar before a parallel run.")


def _copy(source: Path, target: Path, ignore: Callable[[str, list[str]], list[str]]) -> None:
    """Links are followed, so that no write can reach the template, and copies are writable."""
    shutil.copytree(source, target, ignore=ignore, ignore_dangling_symlinks=True)
    for path in (target, *target.rglob("*")):
        path.chmod(path.stat().st_mode | 0o200)


def _match(state: State, request: Request, variables: list[str]) -> dict[str, str]:
    """Template variable -> the field that it is made from."""
    origins = {}
    for variable in variables:
        own = [n for n, info in state.info.items() if (info.source_name or n) == variable]
        if variable == "p_rgh" and not own and "p" in state.values:
            own = ["p"]
        if (name := request.variables.get(variable, own[0] if own else "keep")) != "keep":
            origins[variable] = name
    return origins


def _on_template_mesh(
    state: State, case: Case, request: Request, names: set[str]
) -> dict[str, Array]:
    old, new = state.mesh, case.poly.mesh
    size = np.ptp(old.bounds, axis=0)
    if (
        old.toroidal
        or old.dimension != new.dimension
        or (np.abs(old.bounds - new.bounds) > 0.02 * size).any()
    ):
        raise ModescopeError(
            f"{case.path} spans {new.bounds.T.round(6).tolist()}, but the state "
            f"{old.bounds.T.round(6).tolist()}{' around a torus' * old.toroidal}. "
            "Give a template of the same geometry, in the same units."
        )
    moved = {}
    for location in {state.info[name].location for name in names}:
        here = [name for name in names if state.info[name].location == location]
        sites = old.sites(location)
        if (
            sites.shape == new.centres.shape
            and np.abs(sites - new.centres).max() < 1e-9 * size.max()
        ):
            moved.update({name: state.values[name] for name in here})
            continue
        transfer = Transfer(old, new.centres, location)
        if transfer.outside:
            raise ModescopeError(
                f"{case.path}: {transfer.outside} of its cells lie where the state has none, such "
                "as inside a wall. Give a template of the same geometry."
            )
        if not transfer.exact:
            request.note(f"Interpolated from {len(sites)} {location}s to {new.n_cells} cells.")
        moved.update({name: transfer(state.values[name]) for name in here})
    return moved


def _as_solver_has_it(
    state: State,
    name: str,
    moved: dict[str, Array],
    variable: str,
    described: tuple[int, str],
    case: Case,
    request: Request,
) -> Array | None:
    """Undo the import: units, the hydrostatic part and the third component. None to keep as is."""
    (width, units), info, transform = described, state.info[name], state.transform(name)
    values = moved[name]
    density = transform.factor if transform.factor != 1 else request.density or case.density
    if info.units == PASCAL and units == KINEMATIC:
        if density is None:
            request.notes.append(
                f"{name} is in Pa and {variable} in {KINEMATIC}, and neither the data nor the case "
                "states the density. The solver recomputes the pressure in its first step; to "
                "write it too, give --density."
            )
            return None
        values = values / density
    elif (
        info.units
        and units
        and _plain(info.units) != _plain(units)
        and variable not in request.variables
    ):
        raise ModescopeError(
            f"{case.path}: {variable} is in {units}, but the field {name} in {info.units}. Convert "
            f"the data, or if the units agree, say so with --variable {variable}={name}."
        )
    if variable == "p_rgh" and (info.source_name or name) == "p" and not transform.hydrostatic:
        values = _without_hydrostatic(
            values, units, moved.get("T"), bool(info.source_name), case, request, density
        )
    elif variable == "p" and transform.hydrostatic:
        values = values + case.hydrostatic(units, request.density)
    if width == 3 and values.shape[1:] == (2,) and len(case.poly.axes) == 2:
        values = np.insert(values, 3 - sum(case.poly.axes), 0.0, axis=1)
    if (values.shape[1] if values.ndim > 1 else 1) != width:
        raise ModescopeError(
            f"{case.path}: {variable} has {width} component(s), unlike the field {name}. "
            f"Leave it as it is with --variable {variable}=keep."
        )
    return require_positive(name, values) if units == "K" else values


def _plain(units: str) -> str:
    return re.sub(r"[\s^*]", "", units.replace("²", "2").replace(" s^-1", "/s"))


def _without_hydrostatic(
    pressure: Array,
    units: str,
    temperature: Array | None,
    imported: bool,
    case: Case,
    request: Request,
    density: float | None,
) -> Array:
    """p_rgh from a field called p, which may or may not hold rho gh."""
    if "g/value.x" not in case.inputs or not np.ptp(case.geopotential):
        return pressure
    head = case.hydrostatic(units, density)
    if not imported:
        # Nothing records which pressure this is, but its slope along gravity does.
        others = case.poly.mesh.centres - case.poly.mesh.centres.mean(axis=0)
        rise = head - head.mean()
        others -= np.outer(rise, rise @ others / (rise @ rise))
        slope = np.linalg.lstsq(np.c_[rise, others], pressure - pressure.mean(), rcond=1e-8)[0][0]
        if abs(slope - 1) > 0.5:
            request.notes.append("p has no hydrostatic slope, so it is written as p_rgh.")
            return pressure
    beta, reference = case.constant("beta"), case.constant("TRef")
    if beta and reference is not None and temperature is not None:
        head = head * (1 - beta * (temperature - reference))
    request.notes.append("p_rgh is p less its hydrostatic part.")
    return np.asarray(pressure - head)

"""A copy of the user's case that starts from a given state."""

import re
import shutil
from collections.abc import Callable
from contextlib import suppress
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
    time_names,
)
from modescope.core.formats.openfoam.polymesh import Patch
from modescope.core.formats.openfoam.reader import DERIVED
from modescope.core.formats.openfoam.syntax import Entry, FoamFile, format_list
from modescope.core.formats.regrid import Transfer
from modescope.core.formats.state import Request, State, require_positive
from modescope.core.progress import Progress

_RESULTS = re.compile(r"processors?\d.*|postProcessing|VTK|dynamicCode|log(\..*)?|.*\.log")
_STALE = re.compile(r"(.*_0|phi|phi\..*|alphaPhi.*|rhoPhi|meshPhi|Uf|uniform)(\.gz)?")
# These conditions start from their stored `value` but follow the cells beside them. Left at the
# initial value, an outlet would be shut during the first step.
_FOLLOWING = re.compile(
    "calculated|inletOutlet|outletInlet|(kqR|epsilon|omega)WallFunction|"
    "advective|waveTransmissive|fixedFluxPressure|"
    "pressure(Directed|Normal)?Inlet(Outlet)?(ParSlip)?Velocity"
)
Edit = tuple[int, int, bytes]


def write_restart(state: State, request: Request) -> None:
    """Write the template's set-up and one time folder, which holds `state`."""
    case = Case(request.template)
    start = _start_folder(case)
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
        _fill(request.draft / time / variable, field, case)
    _start_at(request, time, float(start.name) if TIME_NAME.fullmatch(start.name) else 0.0)
    if case.ranks:
        request.notes.append("The copy is not decomposed: run decomposePar before a parallel run.")


def _copy(source: Path, target: Path, ignore: Callable[[str, list[str]], list[str]]) -> None:
    """Links are followed, so that no write can reach the template, and copies are writable."""
    shutil.copytree(source, target, ignore=ignore, ignore_dangling_symlinks=True)
    for path in (target, *target.rglob("*")):
        path.chmod(path.stat().st_mode | 0o200)


def _start_folder(case: Case) -> Path:
    """The earliest time has the boundary conditions as the user wrote them."""
    for name in (*time_names(case.path), "0.orig"):
        if field_names(case.path / name):
            return case.path / name
    raise ModescopeError(
        f"{case.path} has no time folder to take the boundary conditions from. Add its 0 folder."
    )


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
            request.notes.append(
                f"Interpolated from {len(sites)} {location}s to {new.n_cells} cells."
            )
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


def _fill(path: Path, values: Array, case: Case) -> None:
    """Replace the values in a field file. Its boundary conditions stay what they were."""
    file = FoamFile(path)
    entries = file.root.children
    if "internalField" not in entries or "boundaryField" not in entries:
        raise ModescopeError(
            f"{case.path}: {path.name} lacks internalField or boundaryField. "
            "Expand it with foamDictionary -expand."
        )
    inner, patches = entries["internalField"], entries["boundaryField"]
    edits = [(inner.start, inner.stop, format_list(file, values))]
    for name, patch in case.poly.patches.items():
        key = _condition_key(patches, name, patch)
        if key is None or not _FOLLOWING.fullmatch(patches.children[key].text("type")):
            continue
        condition = patches.children[key]
        beside = format_list(file, values[patch.cells])
        value = condition.children.get("value")
        edit = (
            (value.start, value.stop, beside)
            if value
            else (condition.stop, condition.stop, b"value" + beside + b";\n")
        )
        if key == name and not any("$value" in e.words for e in condition.children.values()):
            edits.append(edit)
        elif key != name:  # a pattern or group covers other patches too
            body = _edited(file.data, [edit], condition.start, condition.stop)
            edits.append((patches.stop, patches.stop, b"%b\n{%b}\n" % (name.encode(), body)))
    # `$internalField` in a boundary condition meant the old value, not the new list.
    former = file.data[inner.start : inner.stop].strip()
    text = re.sub(
        rb"\$[:/]?internalField\b|\$\{[:/]?internalField\}",
        lambda _: former,
        _edited(file.data, edits),
    )
    _replace(file, text)


def _condition_key(conditions: Entry, name: str, patch: Patch) -> str | None:
    """As OpenFOAM looks: the patch's name, then its groups, then the last pattern that matches."""
    for key in (name, *patch.groups):
        if key in conditions.children:
            return key
    for key in reversed(conditions.children):
        with suppress(re.error):
            if key.startswith('"') and re.fullmatch(key.strip('"'), name):
                return key
    return None


def _start_at(request: Request, time: str, former_start: float) -> None:
    file = FoamFile(request.draft / "system" / "controlDict")
    entries = file.root.children
    settings = {"startFrom": "latestTime", "startTime": time}
    end = file.constants(entries["endTime"]) if "endTime" in entries else []
    if end and end[0] <= float(time):
        settings["endTime"] = f"{float(time) + max(end[0] - former_start, 0):.12g}"
        request.notes.append(f"endTime is moved from {end[0]:g} to {settings['endTime']}.")
    precision = file.constants(entries["timePrecision"]) if "timePrecision" in entries else [6]
    if precision and float(f"{float(time):.{int(precision[0])}g}") != float(time):
        settings["timePrecision"] = "12"
    if file.root.text("timeFormat", "general") != "general":  # or the folder would not be found
        settings["timeFormat"] = "general"
    last = len(file.data)
    edits = [
        (entries[key].start, entries[key].stop, f" {value}".encode())
        if key in entries
        else (last, last, f"\n{key} {value};\n".encode())
        for key, value in settings.items()
    ]
    _replace(file, _edited(file.data, edits))
    request.notes.append(f"The case starts at time {time}, with the template's own parameters.")


def _edited(data: bytes, edits: list[Edit], start: int = 0, stop: int | None = None) -> bytes:
    pieces = []
    for begin, end, text in sorted(edits):
        pieces += [data[start:begin], text]
        start = end
    return b"".join([*pieces, data[start:stop]])


def _replace(file: FoamFile, text: bytes) -> None:
    file.path.unlink()
    file.path.with_name(file.path.name.removesuffix(".gz")).write_bytes(text)

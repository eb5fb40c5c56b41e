"""An OpenFOAM case as a run: ASCII or binary, compressed or not, reconstructed or decomposed."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.run import FieldInfo
from modescope.core.errors import ModescopeError
from modescope.core.files import PathLike
from modescope.core.formats.openfoam.case import (
    KINEMATIC,
    PASCAL,
    Case,
    describe,
    is_kinematic_pressure,
)
from modescope.core.formats.source import (
    FrameByFrame,
    ImportOptions,
    Simulation,
    SourceField,
    lazy_run,
)
from modescope.core.formats.transform import Transform

# The solver computes these from its other fields.
DERIVED = ("alphat", "nut", "mut", "alphaSgs", "nuSgs", "muSgs")


def read_case(path: PathLike, options: ImportOptions | None = None) -> Simulation:
    """Open a case lazily. By default the fields are those that the solver starts from.

    Values are as the files hold them, unless `options.density` turns kinematic pressures into Pa
    or `options.remove_hydrostatic` makes `p` the pressure without rho g.x.
    """
    options = options or ImportOptions()
    case = Case(Path(path).resolve())
    offers = _offers(case, options)
    first = next((names for names in case.contents.values() if names), {})
    # Fields such as C or cellLevel lie beside the initial conditions and are never written again.
    later = set().union(*list(case.contents.values())[1:]) or set(first)
    usual = [
        name
        for name, info in offers.items()
        if info.source_name in later.intersection(first) and name not in DERIVED
    ]
    chosen = {name: offers[name] for name in options.choose(case.path, offers, usual)}
    times, notes = _whole_times(case, [info.source_name for info in chosen.values()])
    for name, info in chosen.items():
        if "dropped" in info.transform and _leaves_plane(case, info, {times[0], times[-1]}):
            offers[name] = chosen[name] = replace(info, components=3, transform="")
    n_cells = case.poly.mesh.n_cells
    values = np.array([float(time) for time in times])
    fields = {
        name: SourceField(
            info,
            (n_cells, info.components) if info.components else (n_cells,),
            FrameByFrame(
                partial(_frame, case, info, options.density, times), case.path.name, info, values
            ),
        )
        for name, info in chosen.items()
    }
    for number in options.window(case.path, values):
        for info in chosen.values():
            if info.source_name not in case.contents[times[number]]:
                raise ModescopeError(
                    f"{case.path}: run {case.path.name} lacks the field {info.source_name} at time "
                    f"{times[number]}. Leave out that field, or choose times that avoid the gap."
                )
    run = lazy_run(case.path, values, fields, options, notes, "s")
    return Simulation(case.poly.mesh, run, offers, case.inputs)


def _offers(case: Case, options: ImportOptions) -> dict[str, FieldInfo]:
    offers = {}
    for name in sorted(set().union(*case.contents.values())):
        written = [time for time, names in case.contents.items() if name in names]
        # The last may be cut short, and the first may be written by hand with macros.
        described = describe(case.file(written[(len(written) - 1) // 2], name))
        described = described or describe(case.file(written[0], name))
        if described is None:
            continue
        (width, units), transform = described, Transform()
        if width == 3 and case.poly.planar:
            width, transform = 2, Transform(dropped="xyz"[3 - sum(case.poly.axes)])
        if options.density and is_kinematic_pressure(name, units):
            units, transform = PASCAL, Transform(factor=options.density)
        components = width if width > 1 else 0
        offers[name] = FieldInfo(units, components, source_name=name, transform=str(transform))
    if options.remove_hydrostatic and "p_rgh" in offers:
        offers["p"] = offers.pop("p_rgh")
    elif options.remove_hydrostatic and "p" in offers:
        transform = replace(Transform.parse(offers["p"].transform), hydrostatic=True)
        offers["p"] = replace(offers["p"], transform=str(transform))
        _hydrostatic(case, offers["p"], options.density)  # refuses now, not at the first read
    return offers


def _leaves_plane(case: Case, info: FieldInfo, times: set[str]) -> bool:
    """Whether a vector of a 2-D case has a third component, as an applied magnetic field may.

    The solver does not solve for that one, so all it can gain later is rounding noise.
    """
    for time in times:
        with suppress(ModescopeError):  # a damaged frame is named when it is read
            sizes = np.abs(case.read(time, info.source_name)).max(axis=0)
            if sizes[3 - sum(case.poly.axes)] > 1e-3 * sizes.max():
                return True
    return False


def _hydrostatic(case: Case, info: FieldInfo, density: float | None) -> Array:
    converted = Transform.parse(info.transform).factor != 1
    return case.hydrostatic(KINEMATIC if converted else info.units, density)


def _whole_times(case: Case, names: list[str]) -> tuple[list[str], list[str]]:
    """The times from the first to the last that hold all of `names`, and notes on the others."""
    times, notes = list(case.contents), []

    def lacking(time: str) -> str:
        return ", ".join(name for name in names if name not in case.contents[time])

    early = list(takewhile(lacking, times))
    if early:
        span = f"time {early[0]} lacks" if not early[1:] else f"times up to {early[-1]} lack"
        notes.append(f"{span} {lacking(early[-1])}, so it starts later.")
        del times[: len(early)]
    fault, dropped = "", []
    while times:
        case.check_ranks(times[-1])
        try:
            if missing := lacking(times[-1]):
                raise ModescopeError(f"{times[-1]} lacks {missing}")
            for name in names:
                case.read(times[-1], name, to_end=True)
            break
        except ModescopeError as error:
            fault = str(error)
            cause = fault.removeprefix(f"{case.path}/").partition(". ")[0].partition(" (")[0]
            dropped.append(f"{cause}.")
            times.pop()
    if not times:
        raise ModescopeError(
            fault or f"{case.path}: no time holds all of {', '.join(names)}. Choose fewer fields."
        )
    if dropped:
        more = f" {len(dropped) - 1} later time(s) are incomplete too." * (len(dropped) > 1)
        notes.append(f"it ends at its last whole time, {times[-1]}, as {dropped[-1]}{more}")
    return times, notes


def _frame(
    case: Case, info: FieldInfo, density: float | None, times: list[str], number: int
) -> Array:
    values = case.read(times[number], info.source_name)
    transform = Transform.parse(info.transform)
    if transform.dropped:
        first, second = case.poly.axes
        values = values[:, first : second + 1 : second - first]
    if transform.hydrostatic:
        values = values - _hydrostatic(case, info, density)
    return values if transform.factor == 1 else values * transform.factor

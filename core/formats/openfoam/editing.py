"""Changing the files of a copied case: new values and a new start, with all else kept."""

import re
from contextlib import suppress
from pathlib import Path

from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError
from modescope.core.formats.openfoam.case import Case
from modescope.core.formats.openfoam.polymesh import Patch
from modescope.core.formats.openfoam.syntax import WIDTHS, Entry, FoamFile

# These conditions start from their stored `value` but follow the cells beside them. Left at the
# initial value, an outlet would be shut during the first step.
_FOLLOWING = re.compile(
    "calculated|inletOutlet|outletInlet|(kqR|epsilon|omega)WallFunction|"
    "advective|waveTransmissive|fixedFluxPressure|"
    "pressure(Directed|Normal)?Inlet(Outlet)?(ParSlip)?Velocity"
)
Edit = tuple[int, int, bytes]


def fill_field(path: Path, values: Array, case: Case) -> None:
    """Replace the values in a field file. Its boundary conditions stay what they were."""
    file = FoamFile(path)
    entries = file.root.children
    if "internalField" not in entries or "boundaryField" not in entries:
        raise ModescopeError(
            f"{case.path}: {path.name} lacks internalField or boundaryField. "
            "Expand it with foamDictionary -expand."
        )
    inner, patches = entries["internalField"], entries["boundaryField"]
    edits = [(inner.start, inner.stop, _format_list(file, values))]
    for name, patch in case.poly.patches.items():
        key = _condition_key(patches, name, patch)
        if key is None or not _FOLLOWING.fullmatch(patches.children[key].text("type")):
            continue
        condition = patches.children[key]
        beside = _format_list(file, values[patch.cells])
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


def start_at(case: Path, time: str, former_start: float) -> list[str]:
    """Make `controlDict` start from `time`. Returns what users should know of it."""
    file = FoamFile(case / "system" / "controlDict")
    entries, notes = file.root.children, [f"The case starts at time {time}."]
    settings = {"startFrom": "latestTime", "startTime": time}
    end = file.constants(entries["endTime"]) if "endTime" in entries else []
    if end and end[0] <= float(time):
        settings["endTime"] = f"{float(time) + max(end[0] - former_start, 0):.12g}"
        notes.append(f"endTime is moved from {end[0]:g} to {settings['endTime']}.")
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
    return notes


def _edited(data: bytes, edits: list[Edit], start: int = 0, stop: int | None = None) -> bytes:
    pieces = []
    for begin, end, text in sorted(edits):
        pieces += [data[start:begin], text]
        start = end
    return b"".join([*pieces, data[start:stop]])


def _replace(file: FoamFile, text: bytes) -> None:
    file.path.unlink()
    file.path.with_name(file.path.name.removesuffix(".gz")).write_bytes(text)


def _format_list(file: FoamFile, values: Array) -> bytes:
    """`nonuniform List<...>` in the encoding of `file`, with every digit kept."""
    width = values.shape[1] if values.ndim > 1 else 1
    kind = "scalar" if width == 1 else next(k for k, w in WIDTHS.items() if w == width)
    if file.binary:
        body = values.astype(file.dtype(kind)).tobytes()
    else:
        row = "%r\n" if width == 1 else f"({' '.join(['%r'] * width)})\n"
        body = ("\n" + row * len(values) % tuple(values.ravel().tolist())).encode()
    return f" nonuniform List<{kind}>\n{len(values)}\n(".encode() + body + b")\n"

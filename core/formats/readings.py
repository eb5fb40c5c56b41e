"""Logs of measured readings: a table with the time, then a column for each sensor."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.run import FieldInfo
from modescope.core.errors import ModescopeError
from modescope.core.files import PathLike, atomic_output
from modescope.core.formats.clock import clock_seconds
from modescope.core.models.sensing.model import MAX_ROWS
from modescope.core.models.sensing.sensor import Sensor, sensor_names
from modescope.core.tables import SPREADSHEETS, Table, read_table

SUFFIXES = (".csv", ".tsv", ".txt", ".dat", *SPREADSHEETS)
_DATE_NAMES = ("timestamp", "datetime", "date")
_TIME_NAMES = ("time", "t", "elapsed", "elapsedtime", "seconds", "zeit", *_DATE_NAMES)
_COUNTERS = ("", "index", "row", "no", "n", "sample", "scan", "unnamed0")
_UNIT = re.compile(r"(.*?)\s*(?:[\[(]\s*(.*?)\s*[\])]|(?:\s+in\s+|\s*[,/]\s*|\s+(?=°))(.+))")
_BARE_UNIT = re.compile(r"(.+?)[ _]+([^\d_ ]+)")
# On a thermometer, C and F are not coulomb and farad.
_SPELLINGS = {
    **dict.fromkeys(["c", "°c", "ºc", "℃", "degc", "deg c", "deg_c", "celsius"], "degC"),
    **dict.fromkeys(["f", "°f", "ºf", "℉", "degf", "deg f", "deg_f", "fahrenheit"], "degF"),
    **dict.fromkeys(["k", "°k", "degk", "kelvin"], "K"),
    **dict.fromkeys(["s", "sec", "secs", "seconds"], "s"),
    **{unit.lower(): unit for unit in ["ms", "min", "Pa", "kPa", "hPa", "bar", "mbar", "m/s"]},
}


@dataclass(frozen=True, eq=False)
class Readings:
    """`values` (n, sensors) at increasing `times` (n,), NaN where missing, and `notes`."""

    times: Array
    values: Array
    notes: tuple[str, ...] = ()


def read_readings(
    path: PathLike, sensors: Sequence[Sensor], fields: Mapping[str, FieldInfo]
) -> Readings:
    """Read a log into the order of `sensors`, the units of their `fields`, and seconds.

    Columns named as the sensors (T1, T2, ...) may come in any order, and a sensor without a column
    is switched off. Otherwise the time must come first, then exactly one column for each sensor.
    """
    table = read_table(path)
    if not 0 < len(table.rows) <= MAX_ROWS:
        raise ModescopeError(
            f"{table.path} has {len(table.rows)} rows of readings. Give 1 to {MAX_ROWS}."
        )
    names = sensor_names(sensors)
    heads = [_name_and_unit(text, [*names, *_TIME_NAMES]) for text in table.header]
    notes: list[str] = []
    clock, columns = _match_columns(table, [name for name, _ in heads], names, notes)
    values = np.full((len(table.rows), len(sensors)), np.nan)
    for number, (sensor, column) in enumerate(zip(sensors, columns, strict=True)):
        if column is not None:
            units = heads[column][1], fields[sensor.field].units
            values[:, number] = _converted(table, column, table.numbers(column), *units, notes)
    if np.isnan(values).all():
        raise ModescopeError(f"{table.path} holds no readings. Check its columns.")
    times = _times(table, clock, heads[clock], notes)
    return _in_order(table, clock, times, values, notes)


def write_readings(
    path: PathLike,
    times: Array,
    values: Array,
    sensors: Sequence[Sensor],
    fields: Mapping[str, FieldInfo],
    overwrite: bool = False,
) -> None:
    """Write a log as CSV, with the sensors' names and units, and gaps as empty cells."""
    header = ["time"]
    for name, sensor in zip(sensor_names(sensors), sensors, strict=True):
        units = fields[sensor.field].units
        # A spreadsheet would run a name that begins like a formula.
        header.append("'" * (name[0] in "=+-@") + name + (f" [{units}]" if units else ""))
    rows = np.column_stack([times, values]).tolist()
    with (
        atomic_output(path, overwrite) as draft,
        draft.open("w", encoding="utf-8", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(["" if np.isnan(value) else value for value in row] for row in rows)


def read_groups(path: PathLike, like: Sensor) -> list[tuple[Sensor, ...]]:
    """Sets of sensors `like` the given one, from columns x1, y1, x2, y2, ..., named or in order."""
    table, dimension = read_table(path), len(like.position)
    found = (re.fullmatch(r"([rxyz])(\d+)", _key(_name_and_unit(h, ())[0])) for h in table.header)
    named = sorted((int(name[2]), name[1], column) for column, name in enumerate(found) if name)
    columns = [column for *_, column in named] or range(len(table.header))
    values = np.column_stack([table.numbers(column) for column in columns])
    groups = []
    for line, row in zip(table.lines, values, strict=True):
        given = row[: np.isfinite(row).sum()]
        if not given.size or given.size % dimension or np.isnan(given).any():
            raise ModescopeError(
                f"{table.path}, line {line}: give {dimension} coordinates for each sensor, and "
                "nothing else."
            )
        groups.append(tuple(replace(like, position=at) for at in given.reshape(-1, dimension)))
    return groups


def _key(name: str) -> str:
    """A name without what people vary: case, spaces, punctuation and leading zeros."""
    return re.sub(r"(?<!\d)0+(?=[1-9])", "", re.sub(r"[\W_]", "", name.lower()))


def _name_and_unit(text: str, known: Sequence[str]) -> tuple[str, str]:
    if found := _UNIT.fullmatch(text):
        return found[1], (found[2] or found[3] or "").strip()
    keys = set(map(_key, known))
    found = None if _key(text) in keys else _BARE_UNIT.fullmatch(text)
    if found and (_key(found[1]) in keys or (found[2].lower() in _SPELLINGS and found[2][1:])):
        return found[1], found[2]
    return text, ""


def _match_columns(
    table: Table, heads: list[str], names: list[str], notes: list[str]
) -> tuple[int, list[int | None]]:
    """The column of the time, and that of each sensor."""
    keys = [_key(head) for head in heads]
    clock = next((keys.index(name) for name in _TIME_NAMES if name in keys), 0)
    columns: list[int | None] = []
    for name in names:
        # Letter case counts only where it tells two sensors apart, as with p1 and P1.
        rivals = sum(_key(other) == _key(name) for other in names) > 1
        found = [
            c
            for c, key in enumerate(keys)
            if key == _key(name) and (heads[c] == name or not rivals)
        ]
        if len(found) > 1:
            raise ModescopeError(f"{table.path} has {len(found)} columns named {name}. Keep one.")
        columns.append(found[0] if found else None)
    expected = f"time, {', '.join(names)}"
    if clock in columns:
        raise ModescopeError(f"{table.path} has no time column. The columns must be: {expected}.")
    spare = [c for c in range(len(keys)) if c != clock and c not in columns]
    spare = [c for c in spare if not (c < clock and keys[c] in _COUNTERS)]
    absent = [name for name, column in zip(names, columns, strict=True) if column is None]
    unused = ", ".join(table.header[column] or f"column {column + 1}" for column in spare)
    if len(absent) == len(names) == len(spare):
        numbers = [re.findall(r"\d+", heads[column])[-1:] for column in spare]
        given = [int(number[0]) for number in numbers if number]
        if given != sorted(given) and sorted(given) in (
            list(range(n, n + len(names))) for n in (0, 1)
        ):
            raise ModescopeError(
                f"{table.path}: the columns {unused} are numbered out of order, and not named as "
                f"the sensors. Name them {', '.join(names)}."
            )
        if any(table.header):
            notes.append(f"The columns {unused} are taken as {', '.join(names)}, in that order.")
        return clock, list(spare)
    if absent and (spare or len(absent) == len(names)):
        raise ModescopeError(
            f"{table.path} has {len(keys)} columns, and none named {', '.join(absent)}. "
            f"The model has {len(names)} sensors: the columns must be {expected}."
            + " Decimal commas need semicolons between the columns."
            * (not any(table.header) and len(keys) > len(names) + 1)
        )
    if spare:
        notes.append(f"The model has no sensor for {unused}, which is ignored.")
    return clock, columns


def _times(table: Table, column: int, head: tuple[str, str], notes: list[str]) -> Array:
    if any(":" in text for text in table.texts(column)):
        notes.append("Clock times are taken as seconds from the first row.")
        return clock_seconds(table, column)
    (name, unit), times = head, table.numbers(column)
    if not unit and _key(name) in _DATE_NAMES and ((times > 36_000) & (times < 73_000)).all():
        raise ModescopeError(
            f"{table.where(0, column)}: {table.rows[0][column]} could be a spreadsheet's count of "
            f"days. Give the unit in the header: {name} [d] or {name} [s]."
        )
    return _converted(table, column, times, unit, "s", notes)


def _converted(
    table: Table, column: int, values: Array, given: str, wanted: str, notes: list[str]
) -> Array:
    source, target = (_SPELLINGS.get(unit.lower(), unit) for unit in (given, wanted))
    if source in ("", "-", target):
        return values
    if not target:
        notes.append(f"{table.header[column]} is taken as it is: the training data state no unit.")
        return values
    registry = _units()
    try:
        return np.asarray(registry.Quantity(values, source).to(target).magnitude, float)
    except Exception as error:  # Pint's parser raises many kinds.
        raise ModescopeError(
            f"{table.path}, column {table.header[column]}: {given!r} cannot be converted to "
            f"{wanted}. Correct the unit in the header, or leave it out."
        ) from error


@cache
def _units() -> Any:
    from pint import UnitRegistry

    return UnitRegistry()


def _in_order(table: Table, clock: int, times: Array, values: Array, notes: list[str]) -> Readings:
    if (untimed := np.isnan(times)).any():
        raise ModescopeError(
            f"{table.where(int(untimed.argmax()), clock)}: the time is missing. "
            "Fill it in, or remove the row."
        )
    rows = np.arange(len(times))
    if len(times) > 1 and (np.diff(times) <= 0).all() and times[0] > times[-1]:
        rows = rows[::-1]
        notes.append("The newest row came first; the frames are in order of time.")
    both = np.column_stack([times, np.nan_to_num(values, nan=np.inf)])[rows]
    repeated = np.append(False, (both[1:] == both[:-1]).all(axis=1))
    if repeated.any():
        rows = rows[~repeated]
        notes.append(f"{repeated.sum()} rows that repeat the row before them were dropped.")
    if (back := np.diff(times[rows]) <= 0).any():
        earlier, later = rows[back.argmax()], rows[back.argmax() + 1]
        raise ModescopeError(
            f"{table.where(later, clock)}: the time {table.rows[later][clock]} does not come after "
            f"{table.rows[earlier][clock]}. Sort the rows by time, with one row for each time."
        )
    return Readings(times[rows], values[rows], tuple(notes))

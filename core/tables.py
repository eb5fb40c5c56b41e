"""Tables as people save them: delimited text in any dialect, and spreadsheets."""

import csv
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median_high

import numpy as np

from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError
from modescope.core.files import PathLike

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_BYTES = 200_000_000
_MISSING = {"", "-", "--", "---", "—", "–", "?", "na", "n/a", "#n/a", "nan", "-nan", "null", "none"}
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eEdD][-+]?\d+)?")
_PLAIN_NUMBER = re.compile(r"-?\d{1,99}(\.\d*)?([eE][-+]?\d\d?)?")
_CLOCK = re.compile(r"\d+:\d\d|\d{1,4}[-/.]\d\d?[-/.]\d{2,4}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")
_UNIT = re.compile(r"[\[(].*[\])]|(?!(?i:time|t|run|name|case)$)\D{0,7}")
_PLAIN = str.maketrans({"\N{MINUS SIGN}": "-", **dict.fromkeys(" '’\xa0\u2009\u202f")})
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$|#+$)")  # A spreadsheet's error is no comment.
_PREAMBLE = 200

Row = tuple[int, list[str]]


@dataclass(frozen=True, eq=False)
class Table:
    """Text cells under `header`, which is all empty if the file has none.

    A row of units under the names is joined to them, as "T1 [K]". `lines` has each row's line
    number in the file. Titles, comments, empty rows and empty unnamed columns are left out.
    """

    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]

    def texts(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def numbers(self, column: int) -> Array:
        """One column as floats, with NaN where a cell is empty or says so ("n/a", "-")."""
        texts = self.texts(column)
        if self._usual_mark == "." and all(map(_PLAIN_NUMBER.fullmatch, texts)):
            return np.array(texts, float)  # ten times as fast, for what instruments write
        return np.array([self._number(row, column) for row in range(len(texts))])

    def where(self, row: int, column: int) -> str:
        """A cell's place, to begin a message with."""
        return f"{self.path}, line {self.lines[row]}, column {self.header[column] or column + 1}"

    def _number(self, row: int, column: int) -> float:
        text = self.rows[row][column]
        if text.lower() in _MISSING:
            return np.nan
        plain = text.translate(_PLAIN)
        mark = _decimal_mark(plain) or self._usual_mark
        if not mark and "," in plain and _GROUPED.fullmatch(plain):
            raise ModescopeError(
                f"{self.where(row, column)}: {text} could hold a decimal comma or a thousands "
                "separator. Save the table with decimal points."
            )
        other = "." if mark == "," else ","
        if _NUMBER.fullmatch(plain) and (
            other not in plain or _GROUPED.fullmatch(plain.partition(mark or ".")[0])
        ):
            digits = plain.replace(other, "").replace(",", ".").lower().replace("d", "e")
            if digits.count(".") <= 1 and np.isfinite(value := float(digits)):
                return value
        raise ModescopeError(
            f"{self.where(row, column)}: {text!r} is not a number. Correct it, or leave it empty."
        )

    @cached_property
    def _usual_mark(self) -> str:
        """The decimal mark of the cells that leave no doubt, if they agree."""
        cells = (cell.translate(_PLAIN) for row in self.rows[:2000] for cell in row)
        marks = {_decimal_mark(cell) for cell in cells if _NUMBER.fullmatch(cell)} - {""}
        return marks.pop() if len(marks) == 1 else ""


def read_table(path: PathLike) -> Table:
    """Read delimited text, or the first sheet of a workbook that holds numbers."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise ModescopeError(f"{path}: there is no such file. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise ModescopeError(f"{path} is over {MAX_BYTES // 10**6} MB. Cut the table into parts.")
    found = _read_sheet(path) if path.suffix.lower() in SPREADSHEETS else _read_text(path)
    stripped = ((line, [cell.strip() for cell in cells]) for line, cells in found)
    rows = [(line, cells) for line, cells in stripped if any(cells)]
    if not any(_count_values(cells) for _, cells in rows[:_PREAMBLE]):
        raise ModescopeError(f"{path} holds no table of numbers. Save one as CSV or .xlsx.")
    heads, start = _find_header(rows)
    body = [row for row in rows[start:] if not _COMMENT.match(row[1][0]) and row[1] not in heads]
    header = heads[0] if heads else []
    if len(heads) == 2:
        pairs = zip(header, heads[1] + [""] * len(header), strict=False)
        header = [
            name if name.endswith(("]", ")")) or not unit else f"{name} [{unit.strip('[]()')}]"
            for name, unit in pairs
        ]
    header = [name.lstrip("# ") for name in header]
    width = max(len(header), *(len(cells) for _, cells in body), 0)
    for line, cells in body if header else ():
        if any(cells[len(header) :]):
            raise ModescopeError(
                f"{path}, line {line} has {len(cells)} cells under {len(header)} names. Name every "
                "column; with decimal commas, separate the columns by semicolons."
            )
    padded = [cells + [""] * (width - len(cells)) for cells in [header, *(c for _, c in body)]]
    used = [column for column in range(width) if any(cells[column] for cells in padded)]
    kept = [[cells[column] for column in used] for cells in padded]
    return Table(path, kept[0], kept[1:], [line for line, _ in body])


def _read_text(path: Path) -> list[Row]:
    from bs4 import UnicodeDammit
    from clevercsv import Detector, Error

    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    lines = [re.sub(" +", " ", line).strip(" \x1a") for line in (text or "").splitlines()]
    # Titles and comments follow no dialect, so the last rows speak for the file.
    sample = [line for line in lines[-400:] if line and not line.startswith("#")]
    sample = sample[-min(40, max(2, len(sample) * 2 // 3)) :]
    try:
        dialect = Detector().detect("\n".join(sample), delimiters=list(",;\t| "))
        if dialect is None or not dialect.delimiter:
            return []
        if dialect.delimiter == " ":  # "# time" and "T1 [K]" are one name each
            lines = [re.sub(r"(?<=^#) | (?=[\[(])", "", line) for line in lines]
        reader = csv.reader(lines, delimiter=dialect.delimiter, skipinitialspace=True)
        return [(reader.line_num, cells) for cells in reader]
    except (Error, csv.Error) as error:
        raise ModescopeError(f"{path} is not delimited text: {error}. Save it as CSV.") from error


def _read_sheet(path: Path) -> list[Row]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        for name in book.sheet_names:
            cells = book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            rows = [[_cell_text(cell) for cell in row] for row in cells]
            if sum(_count_values(row) for row in rows[:_PREAMBLE]) > 1:
                return list(enumerate(rows, 1))
    except CalamineError as error:
        raise ModescopeError(
            f"{path} is not a readable workbook: {error}. Save it again."
        ) from error
    return []


def _cell_text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    # A real number must not look like digits in groups.
    return text + "0" if _GROUPED.fullmatch(text) else text


def _find_header(rows: list[Row]) -> tuple[list[list[str]], int]:
    """The row of names and any row of units, and the index of the first row of values."""
    counts = [_count_values(cells) for _, cells in rows[: 2 * _PREAMBLE]]
    full = median_high([count for count in counts if count])
    first = next(at for at, count in enumerate(counts) if count >= full)
    filled = sum(map(bool, rows[first][1]))
    wide = [
        at
        for at in range(first)
        if not counts[at] and sum(map(bool, rows[at][1])) >= max(min(2, filled), filled - 1)
    ]
    if not wide:
        # With no names, rows that lack some values still belong to the table.
        while first and counts[first - 1] and _count_values(rows[first - 1][1][:1]):
            first -= 1
        return [], first
    last = wide[-1]
    units = last - 1 in wide and all(_UNIT.fullmatch(cell) for cell in rows[last][1])
    short = rows[last][1][0] and sum(map(bool, rows[last][1])) < filled
    if last - 1 in wide and not units and short and all(rows[last - 1][1]):
        last -= 1  # That was a row of the table, with its name and without its numbers.
    return [cells for _, cells in rows[last - units : last + 1]], last + 1


def _count_values(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(c.translate(_PLAIN)) or _CLOCK.match(c)) for c in cells)


def _decimal_mark(number: str) -> str:
    """The decimal mark of a number; empty if it has none, or if it could be grouping digits."""
    marks = re.findall("[.,]", number)
    if not marks or (len(marks) == 1 and _GROUPED.fullmatch(number)):
        return ""
    if len(marks) > 1 and len(set(marks)) == 1:
        return "," if marks[0] == "." else "."
    return str(marks[-1])

"""The parameters of each run: from its name, its solver's inputs, or a table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from modescope.core.errors import ModescopeError
from modescope.core.files import PathLike
from modescope.core.formats.source import input_name

Columns = dict[str, dict[str, float]]
"""Parameter -> run -> value. A run may be absent."""

_NUMBER = r"[-+]?(?:\d+(?:[.,p]\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_VALUE = re.compile(rf"({_NUMBER})[A-Za-z]{{0,3}}")  # with a unit, as in 0.06T
_JOINED = re.compile(rf"([^\W\d]\w*?)(-?)({_NUMBER})[A-Za-z]{{0,3}}")
# In B0-0.1 the name ends at the hyphen; in s2e-3 it does not.
_HYPHENATED = re.compile(rf"([^\W\d]\w*)(?<!\d[eE])(-)({_NUMBER})[A-Za-z]{{0,3}}")
COUNTERS = re.compile(r"(?i)run|case|sim(ulation)?|scan|job|test|train|val|results?|v|id")
# Inputs that steer a run without changing its physics.
_CONTROLS = re.compile(
    r"(?i)(.*[:/])?(nout|timestep|dt|nrun|tmax|nsave.*|job.*|.*restart.*|wall_limit|n[xyz]pe|"
    r"n?p[xyz]|nproc.*|seed|format_version|version|append)|(solver|run|output):.*"
)


def from_name(name: str) -> dict[str, float]:
    """The numbers in a name such as B0_0.06, nu0.1-s0.2, Re=100 or s_n0_1e-3.

    A counter, as in run_07, is no parameter. A hyphen between a name and a number is read as a
    minus sign here; `from_names` decides whether it is one.
    """
    words = re.split(r"[_=\s/\\;]+|[,+-](?=[^\W\d])", name)
    found, pending = {}, list[str]()
    for word, following in zip(words, [*words[1:], ""], strict=True):
        value = _VALUE.fullmatch(word)
        joined = _HYPHENATED.fullmatch(word) or _JOINED.fullmatch(word)
        if value:
            text = value[1]
        elif joined and not (_VALUE.fullmatch(following) and word.isalnum()):
            pending.append(joined[1])
            text = joined[2] + joined[3]
        else:
            pending += [word] * bool(word)
            continue
        if pending and not COUNTERS.fullmatch(pending[-1]):
            # A short word before is part of the name (s_n0); a long one describes the scan.
            short = (
                len(pending) > 1 and len(pending[-2]) <= 3 and not COUNTERS.fullmatch(pending[-2])
            )
            found["_".join(pending[-1 - short :])] = float(re.sub("[,p]", ".", text))
        pending = []
    return found


def from_names(names: Mapping[str, str]) -> Columns:
    """`names` gives each run the text to read."""
    columns = by_column({run: from_name(text) for run, text in names.items()})
    for key, column in columns.items():
        if all(f"{key}-" in names[run] for run in column):  # always there, so a separator
            columns[key] = {run: abs(value) for run, value in column.items()}
    return columns


def by_column(rows: Mapping[str, Mapping[str, float]]) -> Columns:
    columns: Columns = {}
    for run, row in rows.items():
        for name, value in row.items():
            if np.isfinite(value):
                columns.setdefault(name, {})[run] = value
    return columns


def from_inputs(inputs: Mapping[str, Mapping[str, float]]) -> Columns:
    """Solver inputs under the shortest names that tell apart those that vary."""
    columns = by_column(inputs)
    varying = Counter(input_name(key) for key, column in columns.items() if varies(column))
    everything = Counter(map(input_name, columns))
    named: Columns = {}
    for key, column in columns.items():
        alone = (varying if varies(column) else everything)[input_name(key)] == 1
        named[input_name(key) if alone else re.sub("[:/.]", "_", key)] = column
    return named


def varies(column: Mapping[str, float]) -> bool:
    return len(set(column.values())) > 1


def usual_parameters(
    runs: Sequence[str], stated: Columns, named: Columns, inputs: Columns
) -> list[str]:
    """What the data state; else what the names give, and varying inputs until the runs differ."""
    if stated:
        return list(stated)
    whole = {key: column for key, column in named.items() if len(column) == len(runs)}
    chosen = {key: c for key, c in whole.items() if varies(c) or len(runs) == 1}

    def distinct(columns: Sequence[Mapping[str, float]]) -> int:
        return len({tuple(column[run] for column in columns) for run in runs})

    physical = {
        key: column
        for key, column in inputs.items()
        if len(column) == len(runs) and varies(column) and not _CONTROLS.fullmatch(key)
    }
    if physical:  # then shot1, shot2, shot3 only count the runs
        counting = [list(range(first, first + len(runs))) for first in (0, 1)]
        chosen = {
            key: column
            for key, column in chosen.items()
            if sorted(column.values()) not in counting or column in physical.values()
        }
    if distinct(list(chosen.values())) == len(runs):
        return list(chosen)
    for key, column in physical.items():
        # An input that repeats another, such as a boundary value given twice, adds nothing.
        if not any(_in_proportion(column, other) for other in chosen.values()):
            chosen.setdefault(key, column)
    return list(chosen)


def _in_proportion(one: Mapping[str, float], other: Mapping[str, float]) -> bool:
    first, second = np.array([[one[run], other[run]] for run in one]).T
    return bool(np.allclose(first * (second @ second), second * (first @ second), 1e-6, 0))


def _is_numeric(text: str) -> bool:
    return bool(re.match(r"[-+−.,]?\d", text))


def from_table(path: PathLike, runs: Mapping[str, Path]) -> tuple[Columns, dict[str, str]]:
    """Parameters and splits from a table with a header, and a column that names the runs."""
    from modescope.core.tables import read_table

    def plain(text: str) -> str:
        # macOS stores an accent in a name apart from its letter.
        return unicodedata.normalize("NFC", text).strip().replace("\\", "/").strip("/").casefold()

    table = read_table(path)
    known = {plain(file.name): run for run, file in runs.items()}
    known |= {plain(run): run for run in runs}
    rows = [
        [known.get(plain(c), known.get(plain(c).rpartition("/")[2])) for c in row]
        for row in table.rows
    ]
    matches = [sum(row[column] is not None for row in rows) for column in range(len(table.header))]
    key = int(np.argmax(matches))
    listed = [row[key] for row in rows]
    if not all(name for column, name in enumerate(table.header) if column != key):
        raise ModescopeError(f"{path} has no header. Name each column in the row above it.")
    for wanted in runs:
        if listed.count(wanted) != 1:
            raise ModescopeError(
                f"{path} has {listed.count(wanted)} rows for the run {wanted}. Give each run one "
                "row, with its name in a column of its own."
            )
    columns: Columns = {}
    splits: dict[str, str] = {}
    for column, heading in enumerate(table.header):
        name = re.sub(r"\s*[\[(].*[\])]$", "", heading)
        texts = table.texts(column)
        if name in columns:
            raise ModescopeError(f"{path} has two columns named {name}. Keep one.")
        if name.lower() == "split":
            splits = {
                run: text.lower() for run, text in zip(listed, texts, strict=True) if run and text
            }
        elif column != key and 2 * sum(map(_is_numeric, texts)) >= max(1, sum(map(bool, texts))):
            columns[name] = {}
            for row, (run, value) in enumerate(zip(listed, table.numbers(column), strict=True)):
                if run and np.isnan(value):
                    raise ModescopeError(f"{table.where(row, column)} is empty. Fill it in.")
                columns[name].update({run: float(value)} if run else {})
    if not (columns or splits):
        raise ModescopeError(f"{path} has no column of numbers. Add one for each parameter.")
    return columns, splits

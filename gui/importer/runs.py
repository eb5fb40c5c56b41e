"""The table of runs: which to take, and their parameters."""

import re
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import (
    QAbstractItemView,
    QInputDialog,
    QMenu,
    QPushButton,
    QTableWidgetItem,
    QWidget,
)

from modescope.core.errors import ModescopeError
from modescope.core.formats.source import ImportOptions
from modescope.core.importing.parameters import varies
from modescope.core.importing.sources import natural_order
from modescope.core.importing.survey import Survey
from modescope.core.numbers import parse_number
from modescope.gui.parts.saving import ask_to_open
from modescope.gui.parts.widgets import Label, Table, button, column, plain_tip, row
from modescope.gui.state.state import State

_MOST_LISTED = 300


def _briefly(problem: str) -> str:
    """Without the path that messages begin with: the row says which run it is."""
    return re.sub(r"^(/|[A-Za-z]:\\)[^:]*: ", "", problem).replace(", with --field", "")


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


class RunsTable(QWidget):
    """`skip`, `names`, `typed` and `table_file` are the user's choices, as in `ImportOptions`."""

    changed = Signal()
    refused = Signal(str)

    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state
        self.skip: set[str] = set()
        self.names: list[str] | None = None
        self.typed: dict[str, dict[str, float]] = {}
        self.table_file: Path | None = None
        self._found: Survey | None = None
        self._runs: list[str] = []
        self._columns: list[str] = []
        self.table = Table()
        self.table.setWordWrap(True)  # for the remarks
        self.table.horizontalHeader().sectionResized.connect(self._wrap)
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.table.setEditTriggers(
            QAbstractItemView.EditTrigger.DoubleClicked
            | QAbstractItemView.EditTrigger.AnyKeyPressed
        )
        self.table.itemChanged.connect(self._take, Qt.ConnectionType.QueuedConnection)
        self.choose, self._menu = QPushButton("Parameters"), QMenu(self)
        self.choose.setToolTip("Numbers found in the runs' names and in the solver's inputs")
        self.choose.setMenu(self._menu)
        self._menu.aboutToShow.connect(self._list_candidates)
        self.load = button("From a table…", self._ask_for_table, "CSV or a workbook, a row per run")
        hint = Label("Double-click a value to correct it", "note")
        self.setLayout(column((self.table, 1), row(self.choose, self.load, None, hint)))

    @property
    def current(self) -> str | None:
        rows = self.table.selected_rows()
        return self._runs[rows[0]] if rows else None

    def show_survey(self, found: Survey) -> None:
        self._found = found
        if self.names is not None:  # a table that was dropped takes its columns with it
            typed = {name for values in self.typed.values() for name in values}
            self.names = [n for n in self.names if n in found.candidates or n in typed]
        values = found.parameter_table(
            ImportOptions(parameter_names=self.names, parameters=self.typed)
        )
        runs = {run.name: run for run in found.runs}
        self._runs = sorted({*runs, *found.problems, *found.left_out}, key=natural_order)
        self._columns = list(values)
        rows = []
        for name in self._runs:
            cells = [f"{column[name]:.8g}" if name in column else "" for column in values.values()]
            if run := runs.get(name):
                span = f"{run.times[0]:g}" + f" to {run.times[-1]:g}" * (len(run.times) > 1)
                remarks = " ".join(map(_sentence, run.notes))
                rows.append([name, *cells, str(len(run.times)), span, remarks])
            else:
                problem = found.problems.get(name) or found.left_out.get(name, "left out")
                rows.append([name, *cells, "", "", _sentence(_briefly(problem))])
        self.table.fill(["Run", *self._columns, "Frames", "Times", "Remarks"], rows)
        with QSignalBlocker(self.table):
            for at, name in enumerate(self._runs):
                self._dress(
                    at,
                    name,
                    bool(found.problems.get(name)),
                    name not in runs and name in found.left_out,
                )
        for number in range(self.table.columnCount() - 1):
            self.table.resizeColumnToContents(number)
            self.table.setColumnWidth(number, self.table.columnWidth(number) + 16)
        self._wrap(self.table.columnCount() - 1)
        self.table.viewport().update()

    def _wrap(self, number: int) -> None:
        if number == self.table.columnCount() - 1:
            for at in range(self.table.rowCount()):
                usual = self.table.verticalHeader().defaultSectionSize()
                remarks = self.table.item(at, number)
                needed = self.table.sizeHintForRow(at) if remarks and remarks.text() else 0
                self.table.setRowHeight(at, max(usual, needed))

    def _dress(self, at: int, name: str, faulty: bool, idle: bool) -> None:
        theme, last = self._state.theme, self.table.columnCount() - 1
        for number in range(last + 1):
            item = self.table.item(at, number)
            assert item is not None
            flags = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
            colour = theme.ink if number < last else theme.danger if faulty else theme.warning
            if number == 0:
                flags |= Qt.ItemFlag.ItemIsUserCheckable
                kept = name not in self.skip and not idle
                item.setCheckState(Qt.CheckState.Checked if kept else Qt.CheckState.Unchecked)
            elif number <= len(self._columns):
                flags |= Qt.ItemFlag.ItemIsEditable
                colour = (
                    theme.accent
                    if self._columns[number - 1] in self.typed.get(name, ())
                    else theme.ink
                )
            elif number == last:
                item.setToolTip(plain_tip(item.text()) if item.text() else "")
            item.setFlags(Qt.ItemFlag.NoItemFlags if idle else flags)
            item.setForeground(QColor(theme.faint if idle or name in self.skip else colour))

    def _take(self, item: QTableWidgetItem) -> None:
        run, fault = self._runs[item.row()], ""
        if item.column() == 0:
            kept = item.checkState() == Qt.CheckState.Checked
            self.skip = self.skip - {run} if kept else self.skip | {run}
        else:
            name = self._columns[item.column() - 1]
            try:
                value = parse_number(item.text(), f"{name} of {run}")
                self.typed = {**self.typed, run: {**self.typed.get(run, {}), name: value}}
            except ModescopeError as error:
                fault = str(error)
        self.changed.emit()
        if fault:
            self.refused.emit(fault)

    def _list_candidates(self) -> None:
        self._menu.clear()
        candidates = self._found.candidates if self._found else {}
        varying = dict.fromkeys([*self._columns, *(n for n, c in candidates.items() if varies(c))])
        constant = [name for name in candidates if name not in varying]
        for names, title in (
            (list(varying), ""),
            (constant[:_MOST_LISTED], "The same in all runs"),
        ):
            menu = self._menu.addMenu(title) if title and names else self._menu
            menu.setStyleSheet("QMenu { menu-scrollable: 1; }")
            for name in names:
                action = menu.addAction(name.replace("&", "&&"), partial(self._toggle, name))
                action.setCheckable(True)
                action.setChecked(name in self._columns)
        self._menu.addSeparator()
        self._menu.addAction("New parameter…", self._add)
        if self.table_file:
            self._menu.addAction("Forget the table", partial(self._use_table, None))

    def _toggle(self, name: str) -> None:
        self.names = [n for n in self._columns if n != name] + [name] * (name not in self._columns)
        self.changed.emit()

    def _add(self) -> None:
        name = QInputDialog.getText(
            self, "New parameter", "Its name; then type a value for each run:"
        )[0].strip()
        if name and name not in self._columns and self._runs:
            self.typed = {
                **self.typed,
                self._runs[0]: {**self.typed.get(self._runs[0], {}), name: float("nan")},
            }
            self._toggle(name)

    def _ask_for_table(self) -> None:
        filters = "Tables (*.csv *.tsv *.txt *.dat *.xlsx *.xls *.ods);;All files (*)"
        if path := ask_to_open(self, "A table of parameters", filters):
            self._use_table(path)

    def _use_table(self, path: Path | None) -> None:
        self.table_file, self.names = path, None
        self.changed.emit()

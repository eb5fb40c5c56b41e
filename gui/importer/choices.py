"""The import dialog's choices of fields, times and axes, and what single formats ask for."""

from collections.abc import Mapping
from typing import Any

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFormLayout,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QSpinBox,
    QWidget,
)

from modescope.core.data.run import FieldInfo
from modescope.core.figures.charts import with_units
from modescope.core.formats.arrays.roles import SINGLE_ROLES, Role
from modescope.core.importing.survey import Survey
from modescope.gui.parts.task_dialog import PathEntry, number_in
from modescope.gui.parts.widgets import Label, Table, button, column, holder, row


def _described(name: str, info: FieldInfo, taken: bool) -> str:
    parts = [with_units(name, info.units)]
    if info.components:  # whether a vector leaves the plane is seen only once it is read
        parts.append(f"{info.components} components" if taken else "several components")
    if info.source_name not in ("", name):
        parts.append(f"from {info.source_name}" + f" = ln {name}" * ("log" in info.transform))
    return ", ".join(parts)


class FieldList(QListWidget):
    """`names` stays None until the user ticks something, and the readers choose."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.names: list[str] | None = None
        self._offered: list[str] = []
        self.setMinimumHeight(70)
        self.setSpacing(2)
        self.itemChanged.connect(self._take)

    @property
    def current(self) -> str | None:
        return self._offered[self.currentRow()] if self.currentRow() >= 0 else None

    def offer(self, offers: Mapping[str, FieldInfo], taken: list[str]) -> None:
        current, self._offered = self.current, list(offers)
        with QSignalBlocker(self):
            self.clear()
            for name, info in offers.items():
                item = QListWidgetItem(_described(name, info, name in taken), self)
                item.setCheckState(
                    Qt.CheckState.Checked if name in taken else Qt.CheckState.Unchecked
                )
            self.setCurrentRow(
                self._offered.index(current) if current and current in offers else -1
            )

    def _take(self) -> None:
        ticks = (self.item(at).checkState() for at in range(self.count()))
        pairs = zip(self._offered, ticks, strict=True)
        self.names = [name for name, tick in pairs if tick == Qt.CheckState.Checked]
        self.changed.emit()


class Settings(QWidget):
    """The time window, and the rows that the format at hand needs."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.start, self.stop = (QLineEdit(placeholderText=text) for text in ("first", "last"))
        self.last = QSpinBox(maximum=10**6, prefix="last ")
        self.last.setSpecialValueText("all")
        self.last.setKeyboardTracking(False)
        self.density = QLineEdit(placeholderText="none: pressure stays kinematic")
        self.hydrostatic = QCheckBox("Remove the hydrostatic part of p")
        self.grid = PathEntry("The grid file", "NetCDF (*.nc);;All files (*)", "as in BOUT.inp")
        self.equilibrium = PathEntry("A G-EQDSK file", "All files (*)", "G-EQDSK, optional")
        self.single = QCheckBox("Single precision: half the size")
        self._form = form = QFormLayout(self)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow("Times", row(self.start, "to", self.stop))
        form.addRow("Frames", self.last)
        form.addRow("Density [kg/m³]", self.density)
        form.addRow("", self.hydrostatic)
        form.addRow("Grid", self.grid)
        form.addRow("Equilibrium", self.equilibrium)
        form.addRow("", self.single)
        for signal in (
            *(edit.editingFinished for edit in (self.start, self.stop, self.density)),
            *(box.toggled for box in (self.hydrostatic, self.single)),
            *(entry.changed for entry in (self.grid, self.equilibrium)),
            self.last.valueChanged,
        ):
            signal.connect(self.changed)
        self.suit(None)

    def suit(self, found: Survey | None) -> None:
        kind = found.kind if found else ""
        for widget, kinds in (
            (self.density, ["openfoam"]),
            (self.hydrostatic, ["openfoam"]),
            (self.grid, ["bout"]),
            (self.equilibrium, ["bout", "vtk", "arrays", "native"]),
        ):
            self._form.setRowVisible(widget, kind in kinds)
        if found and found.runs and kind == "openfoam":
            gravity = "g_y" in found.candidates or "p_rgh" in found.offers
            self._form.setRowVisible(self.hydrostatic, gravity or self.hydrostatic.isChecked())
        if found and found.equilibrium:
            self.equilibrium.edit.setPlaceholderText(found.equilibrium.name)

    def options(self) -> dict[str, Any]:
        return {
            "start": number_in(self.start, "The first time"),
            "stop": number_in(self.stop, "The last time"),
            "last": self.last.value() or None,
            "density": number_in(self.density, "The density"),
            "remove_hydrostatic": self.hydrostatic.isChecked(),
            "grid": self.grid.path,
            "equilibrium": self.equilibrium.path,
            "single": self.single.isChecked(),
        }


class AxesTable(QWidget):
    """What each plain array is. `given` holds what the user has typed or confirmed."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.given: dict[str, str] = {}
        self.boxes: dict[str, QComboBox] = {}
        self._roles: dict[str, Role] = {}
        self.table, self.doubt = Table(), Label(role="warning", wrap=True)
        self.confirm = button("These axes are right", self._confirm)
        self._question = holder(row((self.doubt, 1), self.confirm))
        hint = "Name a field's axes in order: run, time, plane, x, y, z, site, component. "
        hint += "vx+vy+p names fields that lie one after another along the sites."
        self.setLayout(column(self.table, self._question, Label(hint, "note", wrap=True)))

    def offer(self, roles: Mapping[str, Role]) -> None:
        self._roles = {name: role for name, role in roles.items() if role.shape}
        self.setVisible(bool(self._roles))
        rows = [[n, " × ".join(map(str, role.shape)), ""] for n, role in self._roles.items()]
        self.table.fill(["Array", "Shape", "Is, or has the axes"], rows)
        self.table.show_all_rows(6)
        for number in (0, 1):
            self.table.setColumnWidth(number, self.table.sizeHintForColumn(number) + 30)
        for at, (name, role) in enumerate(self._roles.items()):
            if name not in self.boxes:
                self.boxes[name] = box = QComboBox(editable=True)
                box.addItems([*dict.fromkeys([role.text, *role.alternatives, *SINGLE_ROLES])])
                box.setCompleter(None)  # type: ignore[arg-type]
                box.activated.connect(self._take)
                if edit := box.lineEdit():
                    edit.editingFinished.connect(self._take)
                self.table.setCellWidget(at, 2, box)
            self.boxes[name].setEditText(role.text)
        doubts = [f"{name} may have other axes: {r.doubt}." for name, r in roles.items() if r.doubt]
        self.doubt.setText(" ".join(doubts[:2]))
        self._question.setVisible(bool(doubts))

    def _take(self) -> None:
        shown = {name: box.currentText() for name, box in self.boxes.items()}
        edited = {
            n: text for n, text in shown.items() if n in self.given or text != self._roles[n].text
        }
        if edited != self.given:
            self.given = edited
            self.changed.emit()

    def _confirm(self) -> None:
        self.given = {**self.given, **{n: r.text for n, r in self._roles.items() if r.doubt}}
        self.changed.emit()

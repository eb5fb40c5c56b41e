"""The sensors as a table to type in."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QAbstractItemView, QTableWidgetItem

from modescope.core.errors import ModescopeError
from modescope.core.models.sensing.sensor import sensor_names
from modescope.core.numbers import parse_number
from modescope.gui.parts.widgets import Table
from modescope.gui.state.sensing.layout import Layout, Placed

_PROPERTIES = {"Noise": "noise", "Bias": "bias", "Lag": "response_time"}
_TIPS = {
    "On": "A sensor that is switched off gives no readings; nothing is retrained.",
    "Pin": "Placement leaves a pinned sensor where it is.",
    "Noise": "Standard deviation in the field's units. Leave it empty for a realistic default.",
    "Bias": "A known offset, in the field's units.",
    "Lag": "Response time, in the units of time.",
}


class SensorTable(Table):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self._layout = layout
        self.horizontalHeader().setObjectName("compact")
        self._axes = layout.state.dataset.mesh.axis_names
        # A thousandth of the mesh's size, or finer, is as much as a mouse can mean.
        self._decimals = 3 - math.floor(
            math.log10(np.ptp(layout.state.dataset.mesh.bounds, axis=0).max())
        )
        self._names = ["On", *self._axes, "Noise", "Pin", "Bias", "Lag"]
        self._shown: tuple[Placed, ...] | None = None
        triggers = QAbstractItemView.EditTrigger
        self.setEditTriggers(
            triggers.DoubleClicked | triggers.EditKeyPressed | triggers.AnyKeyPressed
        )
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.itemChanged.connect(self._take)
        self.itemSelectionChanged.connect(self._select)

    def follow(self) -> None:
        layout = self._layout
        with QSignalBlocker(self):
            if layout.placed != self._shown:
                self._shown = layout.placed
                self._list()
            if layout.selected is None:
                self.clearSelection()
            elif self.selected_rows() != [layout.selected]:
                self.selectRow(layout.selected)

    def _list(self) -> None:
        placed, reshaped = self._layout.placed, self.rowCount() != len(self._layout.placed)
        rows = [
            [
                name,
                *(f"{round(value, self._decimals):g}" for value in sensor.position),
                "auto" if sensor.noise is None else f"{sensor.noise:g}",
                "",
                f"{sensor.bias:g}",
                f"{sensor.response_time:g}",
            ]
            for name, sensor in zip(
                sensor_names(self._layout.sensors), self._layout.sensors, strict=True
            )
        ]
        self.fill(self._names, rows)
        for number, each in enumerate(placed):
            for heading, checked in (("On", each.on), ("Pin", each.pinned)):
                if item := self.item(number, self._names.index(heading)):
                    item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsEditable)
                    item.setCheckState(
                        Qt.CheckState.Checked if checked else Qt.CheckState.Unchecked
                    )
        if reshaped:
            self.resizeColumnsToContents()
            for place, heading in enumerate(self._names):
                if header := self.horizontalHeaderItem(place):
                    header.setToolTip(_TIPS.get(heading, ""))
                if heading in self._axes:
                    self.setColumnWidth(place, self.fontMetrics().horizontalAdvance("-0.00000  "))

    def _select(self) -> None:
        self._layout.select(next(iter(self.selected_rows()), None))

    def _take(self, item: QTableWidgetItem) -> None:
        placed, number = self._layout.placed, item.row()
        self._shown = None
        try:
            edited = self._edited(placed[number], self._names[item.column()], item)
            self._layout.change(
                "edit of a sensor", (*placed[:number], edited, *placed[number + 1 :])
            )
        except ModescopeError as error:
            self._layout.state.warned.emit(str(error))
        self._layout.changed.emit()

    def _edited(self, placed: Placed, heading: str, item: QTableWidgetItem) -> Placed:
        checked, text = item.checkState() == Qt.CheckState.Checked, item.text().strip().lower()
        if heading in ("On", "Pin"):
            return (
                replace(placed, on=checked) if heading == "On" else replace(placed, pinned=checked)
            )
        value = None if heading == "Noise" and text in ("", "auto") else parse_number(text, heading)
        change: dict[str, Any]
        if heading in self._axes:
            position = dict(zip(self._axes, placed.sensor.position, strict=True)) | {heading: value}
            change = {"position": tuple(position.values())}
        else:
            change = {_PROPERTIES[heading]: value}
        return replace(placed, sensor=replace(placed.sensor, **change))

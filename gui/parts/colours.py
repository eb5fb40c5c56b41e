"""Colour maps, the colour bar, and the dialog that edits a scale."""

from dataclasses import replace
from functools import cache
from html import escape

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QFormLayout, QLineEdit, QWidget

from modescope.core.analysis.ranges import value_ranges
from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError
from modescope.core.figures.charts import Layer, Scale
from modescope.core.numbers import parse_number
from modescope.gui.parts.axis import Axis
from modescope.gui.parts.widgets import Choice, Label, button, row
from modescope.gui.state.state import State

COLOUR_MAPS = ("viridis", "inferno", "magma", "plasma", "cividis", "turbo", "coolwarm")


@cache
def colour_table(name: str) -> Array:
    """(256, 4) RGBA: entry 0 is transparent, for walls and gaps; the rest run from low to high."""
    # pyqtgraph's nearest relative of coolwarm spares the window from importing Matplotlib.
    colours = pg.colormap.get("CET-D1" if name == "coolwarm" else name)
    table: Array = np.zeros((256, 4), np.uint8)
    table[1:] = colours.getLookupTable(nPts=255, alpha=True)
    return table


def table_entries(values: Array, scale: Scale) -> Array:
    """Each value's row in the colour table."""
    position: Array = scale.position(values) * 254 + 1.5
    np.clip(position, 1, 255, out=position)
    np.fmax(position, 0, out=position)  # This turns NaN into 0.
    return position.astype(np.uint8)


class ColourBar:
    """A strip of colours with its axis, to the right of a plot or below it.

    Beside a low map there is no room for a label; the map puts it in its heading.
    """

    def __init__(self, plot: pg.PlotItem, below: bool) -> None:
        self.below, self._plot = below, plot
        self.scale: Scale | None = None
        self._strip = pg.ViewBox(enableMouse=False, enableMenu=False, defaultPadding=0)
        self.axis = Axis("bottom" if below else "right")
        ramp = np.arange(1, 256, dtype=np.uint8)
        self._image = pg.ImageItem(ramp[None] if below else ramp[:, None], autoLevels=False)
        self._strip.addItem(self._image)
        if below:
            self._strip.setFixedHeight(12)
            self.axis.setHeight(36)
        else:
            self._strip.setFixedWidth(12)
            self.axis.setWidth(62)
        plot.layout.setColumnFixedWidth(3, 8)
        plot.layout.setRowFixedHeight(4, 8 * below)
        plot.layout.addItem(self._strip, *((5, 1) if below else (2, 4)))
        plot.layout.addItem(self.axis, *((6, 1) if below else (2, 5)))

    def remove(self) -> None:
        for item in (self._strip, self.axis):
            self._plot.layout.removeItem(item)
            self._plot.scene().removeItem(item)

    def set(self, scale: Scale) -> None:
        if scale != self.scale:
            self.scale = scale
            self._image.setLookupTable(colour_table(scale.colours))
            self.axis.setLogMode(scale.log)
            self.axis.setRange(*(np.log10(scale.limits) if scale.log else scale.limits))
            if self.below:
                self.axis.setLabel(escape(scale.label))


class ScaleDialog(QDialog):
    """Edits the colour scale of `layer`, and of all maps that share it, as the user types."""

    def __init__(self, parent: QWidget, state: State, layer: Layer) -> None:
        super().__init__(parent)
        self.setWindowTitle("Colour scale")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._state, self._layer = state, layer
        self._scale = state.scales.get(layer.scale.key, layer.scale)
        self.colours = Choice((name, name) for name in COLOUR_MAPS)
        self.low, self.high = QLineEdit(), QLineEdit()
        self.log = QCheckBox("Logarithmic")
        self._problem = Label(role="warning", wrap=True)
        buttons = [button("Fit this frame", self._fit_frame), button("Default", self._reset)]
        if layer.scale.key == state.quantity:
            buttons.insert(1, button("Fit all runs", self._fit_all_runs))
        form = QFormLayout(self)
        form.addRow(Label(layer.scale.label, "heading"))
        form.addRow("Colours", self.colours)
        form.addRow("Upper limit", self.high)
        form.addRow("Lower limit", self.low)
        form.addRow("", self.log)
        form.addRow(self._problem)
        form.addRow(row(*buttons, None, button("Close", self.accept)))
        self._show()
        for signal in (self.colours.chosen, self.log.clicked):
            signal.connect(self._take)
        for field in (self.low, self.high):
            field.textEdited.connect(self._take)

    def _show(self) -> None:
        self.colours.select(self._scale.colours)
        self.low.setText(f"{self._scale.low:.6g}")
        self.high.setText(f"{self._scale.high:.6g}")
        self.log.setChecked(self._scale.log)

    def _take(self) -> None:
        try:
            low = parse_number(self.low.text(), "Lower limit")
            high = parse_number(self.high.text(), "Upper limit")
            if low >= high:
                raise ModescopeError("The lower limit must be below the upper one.")
        except ModescopeError as error:
            self._problem.setText(str(error))
            return
        self._problem.clear()
        self._scale = replace(
            self._scale, low=low, high=high, colours=self.colours.value, log=self.log.isChecked()
        )
        self._state.set_scale(self._scale.key, self._scale)

    def _fit_frame(self) -> None:
        if (values := self._layer.values) is not None:
            self._scale = self._scale.spanning(float(np.nanmin(values)), float(np.nanmax(values)))
            self._state.set_scale(self._scale.key, self._scale)
            self._show()

    def _fit_all_runs(self) -> None:
        state, scale, view, runs = (
            self._state,
            self._scale,
            self._state.view,
            self._state.dataset.runs,
        )
        state.jobs.submit(
            "colour range",
            lambda _: value_ranges(runs, view.field)[view.component],
            lambda limits: state.set_scale(scale.key, scale.spanning(*limits)),
            label="Finding the range",
        )
        self.accept()

    def _reset(self) -> None:
        self._scale = self._layer.scale
        self._state.set_scale(self._scale.key, None)
        self._show()

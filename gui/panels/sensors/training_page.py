"""The page with the palette, the sensor table and SHRED's training."""

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QCheckBox, QWidget

from modescope.core.figures.sensing import loss_chart
from modescope.gui.panels.sensors.palette import Palette
from modescope.gui.panels.sensors.table import SensorTable
from modescope.gui.parts.field_maps import FieldMaps
from modescope.gui.parts.line_plot import LinePlot
from modescope.gui.parts.widgets import Choice, button, column, enable, row
from modescope.gui.state.sensing.layout import Layout

_PRESETS = {"default": "default", "quick": "quick", "paper": "as in the paper"}


class TrainingPage(QWidget):
    def __init__(self, maps: FieldMaps, layout: Layout) -> None:
        super().__init__()
        self._layout = layout
        self.palette_of_sensors, self.table = Palette(maps, layout), SensorTable(layout)
        self.remove = button("Delete", layout.remove_selected)
        self.train = button("Train", self._train_or_cancel)
        self.preset = Choice((text, key) for key, text in _PRESETS.items())
        self.preset.select(layout.preset)
        self.automatic = QCheckBox("on release")
        self.automatic.setToolTip("Train SHRED whenever the sensors have been changed")
        self.automatic.setChecked(layout.train_on_release)
        self.loss = LinePlot(layout.state)
        self.setLayout(
            column(
                row((self.palette_of_sensors, 1), self.remove),
                (self.table, 2),
                row(self.train, self.automatic, (self.preset, 1)),
                (self.loss, 3),
            )
        )
        self.preset.chosen.connect(self._set_options)
        self.automatic.clicked.connect(self._set_options)
        self._redraw = QTimer(self, singleShot=True, interval=200)
        self._redraw.timeout.connect(self._draw_losses)
        layout.training_changed.connect(self._draw_losses_soon)

    def follow(self) -> None:
        layout = self._layout
        self.table.follow()
        enable(self.remove, "Select a sensor first." if layout.selected is None else None)
        self.train.setText("Cancel" if layout.training else "Train")
        ready = layout.study and layout.placed
        enable(
            self.train, None if ready else "There are no sensors or no basis yet.", "Train SHRED"
        )
        self._draw_losses_soon()

    def _draw_losses_soon(self) -> None:
        if not self._redraw.isActive():
            self._redraw.start()

    def _draw_losses(self) -> None:
        layout = self._layout
        if layout.losses and (layout.training or not layout.why_stale()):
            self.loss.draw(loss_chart(layout.losses))
        else:
            self.loss.say(
                "SHRED training", "starting…" if layout.training else layout.why_stale() or "done"
            )

    def _train_or_cancel(self) -> None:
        if self._layout.training:
            self._layout.state.jobs.cancel("shred")
        else:
            self._layout.train()

    def _set_options(self) -> None:
        self._layout.preset = self.preset.value
        self._layout.train_on_release = self.automatic.isChecked()

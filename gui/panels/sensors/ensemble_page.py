"""The page for ensembles: groups of sensors in colour, and a ranking of their models."""

import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QSpinBox, QWidget

from modescope.gui.parts.comparison import percent
from modescope.gui.parts.field_maps import FieldMaps
from modescope.gui.parts.widgets import Label, Table, button, column, enable, row
from modescope.gui.state.sensing.estimating import Estimating


def _colour(group: int) -> QColor:
    # Golden-ratio steps keep neighbours in the list far apart in hue.
    return QColor.fromHsvF(group * 0.618034 % 1, (0.85, 0.55)[group % 2], 1.0)


class EnsemblePage(QWidget):
    def __init__(self, maps: FieldMaps, estimating: Estimating) -> None:
        super().__init__()
        self._estimating, self._members = estimating, estimating.members
        members, layout = self._members, estimating.layout
        self.count = QSpinBox(minimum=2, maximum=200, value=30, suffix=" groups")
        self.random = button("Draw at random", lambda: members.draw_groups(self.count.value()))
        self.add = button("Add mine", lambda: members.set_groups((*members.groups, layout.sensors)))
        self.clear = button("Clear", lambda: members.set_groups(()))
        self.train = button("Train all", self._train_or_cancel)
        self.caption, self.table = Label(role="note", wrap=True), Table()
        self.setLayout(
            column(
                row(self.count, (self.random, 1)),
                row(self.add, self.clear, self.train),
                self.caption,
                (self.table, 1),
            )
        )
        self.dots = pg.ScatterPlotItem(size=9, pen=pg.mkPen("k"))
        self.dots.setZValue(5)
        maps.maps[0].plot.vb.addItem(self.dots, ignoreBounds=True)
        self._dotted: object = None
        self.table.cellClicked.connect(self._choose)

    def follow(self) -> None:
        members, layout, state = self._members, self._estimating.layout, self._members.state
        no_sensors = None if layout.study and layout.placed else "Add a sensor of the kind to use."
        enable(self.random, no_sensors, "Groups like the present sensors, in the allowed region")
        enable(self.add, no_sensors, "Add the present sensors as a group")
        no_groups = None if members.groups else "Draw or add groups first."
        enable(self.clear, no_groups)
        enable(self.train, no_groups or no_sensors, "One SHRED for each group")
        self.train.setText("Cancel" if members.training else "Train all")
        done = len(members.ensemble.members) if members.ensemble else 0
        if stale := members.why_stale():
            self.caption.say(
                f"{len(members.groups)} groups; the ensemble is {stale}.",
                "warning" if done else "note",
            )
        else:
            self.caption.say(
                f"{done} of {len(members.groups)} trained. Relative L2 on {state.run.name}; click "
                "a row to use it." + " Choose on a validation run." * (state.run.split == "test"),
                "note",
            )
        ranking, fields = ([] if stale else members.ranking), list(state.dataset.fields)
        self.table.fill(
            ["Group", *fields],
            [
                [f"{entry.index + 1}", *(percent(entry.errors[f].mean("relative")) for f in fields)]
                for entry in ranking
            ],
        )
        for number, entry in enumerate(ranking):
            if item := self.table.item(number, 0):
                item.setData(Qt.ItemDataRole.DecorationRole, _colour(entry.index))

    def dot_groups(self, shown: bool) -> None:
        groups, canvas = self._members.groups if shown else (), self._members.state.canvas
        if self._dotted != (groups, canvas.axis):
            self._dotted = groups, canvas.axis
            self.dots.setData(
                [
                    {"pos": canvas.from_space(sensor.position), "brush": _colour(number)}
                    for number, group in enumerate(groups)
                    for sensor in group
                ]
            )

    def _train_or_cancel(self) -> None:
        if self._members.training:
            self._members.state.jobs.cancel("ensemble")
        else:
            self._members.train()
            self._estimating.prefer("ensemble")

    def _choose(self, number: int) -> None:
        if number < len(self._members.ranking):
            self._members.choose(self._members.ranking[number].index)
            self._estimating.prefer("auto")

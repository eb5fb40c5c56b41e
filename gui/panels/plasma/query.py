"""The controls that choose a model and the parameters it is asked about."""

from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QGridLayout, QLineEdit, QScrollArea, QSlider, QStyle, QWidget

from modescope.core.errors import ModescopeError
from modescope.core.figures.charts import SERIES
from modescope.core.figures.parameters import Dial
from modescope.core.figures.profiles import MODEL_NAMES
from modescope.core.models.parametric.mlp import Angle
from modescope.core.models.storage import save_model
from modescope.core.numbers import parse_number
from modescope.core.progress import Report
from modescope.gui.parts.saving import save
from modescope.gui.parts.widgets import (
    Choice,
    Label,
    button,
    column,
    enable,
    holder,
    plain_tip,
    row,
)
from modescope.gui.state.parametric import Parametric
from modescope.gui.state.state import State

Chosen = tuple[str, Angle | None]
"""A kind of model, and the angle input if it has one."""

WIDTH = 280
_STEPS = 400
_ROWS_SHOWN, _NOTICE_LETTERS = 6, 100


class _MarkedSlider(QSlider):
    """With a bar under the part of its travel, `span` within 0 to 1, that training covers."""

    def __init__(self, span: list[float]) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self._span = span

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        handle = self.style().pixelMetric(QStyle.PixelMetric.PM_SliderLength, None, self)
        left, right = (round(handle / 2 + share * (self.width() - handle)) for share in self._span)
        with QPainter(self) as painter:
            painter.fillRect(left, self.height() - 2, right - left, 2, QColor(SERIES[2]))


class ParameterRow(QWidget):
    """A slider over the dial's travel, and a box that takes any number."""

    def __init__(self, feature: Parametric, dial: Dial) -> None:
        super().__init__()
        self._feature, self.dial = feature, dial
        self.slider = _MarkedSlider([dial.position(end) for end in dial.trained])
        self.slider.setToolTip("Green: the training range, {:g} to {:g}".format(*dial.trained))
        self.box = QLineEdit()
        self.slider.setMinimumHeight(self.box.sizeHint().height() - 2)
        self.slider.setRange(0, _STEPS)
        self.slider.setSingleStep(2)
        self.slider.setPageStep(_STEPS // 10)
        self.box.setFixedWidth(self.fontMetrics().horizontalAdvance("-0.0000e+000"))
        for control in (self.slider, self.box):
            control.setAccessibleName(dial.name)
        self.setLayout(row((self.slider, 1), self.box))
        self.slider.valueChanged.connect(self._slid)
        self.slider.sliderReleased.connect(feature.settle_query)
        self.box.editingFinished.connect(self._typed)

    def follow(self) -> None:
        value = self._feature.query[self.dial.name]
        self.box.setText(self.dial.text(value))
        self.box.setCursorPosition(0)
        # Values are rounded, and a handle that jumped to the rounded one would stick there.
        if self.dial.value(self.slider.value() / _STEPS) != value:
            with QSignalBlocker(self.slider):
                self.slider.setValue(round(_STEPS * self.dial.position(value)))

    def _slid(self, step: int) -> None:
        change = (
            self._feature.move_query if self.slider.isSliderDown() else self._feature.settle_query
        )
        change({self.dial.name: self.dial.value(step / _STEPS)})

    def _typed(self) -> None:
        if self.box.isModified():
            try:
                value = parse_number(self.box.text(), self.dial.name)
                self._feature.settle_query({self.dial.name: value})
            except ModescopeError as error:
                self._feature.state.warned.emit(str(error))
            self.follow()


class QueryControls(QWidget):
    """The owning panel calls `follow` when it refreshes."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self.state, self.feature = state, state.feature(Parametric)
        options: list[tuple[str, Chosen]] = [(MODEL_NAMES["surrogate"], ("surrogate", None))]
        if state.dataset.mesh.toroidal:
            options += [
                (f"{MODEL_NAMES['mlp']}, sin φ", ("mlp", "sine")),
                ("MLP, sin φ and cos φ", ("mlp", "sine-cosine")),
            ]
        else:
            options.append((MODEL_NAMES["mlp"], ("mlp", "sine")))
        self.model = Choice(options)
        self.model.chosen.connect(self._choose)
        self.fit = button("Fit", lambda: self.feature.fit(self.feature.kind))
        self.save = button("Save…", self._save)
        self.from_run = button(
            "Use the selected run's values",
            lambda: self.feature.settle_query(dict(state.run.parameters)),
        )
        self.notice = Label(wrap=True)
        self.notice.setAlignment(Qt.AlignmentFlag.AlignTop)
        # A fixed height keeps the plots still when a warning comes and goes during a drag.
        self.notice.setFixedHeight(3 * self.fontMetrics().lineSpacing() + 2)
        self.rows: dict[str, ParameterRow] = {}
        self._dials: list[Dial] = []
        self._grid = QGridLayout()
        self._grid.setVerticalSpacing(3)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._scroll = QScrollArea(widgetResizable=True)
        self._scroll.setFrameShape(QScrollArea.Shape.NoFrame)
        self._scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._scroll.setWidget(holder(self._grid))
        top = row((self.model, 1), self.fit, self.save)
        self.setLayout(column(top, self._scroll, self.from_run, self.notice))
        self.setFixedWidth(WIDTH)

    def follow(self) -> None:
        feature, model = self.feature, self.feature.model()
        if feature.dials != self._dials:
            self._make_rows()
        for each in self.rows.values():
            each.follow()
        self.model.select((feature.kind, feature.angle if feature.kind == "mlp" else None))
        idle = model is None and feature.space is not None and not feature.fitting(feature.kind)
        self.fit.setVisible(idle)
        self.save.setVisible(not idle)
        enable(self.save, None if model else "There is no model yet.", "Save this model to a file")
        same = self.state.run.parameters == feature.query
        enable(self.from_run, "These are its values." if same else None, "To compare with it")
        self._describe()

    def _describe(self) -> None:
        feature, space = self.feature, self.feature.space
        if space is None:
            self.notice.say(feature.why_no_model(), "warning")
        elif warnings := space.warnings(feature.query):
            outside = space.outside(feature.query)
            short = f"Extrapolating: {', '.join(outside)} outside the training range."
            brief = len(outside) < 2 and len(warnings[0]) < _NOTICE_LETTERS
            self.notice.say(warnings[0] if brief or not outside else short, "warning")
        elif run := feature.matching_run():
            seen = (
                "The model has seen it." if run.split == "train" else "The model has not seen it."
            )
            self.notice.say(f"These are the parameters of {run.name}. {seen}", "note")
        else:
            nearest = space.runs[int(space.distances(feature.query).argmin())]
            self.notice.say(f"Inside the training range. The nearest run is {nearest}.", "note")

    def _make_rows(self) -> None:
        while (item := self._grid.takeAt(0)) is not None:
            if (widget := item.widget()) is not None:
                widget.deleteLater()
        self._dials = self.feature.dials
        self.rows = {dial.name: ParameterRow(self.feature, dial) for dial in self._dials}
        for number, (name, each) in enumerate(self.rows.items()):
            short = self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, WIDTH // 4)
            label = Label(short)
            label.setToolTip(plain_tip(name))
            self._grid.addWidget(label, number, 0)
            self._grid.addWidget(each, number, 1)
            each.ensurePolished()
        heights = [each.sizeHint().height() + 3 for each in self.rows.values()]
        self._scroll.setFixedHeight(sum(heights[:_ROWS_SHOWN]))

    def _choose(self, choice: Chosen) -> None:
        self.feature.choose(choice[0], choice[1] or self.feature.angle)

    def _save(self) -> None:
        if (model := self.feature.model()) is not None:

            def write(path: Path, overwrite: bool, _: Report) -> None:
                save_model(model, path, overwrite)

            save(self, self.state, f"{model.kind}_model", {".h5": "Modescope model"}, write)

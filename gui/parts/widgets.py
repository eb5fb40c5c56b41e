"""Labels, buttons, layouts and sliders in the house style."""

from collections.abc import Callable, Iterable, Sequence
from html import escape
from typing import Any, Literal

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import (
    QAbstractItemView,
    QBoxLayout,
    QComboBox,
    QHeaderView,
    QLabel,
    QLayout,
    QPushButton,
    QSizePolicy,
    QSlider,
    QSpinBox,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

Role = Literal["", "heading", "title", "note", "warning"]
Item = QWidget | QLayout | str | None
"""In a layout: a widget, a layout, the text of a label, or None for empty space that stretches."""


class Label(QLabel):
    """Plain text, whatever a field or a run is called."""

    def __init__(self, text: str = "", role: Role = "", wrap: bool = False) -> None:
        super().__init__(text)
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(wrap)
        self.setProperty("role", role)

    def say(self, text: str, role: Role | None = None) -> None:
        self.setText(text)
        if role is not None and role != self.property("role"):
            self.setProperty("role", role)
            self.style().polish(self)


class Line(Label):
    """One line that changes often. It takes the width it is given and ends in ... if cut short."""

    def __init__(self, text: str = "", role: Role = "") -> None:
        super().__init__(text, role)
        self.full_text = text
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def setText(self, text: str) -> None:
        self.full_text = text
        shown = self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, self.width())
        super().setText(shown)
        self.setToolTip("" if shown == text else plain_tip(text))

    def clear(self) -> None:
        self.setText("")

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.setText(self.full_text)


def plain_tip(text: str) -> str:
    """Text for a tooltip, which would otherwise read markup."""
    return f"<p>{escape(text)}</p>"


def button(text: str, clicked: Callable[[], object], tip: str = "") -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tip)
    made.clicked.connect(lambda: clicked())
    return made


def enable(widget: QWidget, why_not: str | None, tip: str = "") -> None:
    """Enable a control, or disable it with the reason as its tooltip."""
    widget.setEnabled(not why_not)
    widget.setToolTip(why_not or tip)


def row(*items: Item | tuple[Item, int], margin: int = 0) -> QBoxLayout:
    """Items from left to right; a pair is an item and its stretch."""
    return _box(QBoxLayout.Direction.LeftToRight, items, margin)


def column(*items: Item | tuple[Item, int], margin: int = 0) -> QBoxLayout:
    return _box(QBoxLayout.Direction.TopToBottom, items, margin)


def holder(layout: QLayout) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def _box(
    direction: QBoxLayout.Direction, items: Iterable[Item | tuple[Item, int]], margin: int
) -> QBoxLayout:
    box = QBoxLayout(direction)
    box.setContentsMargins(margin, margin, margin, margin)
    box.setSpacing(5)
    for entry in items:
        item, stretch = entry if isinstance(entry, tuple) else (entry, 0)
        if item is None:
            box.addStretch(1)
        elif isinstance(item, QLayout):
            box.addLayout(item, stretch)
        else:
            box.addWidget(Label(item) if isinstance(item, str) else item, stretch)
    return box


class Choice(QComboBox):
    """A drop-down list of (text, value). `chosen` gives the value, and only for the user's acts."""

    chosen = Signal(object)

    def __init__(self, options: Iterable[tuple[str, Any]] = ()) -> None:
        super().__init__()
        self._options: list[tuple[str, Any]] = []
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.setMaxVisibleItems(25)
        self.offer(options)
        self.activated.connect(self._announce)

    @property
    def value(self) -> Any:
        return self._options[self.currentIndex()][1] if self._options else None

    def offer(self, options: Iterable[tuple[str, Any]]) -> None:
        """Replace the options, keeping the current value if it is among them."""
        listed, value = list(options), self.value
        if listed != self._options:
            self._options = listed
            self.clear()
            self.addItems([text for text, _ in listed])
            self.select(value)

    def select(self, value: Any) -> None:
        values = [each for _, each in self._options]
        self.setCurrentIndex(values.index(value) if value in values else 0)

    def _announce(self) -> None:
        self.chosen.emit(self.value)


class Slider(QWidget):
    """A slider with a number box. `moved` is emitted only for the user's acts."""

    moved = Signal(int)

    def __init__(self, name: str) -> None:
        super().__init__()
        self.slider, self.box = QSlider(Qt.Orientation.Horizontal), QSpinBox()
        self.slider.setMinimumWidth(80)
        self.slider.setAccessibleName(name)
        self.box.setKeyboardTracking(False)
        self.setLayout(row(name, (self.slider, 1), self.box))
        self.slider.valueChanged.connect(self.moved)
        self.box.valueChanged.connect(self.moved)

    def set(self, value: int, low: int, high: int) -> None:
        for control in (self.slider, self.box):
            with QSignalBlocker(control):
                if (control.minimum(), control.maximum()) != (low, high):
                    control.setRange(low, high)
                if control.value() != value:
                    control.setValue(value)


class Table(QTableWidget):
    """Rows of text that are selected whole, and not edited unless a caller allows it."""

    def __init__(self) -> None:
        super().__init__()
        self._headings: Sequence[str] = ()
        self._most_rows = 0
        self.horizontalHeader().setMaximumSectionSize(240)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().setMinimumSectionSize(24)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)

    def fill(self, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        """Show `rows`, touching only the cells that differ, so that it can follow a drag."""
        reshaped = headings != self._headings or len(rows) != self.rowCount()
        with QSignalBlocker(self):
            if reshaped:
                self._headings = headings
                self.setColumnCount(len(headings))
                self.setRowCount(len(rows))
                self.setHorizontalHeaderLabels(list(headings))
            for i, cells in enumerate(rows):
                for j, text in enumerate(cells):
                    if (item := self.item(i, j)) is None:
                        self.setItem(i, j, QTableWidgetItem(text))
                    elif item.text() != text:
                        item.setText(text)
        if reshaped:
            self._fit()

    def show_all_rows(self, most: int = 12) -> None:
        """Be just as tall as the rows, up to `most` of them."""
        self._most_rows = most
        self._fit()

    def share_width(self) -> None:
        """Give all columns the same width, whatever they hold."""
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.horizontalHeader().setObjectName("compact")

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._fit()  # The theme's padding is known only now.

    def _fit(self) -> None:
        header = self.horizontalHeader()
        if header.count() and header.sectionResizeMode(0) != QHeaderView.ResizeMode.Stretch:
            header.setStretchLastSection(False)
            header.resizeSections(QHeaderView.ResizeMode.ResizeToContents)
            header.setStretchLastSection(True)
        if self._most_rows:
            rows = (
                min(self._most_rows, self.rowCount()) * self.verticalHeader().defaultSectionSize()
            )
            self.setFixedHeight(header.sizeHint().height() + rows + 2)

    def selected_rows(self) -> list[int]:
        return sorted(index.row() for index in self.selectionModel().selectedRows())

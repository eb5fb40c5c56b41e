"""The palette from which new sensors are dragged."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QGridLayout, QPushButton, QWidget

from modescope.gui.parts.field_maps import FieldMaps
from modescope.gui.state.sensing.layout import Layout

_PER_ROW = 4


class Chip(QPushButton):
    """Dragged onto a map, it becomes a sensor there. Clicked, it becomes one mid-view."""

    def __init__(self, maps: FieldMaps, layout: Layout, field: str, component: int | None) -> None:
        super().__init__("+ " + maps.state.quantity_name(component, field).replace("&", "&&"))
        self._maps, self._layout, self._kind = maps, layout, (field, component)
        self.setMinimumWidth(min(110, self.fontMetrics().horizontalAdvance(self.text()) + 14))
        self.setCursor(Qt.CursorShape.OpenHandCursor)
        self.setToolTip("Drag onto a map to add a sensor")
        self.clicked.connect(self._add_mid_view)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        over = self._maps.position_at(event.globalPosition().toPoint()) is not None
        self.setCursor(Qt.CursorShape.CrossCursor if over else Qt.CursorShape.ClosedHandCursor)
        super().mouseMoveEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.setCursor(Qt.CursorShape.OpenHandCursor)
        if (position := self._maps.position_at(event.globalPosition().toPoint())) is not None:
            self._layout.add(*self._kind, position)
        super().mouseReleaseEvent(event)

    def _add_mid_view(self) -> None:
        view = self._maps.maps[0].plot.vb.viewRect()
        # Each further one lands a little to the right, not on top of the last.
        x = view.center().x() + 0.04 * view.width() * (len(self._layout.placed) % 10 - 2)
        self._layout.add(*self._kind, self._maps.state.canvas.to_space(x, view.center().y()))


class Palette(QWidget):
    def __init__(self, maps: FieldMaps, layout: Layout) -> None:
        super().__init__()
        self.chips = [
            Chip(maps, layout, name, component)
            for name, info in maps.state.dataset.fields.items()
            for component in (range(info.components) or [None])
        ]
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(3)
        for number, chip in enumerate(self.chips):
            grid.addWidget(chip, *divmod(number, _PER_ROW))

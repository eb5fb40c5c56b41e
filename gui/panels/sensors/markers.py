"""Sensors as things to grab on the maps."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QObject, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QFont, QPainter, QPainterPath
from PySide6.QtWidgets import QGraphicsSceneMouseEvent

from modescope.core.models.sensing.sensor import sensor_names
from modescope.gui.parts.field_maps import FieldMap, FieldMaps
from modescope.gui.state.sensing.layout import Layout
from modescope.gui.state.sensing.placing import Placing

_RADIUS = 10


class Marker(pg.GraphicsObject):  # type: ignore[misc]
    """A labelled disc of constant size on the screen. Without a label, a small diamond."""

    clicked = Signal()
    dragged = Signal(QPointF, bool, bool)  # to where; whether the drag starts; whether with Shift
    released = Signal()

    def __init__(self, box: pg.ViewBox) -> None:
        # Beside the view box and not in it, which would cut a marker on a wall in half.
        super().__init__(box.parentItem())
        self._box, self.position, self._wanted = box, QPointF(), False
        box.sigTransformChanged.connect(self._follow_view)
        box.geometryChanged.connect(self._follow_view)
        self.hide()
        self.setCursor(Qt.CursorShape.OpenHandCursor)
        self._look: tuple[str, QColor, bool] = "", QColor("white"), False
        self._grip, self._moving = QPointF(), False
        self.setAcceptedMouseButtons(Qt.MouseButton.LeftButton)

    def dress(self, label: str, colour: QColor, selected: bool) -> None:
        if self._look != (label, colour, selected):
            self._look = label, colour, selected
            self.update()

    def show_at(self, position: Sequence[float] | None) -> None:
        """Put it at a position on the map, or with None hide it."""
        self._wanted = position is not None
        self.position = self.position if position is None else QPointF(*position)
        self._follow_view()

    def _follow_view(self) -> None:
        in_box = self._box.mapFromView(self.position)
        self.setPos(in_box + self._box.pos())
        # One in the hand stays, or it would lose the mouse.
        in_view = self._moving or self._box.rect().adjusted(-1, -1, 1, 1).contains(in_box)
        self.setVisible(self._wanted and in_view)

    def boundingRect(self) -> QRectF:
        return QRectF(-_RADIUS - 3, -_RADIUS - 3, 2 * _RADIUS + 6, 2 * _RADIUS + 6)

    def shape(self) -> QPainterPath:
        disc, reach = QPainterPath(), _RADIUS + 1 if self._look[0] else 8
        disc.addEllipse(QPointF(), reach, reach)
        return disc

    def paint(self, painter: QPainter, *_: object) -> None:
        label, colour, selected = self._look
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setBrush(colour)
        if not label:
            painter.setPen(pg.mkPen("k"))
            painter.drawPolygon([QPointF(*at) for at in ((0, -6), (6, 0), (0, 6), (-6, 0))])
            return
        painter.setPen(pg.mkPen("w", width=3 if selected else 1.3))
        painter.drawEllipse(QPointF(), _RADIUS, _RADIUS)
        font = QFont(painter.font())
        font.setPixelSize(10)
        font.setBold(True)
        painter.setFont(font)
        painter.setPen(pg.mkPen("k" if colour.lightness() > 150 else "w"))
        painter.drawText(self.boundingRect(), Qt.AlignmentFlag.AlignCenter, label)

    # Qt's own events, since pyqtgraph's drags skip fast moves and can miss the press.
    def mousePressEvent(self, event: QGraphicsSceneMouseEvent) -> None:
        self._grip = self.position - self._box.mapSceneToView(event.scenePos())
        self._moving = False
        self.clicked.emit()

    def mouseMoveEvent(self, event: QGraphicsSceneMouseEvent) -> None:
        travel = event.scenePos() - event.buttonDownScenePos(Qt.MouseButton.LeftButton)
        if self._moving or travel.manhattanLength() > 2:
            starts, self._moving = not self._moving, True
            shift = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
            to = self._box.mapSceneToView(event.scenePos()) + self._grip
            self.dragged.emit(to, starts, shift)

    def mouseReleaseEvent(self, event: QGraphicsSceneMouseEvent) -> None:
        self._moving = False
        self.released.emit()


class Markers(QObject):
    """One marker per sensor on each map, and a diamond at their centre that moves them all."""

    def __init__(self, maps: FieldMaps, layout: Layout, placing: Placing) -> None:
        super().__init__(maps)
        self._maps, self._layout, self._placing = maps, layout, placing
        self.discs: list[list[Marker]] = []
        """By sensor, then by map."""
        self.centre = self._make(None, maps.maps[0])
        self._start = np.empty((0, 2))
        self._together = False

    def follow(self, shown: bool) -> None:
        layout, state = self._layout, self._maps.state
        while len(self.discs) < len(layout.placed):
            self.discs.append([self._make(len(self.discs), each) for each in self._maps.maps])
        positions, names = self._positions(), sensor_names(layout.sensors)
        for index, discs in enumerate(self.discs):
            for disc in discs:
                disc.show_at(positions[index] if shown and index < len(positions) else None)
                if index < len(positions):
                    placed, name = layout.placed[index], names[index]
                    label = (
                        name if len(name) <= 3 else name[0] + name.removeprefix(placed.sensor.field)
                    )
                    colour = state.theme.colour(index if placed.on else "faint")
                    disc.dress(label, colour, index == layout.selected)
                    disc.setZValue(10 + (index == layout.selected))
                    # Sensors in other slices of a volume stay visible, faintly.
                    disc.setOpacity(
                        1 if state.canvas.passes_through(placed.sensor.position) else 0.35
                    )
        self.centre.show_at(positions.mean(axis=0) if shown and len(positions) > 1 else None)
        self._maps.markers = [
            (name, x, y) for name, (x, y) in zip(names, positions.tolist(), strict=True) if shown
        ]

    def _positions(self) -> Any:
        flatten = self._maps.state.canvas.from_space
        return np.array([flatten(sensor.position) for sensor in self._layout.sensors]).reshape(
            -1, 2
        )

    def _make(self, index: int | None, on: FieldMap) -> Marker:
        marker = Marker(on.plot.vb)
        marker.setZValue(9 if index is None else 10)
        marker.setToolTip("Drag to move all sensors" if index is None else "")
        marker.clicked.connect(partial(self._layout.select, index))
        marker.dragged.connect(partial(self._drag, index))
        marker.released.connect(self._release)
        return marker

    def _drag(self, index: int | None, to: QPointF, starts: bool, shift: bool) -> None:
        layout, canvas = self._layout, self._maps.state.canvas
        if starts:
            self._start, self._together = self._positions(), shift or index is None
        elif not layout.dragging:
            return  # An undo or a deletion has ended this drag.
        if index is not None and not self._together:
            layout.drag({index: canvas.to_space(to.x(), to.y())})
            if starts:
                self._placing.start_help(index)
        else:
            anchor = self._start.mean(axis=0) if index is None else self._start[index]
            moved = self._start + (to.x(), to.y()) - anchor
            layout.drag(
                {
                    i: canvas.to_space(moved[i, 0], moved[i, 1], s.position)
                    for i, s in enumerate(layout.sensors)
                }
            )

    def _release(self) -> None:
        self._layout.release()
        self._placing.stop_help()

"""The page that finds the best positions, and the zones that it draws on the maps."""

import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import (
    QCheckBox,
    QGraphicsRectItem,
    QGraphicsSceneMouseEvent,
    QLineEdit,
    QSpinBox,
    QWidget,
)

from modescope.core.errors import ModescopeError
from modescope.core.figures.charts import with_units
from modescope.core.figures.sensing import count_chart
from modescope.core.models.sensing.sensor import MAX_SENSORS
from modescope.core.numbers import parse_number
from modescope.gui.parts.comparison import percent
from modescope.gui.parts.field_maps import FieldMaps
from modescope.gui.parts.line_plot import LinePlot
from modescope.gui.parts.widgets import Label, button, column, enable, row
from modescope.gui.state.sensing.placing import Placing


class ZonePen(pg.GraphicsObject):  # type: ignore[misc]
    """While visible, it lies over a whole map and turns a drag into a rectangle."""

    drawn = Signal(QRectF)

    def __init__(self, area: QRectF) -> None:
        super().__init__()
        self._area, self._sketch = area, QGraphicsRectItem(self)
        self._sketch.setPen(pg.mkPen("w", style=Qt.PenStyle.DashLine))
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setZValue(20)
        self._corner = QPointF()

    def boundingRect(self) -> QRectF:
        return self._area

    def paint(self, painter: QPainter, *_: object) -> None:
        """Only the sketch is seen."""

    def mousePressEvent(self, event: QGraphicsSceneMouseEvent) -> None:
        self._corner = event.pos()

    def mouseMoveEvent(self, event: QGraphicsSceneMouseEvent) -> None:
        self._sketch.setRect(QRectF(self._corner, event.pos()).normalized())

    def mouseReleaseEvent(self, event: QGraphicsSceneMouseEvent) -> None:
        if not (rectangle := self._sketch.rect()).isEmpty():
            self._sketch.setRect(QRectF())
            self.drawn.emit(rectangle)


class PlacementPage(QWidget):
    def __init__(self, maps: FieldMaps, placing: Placing) -> None:
        super().__init__()
        self._maps, self._placing, state = maps, placing, placing.state
        self.draw_zone = button("Draw a zone", self.follow, "Then drag on a map")
        self.draw_zone.setCheckable(True)
        self.clear = button("Clear zones", lambda: placing.set_region(zones=()))
        self.walls, self.spacing = QCheckBox("Walls only"), QLineEdit()
        self.spacing.setMaximumWidth(70)
        self.hint = QCheckBox("While dragging, map where it helps")
        self.hint.setChecked(placing.show_help)
        self.count = QSpinBox(minimum=1, maximum=MAX_SENSORS, value=3, suffix=" sensors")
        self.search = button("Find the best", lambda: placing.place(self.count.value()))
        self.trace = button("How many?", placing.trace_curve)
        self.result, self.curve = Label(role="note", wrap=True), LinePlot(state)
        self.setLayout(
            column(
                row(self.draw_zone, self.clear),
                row(
                    self.walls, None, with_units("Spacing", state.dataset.mesh.units), self.spacing
                ),
                self.hint,
                row(self.count, self.search, self.trace),
                self.result,
                (self.curve, 1),
            )
        )
        reach = 10 * float(abs(state.dataset.mesh.bounds).max())
        self._pens = [ZonePen(QRectF(-reach, -reach, 2 * reach, 2 * reach)) for _ in maps.maps]
        for pen, each in zip(self._pens, maps.maps, strict=True):
            each.plot.vb.addItem(pen, ignoreBounds=True)
            pen.drawn.connect(self._add_zone)
            pen.hide()
        self._outlines: list[QGraphicsRectItem] = []
        self._drawn: object = None
        self._counted = 0
        self.walls.clicked.connect(lambda checked: placing.set_region(walls_only=checked))
        self.hint.clicked.connect(lambda checked: setattr(placing, "show_help", checked))
        self.spacing.editingFinished.connect(self._take_spacing)

    def follow(self) -> None:
        placing, layout = self._placing, self._placing.layout
        for pen in self._pens:
            pen.setVisible(self.draw_zone.isChecked())
        if self._counted != len(layout.placed):
            self._counted = len(layout.placed)
            self.count.setValue(self._counted)
        self.walls.setChecked(placing.walls_only)
        if not self.spacing.hasFocus():
            self.spacing.setText(f"{placing.spacing:g}")
        enable(self.clear, None if placing.zones else "Without zones, sensors may go anywhere.")
        why_not = None if layout.study and layout.placed else "Add a sensor of the kind to place."
        enable(
            self.search, why_not, "By cross-validation on the training runs; pinned sensors stay"
        )
        enable(self.trace, why_not, "The error against the number of sensors, each at its best")
        errors = placing.found.errors if placing.found else {}
        figures = ", ".join(f"{name} {percent(error)}" for name, error in errors.items())
        self.result.setText(f"On training runs left out: {figures}" if errors else "")
        self.result.setVisible(bool(errors))
        if placing.curve:
            self.curve.draw(count_chart(placing.curve))
        else:
            self.curve.say("Error against the number of sensors", "press “How many?”")

    def outline_zones(self) -> None:
        canvas, box = self._placing.state.canvas, self._maps.maps[0].plot.vb
        if self._drawn == (self._placing.zones, canvas.axis):
            return
        self._drawn = self._placing.zones, canvas.axis
        while self._outlines:
            box.removeItem(self._outlines.pop())
        for corners in self._placing.zones:
            outline = QGraphicsRectItem(QRectF(*(pg.Point(canvas.from_space(c)) for c in corners)))
            outline.setPen(pg.mkPen("w", style=Qt.PenStyle.DashLine))
            outline.setBrush(pg.mkBrush(255, 255, 255, 50))
            box.addItem(outline, ignoreBounds=True)
            self._outlines.append(outline)

    def _add_zone(self, drawn: QRectF) -> None:
        canvas = self._placing.state.canvas
        # In a volume, a zone reaches right through the slice it was drawn on.
        low = canvas.to_space(drawn.left(), drawn.top(), like=canvas.mesh.bounds[0])
        high = canvas.to_space(drawn.right(), drawn.bottom(), like=canvas.mesh.bounds[1])
        self.draw_zone.setChecked(False)
        self._placing.set_region(zones=(*self._placing.zones, (low, high)))

    def _take_spacing(self) -> None:
        try:
            self._placing.set_region(
                spacing=abs(parse_number(self.spacing.text() or "0", "Spacing"))
            )
        except ModescopeError as error:
            self.spacing.setText(f"{self._placing.spacing:g}")
            self._placing.state.warned.emit(str(error))

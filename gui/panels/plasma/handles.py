"""The profile line, as something to drag on a map."""

import pyqtgraph as pg
from PySide6.QtCore import QObject, QSignalBlocker, Qt

from modescope.core.analysis.profiles import Ends, Line
from modescope.gui.parts.field_maps import FieldMaps
from modescope.gui.state.profile_line import ProfileLine


def drag_handle(symbol: str, size: int, tip: str) -> pg.TargetItem:
    """A marker that shows on any colour map and in either theme."""
    handle = pg.TargetItem(
        size=size,
        symbol=symbol,
        pen=pg.mkPen("k"),
        brush="w",
        hoverPen=pg.mkPen("k"),
        hoverBrush="#ffd54a",
    )
    handle.setZValue(20)
    handle.setToolTip(tip)
    handle.setCursor(Qt.CursorShape.SizeAllCursor)
    return handle


def place(handle: pg.TargetItem, x: float, y: float) -> None:
    """Move a handle that the user is not holding, without its saying so."""
    if not handle.moving:
        with QSignalBlocker(handle):
            handle.setPos(x, y)


class LineHandles(QObject):
    """Draws the line on every map. On the first, either end can be dragged, or the middle."""

    def __init__(self, maps: FieldMaps, profile: ProfileLine) -> None:
        super().__init__(maps)
        self._profile = profile
        self._ends: Ends = ((0, 0), (0, 0))
        tip = "Drag to move this end of the profile"
        self.start, self.end = drag_handle("o", 7, tip), drag_handle("o", 7, tip)
        self.middle = drag_handle("d", 10, "Drag to shift the whole line")
        self._curves = []
        for each in maps.maps:
            for pen in (pg.mkPen(0, 0, 0, 140, width=3), pg.mkPen("w")):
                self._curves.append(pg.PlotCurveItem(pen=pen))
                each.plot.addItem(self._curves[-1], ignoreBounds=True)
        for handle in (self.start, self.middle, self.end):
            maps.maps[0].plot.addItem(handle, ignoreBounds=True)
            handle.sigPositionChanged.connect(self._dragged)
            handle.sigPositionChangeFinished.connect(self._dropped)
        self.draw(None)

    def draw(self, line: Line | None) -> None:
        for item in (*self._curves, self.start, self.middle, self.end):
            item.setVisible(line is not None)
        if line is None or line.ends == self._ends:
            return
        (x, y), (x_end, y_end) = self._ends = line.ends
        for curve in self._curves:
            curve.setData([x, x_end], [y, y_end])
        place(self.start, x, y)
        place(self.middle, (x + x_end) / 2, (y + y_end) / 2)
        place(self.end, x_end, y_end)

    def _dragged(self, handle: pg.TargetItem) -> None:
        start, end = (pg.Point(point) for point in self._ends)
        if handle is self.middle:
            shift = handle.pos() - (start + end) / 2
            start, end = start + shift, end + shift
        elif handle is self.start:
            start = handle.pos()
        else:
            end = handle.pos()
        self._profile.move(((start.x(), start.y()), (end.x(), end.y())))

    def _dropped(self) -> None:
        self._profile.settle(self._profile.ends)

"""A `Chart` on the screen."""

from html import escape

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtGui import QPainterPath
from PySide6.QtWidgets import QGraphicsPathItem, QLabel, QSizePolicy

from modescope.core.arrays import Array
from modescope.core.figures.charts import Chart, Curve
from modescope.gui.parts.plot_card import PlotCard
from modescope.gui.state.state import State

_PEN_STYLES = {
    "solid": Qt.PenStyle.SolidLine,
    "dashed": Qt.PenStyle.DashLine,
    "dotted": Qt.PenStyle.DotLine,
}
_GLYPHS = {"solid": "━━", "dashed": "╍╍", "dotted": "•••", "points": "●"}


class LinePlot(PlotCard):
    """Call `draw` as often as you like: items are reused while the curves keep their look.

    `set_cursor` shows a vertical line that the user can drag, which emits `cursor_moved`.
    """

    cursor_moved = Signal(float)

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.chart: Chart | None = None
        self._look: object = None
        self._items: list[tuple[pg.GraphicsObject, QGraphicsPathItem]] = []
        self._marks: list[pg.InfiniteLine] = []
        self._zoomed = False
        self._limits: list[tuple[float, float] | None] = [None, None]
        self._legend = QLabel(wordWrap=True)
        self._legend.setFont(self.small_font)
        self._legend.setTextFormat(Qt.TextFormat.RichText)
        self._legend.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.box.insertWidget(1, self._legend)
        self.cursor_line = pg.InfiniteLine(movable=True)
        self.cursor_line.setCursor(Qt.CursorShape.SizeHorCursor)
        self.cursor_line.hide()
        self.cursor_line.sigDragged.connect(self._cursor_dragged)
        self.plot.addItem(self.cursor_line, ignoreBounds=True)
        self.plot.setContentsMargins(0, 7, 14, 0)
        self.plot.vb.disableAutoRange()
        self.plot.vb.sigRangeChangedManually.connect(self._keep_zoom)
        self.view.scene().sigMouseMoved.connect(self._read_out)
        self.restyle()

    def draw(self, chart: Chart) -> None:
        self.chart = chart
        self.title.setText(chart.title)
        relabelled = self.label_axis("bottom", chart.x_label) | self.label_axis(
            "left", chart.y_label
        )
        look = (
            [(c.name, c.colour, c.style, c.legend) for c in chart.curves],
            [name for _, name in chart.marks],
            (chart.log_x, chart.log_y),
        )
        if look != self._look:
            self._look = look
            self._rebuild(chart)
        shown: list[list[Array]] = [[], []]
        for curve, (item, band) in zip(chart.curves, self._items, strict=True):
            x, y = _on_axis(curve.x, chart.log_x), _on_axis(curve.y, chart.log_y)
            if curve.style == "points":
                item.setData(x[np.isfinite(x + y)], y[np.isfinite(x + y)])
            else:
                item.setData(x, y, connect="finite")
            edges = [_on_axis(edge, chart.log_y) for edge in curve.band or ()]
            band.setPath(_band_path(x, *edges) if edges else QPainterPath())
            shown[0].append(x)
            shown[1] += [y, *edges]
        for line, (position, _) in zip(self._marks, chart.marks, strict=True):
            line.setPos(float(_on_axis(np.array(position), chart.log_x)))
        if chart.x_range:
            shown[0] = [_on_axis(np.array(chart.x_range), chart.log_x)]
        if chart.y_range:
            shown[1] = [_on_axis(np.array(chart.y_range), chart.log_y)]
        if relabelled:
            self._zoomed, self._limits = False, [None, None]
        if not self._zoomed:
            self._frame(shown)

    def say(self, title: str, why: str) -> None:
        """Show no curves, and the reason."""
        self.draw(Chart(title, "", ""))
        self._legend.setText(f'<span style="color:{self.state.theme.faint}">{escape(why)}</span>')
        self._legend.show()
        self._look = None
        self.set_cursor(None)

    def set_cursor(self, x: float | None) -> None:
        self.cursor_line.setVisible(x is not None)
        if x is not None and self.chart:
            self.cursor_line.setPos(float(_on_axis(np.array(x), self.chart.log_x)))

    def content(self) -> Chart | None:
        return self.chart if self.chart and self.chart.curves else None

    def reset_view(self) -> None:
        self._zoomed, self._limits = False, [None, None]
        if self.chart and self.chart.curves:
            self.draw(self.chart)

    def restyle(self) -> None:
        super().restyle()
        self.cursor_line.setPen(pg.mkPen(self.state.theme.accent, width=2))
        self.cursor_line.setHoverPen(pg.mkPen(self.state.theme.accent, width=4))
        self._look = None
        if self.chart and self.chart.curves:
            self.draw(self.chart)

    def _rebuild(self, chart: Chart) -> None:
        for item in (*(part for pair in self._items for part in pair), *self._marks):
            self.plot.vb.removeItem(item)
        theme = self.state.theme
        self._items = [self._make(curve) for curve in chart.curves]
        pen = pg.mkPen(theme.faint, style=Qt.PenStyle.DashDotLine)
        self._marks = [pg.InfiniteLine(pen=pen) for _ in chart.marks]
        for item in (*(part for pair in self._items for part in pair), *self._marks):
            self.plot.vb.addItem(item, ignoreBounds=True)
        for side, log in (("bottom", chart.log_x), ("left", chart.log_y)):
            self.plot.getAxis(side).setLogMode(log)
            self.plot.getAxis(side).setVisible(bool(chart.curves))
        entries = [
            (theme.colour(curve.colour).name(), _GLYPHS[curve.style], curve.name)
            for curve in chart.curves
            if curve.legend
        ] + [(theme.faint, "┆", name) for name in dict.fromkeys(n for _, n in chart.marks)]
        self._legend.setText(
            "&nbsp; ".join(
                f'<span style="color:{colour}">{glyph}</span>&nbsp;'
                + escape(name).replace(" ", "&nbsp;")
                for colour, glyph, name in entries
            )
        )
        self._legend.setVisible(bool(entries))

    def _make(self, curve: Curve) -> tuple[pg.GraphicsObject, QGraphicsPathItem]:
        colour = self.state.theme.colour(curve.colour)
        if curve.style == "points":
            item = pg.ScatterPlotItem(size=7, pen=None, brush=colour)
        else:
            # Qt draws a pen of one pixel many times faster than a wider one.
            width = 1.6 if curve.style == "solid" and curve.legend else 1
            item = pg.PlotCurveItem(
                pen=pg.mkPen(colour, width=width, style=_PEN_STYLES[curve.style])
            )
            item.setSegmentedLineMode("on" if width > 1 and len(curve.x) > 200 else "off")
        colour.setAlpha(55)
        band = QGraphicsPathItem()
        band.setPen(Qt.PenStyle.NoPen)
        band.setBrush(colour)
        band.setZValue(-1)
        return item, band

    def _frame(self, shown: list[list[Array]]) -> None:
        """Fit the axes to the data, but hold them still while the data fill most of them."""
        for axis, arrays in enumerate(shown):
            values = np.concatenate([np.empty(0), *arrays])
            if not (values := values[np.isfinite(values)]).size:
                continue
            low, high, held = float(values.min()), float(values.max()), self._limits[axis]
            if held and held[0] <= low and high <= held[1] and high - low > 0.6 * np.ptp(held):
                continue
            margin = (0.08 if axis else 0.02) * (high - low) or 0.01 * abs(low) or 0.5
            self._limits[axis] = low - margin, high + margin
            fit = self.plot.vb.setYRange if axis else self.plot.vb.setXRange
            fit(low - margin, high + margin, padding=0)

    def _keep_zoom(self) -> None:
        self._zoomed = True

    def _cursor_dragged(self) -> None:
        x = float(self.cursor_line.value())
        self.cursor_moved.emit(10**x if self.chart and self.chart.log_x else x)

    def _read_out(self, position: QPointF) -> None:
        if (chart := self.content()) and self.plot.vb.sceneBoundingRect().contains(position):
            point = self.plot.vb.mapSceneToView(position)
            x = np.power(10.0, point.x()) if chart.log_x else point.x()
            y = np.power(10.0, point.y()) if chart.log_y else point.y()
            self.state.told.emit(f"{chart.x_label} = {x:.4g}    {chart.y_label} = {y:.4g}")


def _on_axis(values: Array, log: bool) -> Array:
    values = np.asarray(values, float)
    return np.log10(np.where(values > 0, values, np.nan)) if log else values


def _band_path(x: Array, low: Array, high: Array) -> QPainterPath:
    known = np.isfinite(x + low + high)
    x, low, high = x[known], low[known], high[known]
    path: QPainterPath = pg.arrayToQPath(np.append(x, x[::-1]), np.append(low, high[::-1]))
    return path

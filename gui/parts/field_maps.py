"""Maps of fields over the mesh, linked in zoom and cursor."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPoint, QPointF, QRectF, Qt, QTimer
from PySide6.QtGui import QHideEvent, QMouseEvent, QPainter, QResizeEvent
from PySide6.QtWidgets import QApplication, QGraphicsPathItem, QGridLayout, QMenu, QWidget

from modescope.core.analysis.canvas import Canvas
from modescope.core.analysis.raster import Raster, rasterise
from modescope.core.arrays import Array
from modescope.core.figures.charts import Layer, Maps, Scale, with_units
from modescope.core.progress import Report
from modescope.gui.parts.colours import ColourBar, ScaleDialog, colour_table, table_entries
from modescope.gui.parts.plot_card import PlotCard
from modescope.gui.parts.saving import save
from modescope.gui.parts.widgets import Label
from modescope.gui.state.state import State

_AXIS_PIXELS = 28
# What axes, title and colour bar take from a map, with the bar beside it and below it.
_MARGIN_PIXELS = {False: np.array([146, 65]), True: np.array([75, 120])}


class FieldMap(PlotCard):
    """One map of a `FieldMaps`. Add items of your own to `plot`, in the canvas's coordinates."""

    def __init__(self, group: "FieldMaps") -> None:
        super().__init__(group.state)
        self._group = group
        self.layer: Layer | None = None
        self.values: Array | None = None
        self._quantity = Label()
        self._quantity.setContentsMargins(8, 0, 2, 0)
        self.heading.insertWidget(1, self._quantity)
        self.image = pg.ImageItem()
        self.bar = ColourBar(self.plot, below=False)
        self.walls, self._shadow, self.separatrix = (QGraphicsPathItem() for _ in range(3))
        self.cross = pg.ScatterPlotItem([0], [0], symbol="+", size=13, pen="k", brush="w")
        self.cross.hide()
        for item in (self.image, self.walls, self._shadow, self.separatrix, self.cross):
            self.plot.addItem(item, ignoreBounds=True)
        self.plot.vb.setAspectLocked()
        self.plot.vb.disableAutoRange()
        self.plot.getAxis("left").setWidth(56)
        self.plot.setContentsMargins(0, 7, 0, 0)
        self.view.setRenderHint(QPainter.RenderHint.Antialiasing)
        self.restyle()

    def restyle(self) -> None:
        super().restyle()
        self.style_axis(self.bar.axis)
        self.walls.setPen(pg.mkPen(self.state.theme.faint))
        self.separatrix.setPen(pg.mkPen("w"))
        self._shadow.setPen(pg.mkPen(0, 0, 0, 110, width=3))

    def show_bottom_axis(self, labelled: bool) -> None:
        axis = self.plot.getAxis("bottom")
        axis.setStyle(showValues=labelled)
        axis.label.setOpacity(labelled)
        axis.setHeight(6 + _AXIS_PIXELS * labelled)

    def place_bar(self, below: bool) -> None:
        if below != self.bar.below:
            self.bar.remove()
            self.bar = ColourBar(self.plot, below)
            self.style_axis(self.bar.axis)

    def set_canvas(self, canvas: Canvas) -> None:
        for item, segments in ((self.walls, canvas.walls), (self.separatrix, canvas.separatrix)):
            item.setPath(pg.arrayToQPath(*segments.reshape(-1, 2).T, connect="pairs"))
        self._shadow.setPath(self.separatrix.path())
        for side, name in zip(("bottom", "left"), canvas.axis_names, strict=True):
            self.label_axis(side, with_units(name, canvas.mesh.units))

    @property
    def painted_as_wanted(self) -> bool:
        return self.layer is not None and self.bar.scale == self._scale(self.layer)

    def _scale(self, layer: Layer) -> Scale:
        return self.state.scales.get(layer.scale.key, layer.scale)

    def paint_layer(self, raster: Raster) -> None:
        self.image.setVisible(self.values is not None)
        if self.layer is None:
            return
        scale = self._scale(self.layer)
        self.bar.set(scale)
        self._quantity.setText("" if self.bar.below else scale.label)
        if self.values is None:
            return
        if len(self.values) < raster.cells.size:
            entries = np.append(table_entries(self.values, scale), np.uint8(0)).take(raster.cells)
        else:
            entries = table_entries(self.values.take(raster.cells), scale) * (raster.cells >= 0)
        self.image.setImage(entries, autoLevels=False, lut=colour_table(scale.colours))
        self.image.setRect(QRectF(*raster.bounds[0], *np.ptp(raster.bounds, axis=0)))

    def content(self) -> Maps | None:
        return self._group.content()

    def reset_view(self) -> None:
        self._group.reset_view()

    def menu(self) -> QMenu:
        menu = super().menu()
        menu.addAction("Colour scale…", self.edit_scale).setEnabled(self.values is not None)
        if self._group.animation() and len(self.state.run.times) > 1:
            action = menu.addAction("Save animation…", self._group.save_animation)
            action.setEnabled(self.values is not None)
        return menu

    def edit_scale(self) -> None:
        if self.layer is not None:
            ScaleDialog(self, self.state, self.layer).show()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.edit_scale()


class FieldMaps(QWidget):
    """`count` maps in as many columns as fit the geometry best.

    `animation` may return a function from frame number to layers, for a worker to call.
    `markers` are named positions to draw on saved figures.
    """

    def __init__(self, state: State, count: int) -> None:
        super().__init__()
        self.state = state
        self.animation: Callable[[], Callable[[int], Sequence[Layer]] | None] = lambda: None
        self.markers: Sequence[tuple[str, float, float]] = ()
        self.maps = [FieldMap(self) for _ in range(count)]
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(5)
        for number, each in enumerate(self.maps):
            self._grid.addWidget(each, number, 0)
        self._canvas: Canvas | None = None
        self._raster = state.canvas.raster
        self._shown: tuple[Raster, Array] | None = None
        self._zoomed = False
        self._pointer: QPointF | None = None
        self._sharpen = QTimer(self, singleShot=True, interval=80)
        self._sharpen.timeout.connect(self._rasterise_view)
        self._job = f"raster {id(self)}"
        for each in self.maps:
            each.plot.vb.sigRangeChangedManually.connect(self._follow)
            each.plot.vb.sigResized.connect(self._refit)
            each.view.scene().sigMouseMoved.connect(self._point_at)

    def draw(self, layers: Sequence[Layer]) -> None:
        """Show one layer in each map."""
        canvas = self.state.canvas
        if canvas is not self._canvas:
            turned = self._canvas is None or self._canvas.axis != canvas.axis
            self._canvas, self._raster = canvas, canvas.raster
            for each in self.maps:
                each.set_canvas(canvas)
            self._zoomed &= not turned
            for each in self.maps:
                each.values = None  # They lie on the old canvas.
            self._arrange()
            self._refit()
        for each, layer in zip(self.maps, layers, strict=True):
            if each.values is not None and each.layer is layer and each.painted_as_wanted:
                continue
            each.layer, each.values = layer, None
            if layer.values is not None:
                each.values = canvas.on_plane(layer.values, layer.location)
            each.title.setText(layer.title)
            each.paint_layer(self._raster)
        if self._pointer is not None:
            self._read_out(self._pointer)

    def few_cells_shown(self) -> Array | None:
        """The mesh's cells under the pixels, if they are a small part of it."""
        raster, canvas = self._raster, self.state.canvas
        if canvas is not self._canvas or canvas.mesh.n_cells < 3 * raster.cells.size:
            return None
        if self._shown is None or self._shown[0] is not raster:
            cells = raster.cells[raster.cells >= 0]
            self._shown = raster, cells if canvas.cells is None else canvas.cells[cells]
        return self._shown[1]

    def content(self) -> Maps | None:
        layers = [each.layer for each in self.maps if each.layer and each.values is not None]
        if not layers or self._canvas is None:
            return None
        shown = _with_scales(layers, self.state.scales)
        return Maps(self._canvas, shown, self._visible_bounds(), self.markers)

    def save_animation(self) -> None:
        maps, scales, count = self.content(), dict(self.state.scales), len(self.state.run.times)
        if maps is None or (layers_at := self.animation()) is None:
            return

        def write(path: Path, overwrite: bool, progress: Report) -> None:
            from modescope.core.figures.printing import save_animation

            def frame(index: int) -> list[Layer]:
                return _with_scales(layers_at(index), scales)

            save_animation(path, replace(maps, layers=frame(0)), frame, count, overwrite, progress)

        kinds = {".gif": "GIF animation", ".mp4": "MP4 video (needs ffmpeg)"}
        save(self, self.state, f"{self.state.view.run}_{self.state.view.field}", kinds, write)

    def position_at(self, on_screen: QPoint) -> tuple[float, ...] | None:
        """The position in the mesh's coordinates under a point of the screen, if a map is there."""
        for each in self.maps:
            point = each.view.mapToScene(each.view.mapFromGlobal(on_screen))
            if each.plot.vb.sceneBoundingRect().contains(point):
                position = each.plot.vb.mapSceneToView(point)
                return self.state.canvas.to_space(position.x(), position.y())
        return None

    def reset_view(self) -> None:
        self._zoomed = False
        self._refit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def leaveEvent(self, event: QEvent) -> None:
        for each in self.maps:
            each.cross.hide()
        self._stop_reading()

    def hideEvent(self, event: QHideEvent) -> None:
        self._stop_reading()

    def _arrange(self) -> None:
        extent = np.ptp(self.state.canvas.plane.bounds, axis=0)
        room, count = np.array([self.width(), self.height()]), len(self.maps)

        def magnification(choice: tuple[int, bool]) -> float:
            shape = choice[0], -(-count // choice[0])
            return float(((room / shape - _MARGIN_PIXELS[choice[1]]) / extent).min())

        choices = [(columns, False) for columns in range(1, count + 1)] + [(count, True)]
        columns, below = max(choices, key=magnification)
        rows, height = -(-count // columns), (self.height() - _AXIS_PIXELS) // count
        for number, each in enumerate(self.maps):
            self._grid.removeWidget(each)
            self._grid.addWidget(each, *divmod(number, columns))
            # Stacked maps share the lowest one's axis; their pictures keep equal heights.
            labelled = columns > 1 or each is self.maps[-1]
            each.show_bottom_axis(labelled)
            stretch = max(1, height + _AXIS_PIXELS * labelled)
            self._grid.setRowStretch(number, stretch * (number < rows))
            self._grid.setColumnStretch(number, number < columns)
            each.place_bar(below)
            each.paint_layer(self._raster)

    def _refit(self) -> None:
        if not self._zoomed:
            bounds = self.state.canvas.plane.bounds
            for each in self.maps:
                each.plot.vb.setRange(xRange=bounds[:, 0], yRange=bounds[:, 1], padding=0.01)
        self._sharpen.start()

    def _follow(self) -> None:
        self._zoomed = True
        leader = self.sender()
        for each in self.maps:
            if each.plot.vb is not leader:
                each.plot.vb.setRange(leader.viewRect(), padding=0)  # type: ignore[attr-defined]
        wanted, covered = self._visible_bounds(), self._raster.bounds
        if self._canvas and ((wanted[0] < covered[0]).any() or (wanted[1] > covered[1]).any()):
            self._use(self._canvas, self._canvas.raster)
        self._sharpen.start()

    def _visible_bounds(self) -> Array:
        bounds = self.state.canvas.plane.bounds
        visible = np.clip(np.array(self.maps[0].plot.vb.viewRange()).T, bounds[0], bounds[1])
        return np.asarray(visible if (visible[1] > visible[0]).all() else bounds)

    def _rasterise_view(self) -> None:
        """Give each screen pixel its own cell, at any zoom."""
        if (canvas := self._canvas) is None or not self.isVisible():
            return
        box, bounds = self.maps[0].plot.vb, self._visible_bounds()
        pixels = np.array([box.width(), box.height()]) * self.devicePixelRatioF()
        share = np.ptp(bounds, axis=0) / np.ptp(box.viewRange(), axis=1)
        columns, rows = np.clip(np.ceil(pixels * share), 2, 4000).astype(int)
        self.state.jobs.submit(
            self._job,
            lambda _: rasterise(canvas.plane, bounds, columns, rows),
            lambda raster: self._use(canvas, raster),
        )

    def _use(self, canvas: Canvas, raster: Raster) -> None:
        if canvas is self._canvas:
            self._raster = raster
            for each in self.maps:
                each.paint_layer(raster)

    def _point_at(self, position: QPointF) -> None:
        under = next(each for each in self.maps if each.view.scene() is self.sender())
        point = under.plot.vb.mapSceneToView(position)
        inside = self._raster.cell_at(point.x(), point.y()) >= 0
        inside &= under.plot.vb.sceneBoundingRect().contains(position)
        dragging = QApplication.mouseButtons() != Qt.MouseButton.NoButton
        for each in self.maps:
            each.cross.setVisible(inside and not dragging and each is not under)
            each.cross.setPos(point)
        if inside:
            self._read_out(point)
        else:
            self._stop_reading()

    def _stop_reading(self) -> None:
        # The numbers would outlast the frame, the run and even the panel that they came from.
        if self._pointer is not None:
            self._pointer = None
            self.state.told.emit("")

    def _read_out(self, point: QPointF) -> None:
        canvas, cell = self._canvas, self._raster.cell_at(point.x(), point.y())
        if canvas is None or cell < 0:
            self._stop_reading()
            return
        coordinates = zip(
            canvas.mesh.axis_names, canvas.to_space(point.x(), point.y()), strict=True
        )
        parts = [f"{name} = {value:.5g}" for name, value in coordinates]
        parts.append(f"cell {cell if canvas.cells is None else canvas.cells[cell]}")
        for each in self.maps:
            if each.layer and each.values is not None:
                name = each.layer.title.split(" · ")[0]
                parts.append(f"{name}: {each.layer.scale.label} = {each.values[cell]:.6g}")
        self._pointer = point
        self.state.told.emit("     ".join(parts))


def _with_scales(layers: Sequence[Layer], scales: dict[str, Scale]) -> list[Layer]:
    return [replace(layer, scale=scales.get(layer.scale.key, layer.scale)) for layer in layers]

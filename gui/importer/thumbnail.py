"""A small picture of one frame, by which a wrong axis order or equilibrium shows at a glance."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF
from PySide6.QtGui import QImage, QPainter, QPainterPath, QPaintEvent
from PySide6.QtWidgets import QWidget

from modescope.core.importing.preview import Preview
from modescope.gui.parts.colours import colour_table, table_entries


class Thumbnail(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setMinimumSize(300, 130)
        self.shown: Preview | None = None
        self._image, self._separatrix = QImage(), QPainterPath()

    def draw(self, shown: Preview | None) -> None:
        self.shown = shown
        if shown is not None:
            entries = np.append(table_entries(shown.values, shown.scale), np.uint8(0))
            colours = colour_table(shown.scale.colours).view(np.uint32)[entries, 0]
            pixels = colours[shown.canvas.raster.cells]
            rows, columns = pixels.shape
            self._image = QImage(pixels.data, columns, rows, QImage.Format.Format_RGBA8888).copy()
            ends = shown.canvas.separatrix.reshape(-1, 2)
            self._separatrix = pg.arrayToQPath(*ends.T, connect="pairs")
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.shown is None:
            return
        low, high = self.shown.canvas.raster.bounds
        room = np.array([self.width(), self.height()])
        zoom = np.full(2, (room / (high - low)).min())
        # A line of cells would vanish at its true aspect.
        zoom = np.maximum(zoom, 12 / (high - low))
        with QPainter(self) as painter:
            painter.setRenderHints(
                QPainter.RenderHint.SmoothPixmapTransform | QPainter.RenderHint.Antialiasing
            )
            painter.translate(*room / 2)
            painter.scale(zoom[0], -zoom[1])
            painter.translate(*-(low + high) / 2)
            painter.drawImage(QRectF(*low, *(high - low)), self._image)
            painter.strokePath(self._separatrix, pg.mkPen("w"))

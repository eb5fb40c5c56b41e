"""What every plot has: a title, themed axes, and a menu that saves it."""

from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QContextMenuEvent, QFont, QPixmap
from PySide6.QtWidgets import QApplication, QFrame, QMenu, QSizePolicy, QToolButton

from modescope.core.progress import Report
from modescope.gui.parts.axis import Axis
from modescope.gui.parts.saving import save
from modescope.gui.parts.widgets import Line, column, row
from modescope.gui.state.state import State

pg.setConfigOptions(imageAxisOrder="row-major", antialias=True)

_PICTURES = {".pdf": "PDF for print", ".svg": "SVG drawing", ".png": "PNG image, 300 dpi"}


class PlotCard(QFrame):
    """`plot` is the pyqtgraph PlotItem, and `view` the widget that holds it."""

    has_numbers = True

    def __init__(self, state: State) -> None:
        super().__init__()
        self.state = state
        self.setObjectName("card")
        self.setMinimumSize(150, 90)
        self.title = Line(role="heading")
        self.view = pg.GraphicsView()
        # Its hint of 600 x 480 would overrule the stretches in a column of plots.
        self.view.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.view.setFrameShape(QFrame.Shape.NoFrame)
        self.view.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.plot = pg.PlotItem(
            enableMenu=False, axisItems={s: Axis(s) for s in ("left", "bottom")}
        )
        self.plot.hideButtons()
        self.view.setCentralItem(self.plot)
        self._labels: dict[str, str] = {}
        self._more = QToolButton(autoRaise=True)
        self._more.setToolTip("Save, copy or reset this plot")
        self._more.setFixedSize(22, 18)
        self._more.clicked.connect(self._open_menu)
        self.heading = row((self.title, 1), self._more)
        self.box = column(self.heading, (self.view, 1), margin=4)
        self.box.setSpacing(0)
        self.setLayout(self.box)
        self.small_font = QFont(self.font())
        self.small_font.setPointSizeF(0.88 * self.font().pointSizeF())
        state.theme_changed.connect(self.restyle)

    def restyle(self) -> None:
        theme = self.state.theme
        self.view.setBackground(theme.base)
        self._more.setIcon(theme.icon("more"))
        for side in ("left", "bottom"):
            self.style_axis(self.plot.getAxis(side))

    def style_axis(self, axis: pg.AxisItem) -> None:
        axis.setPen(self.state.theme.faint)
        axis.setTextPen(self.state.theme.ink)
        axis.setStyle(tickFont=self.small_font)
        axis.label.setFont(self.small_font)

    def label_axis(self, side: str, text: str) -> bool:
        """Set an axis label; returns whether it changed."""
        if changed := self._labels.get(side) != text:
            self._labels[side] = text
            self.plot.getAxis(side).setLabel(escape(text))
        return changed

    def content(self) -> Any:
        """What `save_figure` needs to draw this plot, or None while there is nothing."""
        raise NotImplementedError

    def picture(self) -> QPixmap:
        return self.grab()

    def reset_view(self) -> None:
        raise NotImplementedError

    def menu(self) -> QMenu:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        entries: dict[str, Callable[[], None]] = {
            "Save figure…": lambda: self._save(_PICTURES),
            "Save numbers…": lambda: self._save({".csv": "CSV table"}),
            "Copy picture": lambda: QApplication.clipboard().setPixmap(self.picture()),
        }
        if not self.has_numbers:
            del entries["Save numbers…"]
        ready = self.content() is not None
        for text, act in entries.items():
            menu.addAction(text, act).setEnabled(ready)
        menu.addAction("Reset view", self.reset_view)
        return menu

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self.menu().popup(event.globalPos())

    def _open_menu(self) -> None:
        self.menu().popup(self._more.mapToGlobal(QPoint(0, self._more.height())))

    def _save(self, kinds: dict[str, str]) -> None:
        content = self.content()

        def write(path: Path, overwrite: bool, _: Report) -> None:
            from modescope.core.figures.printing import save_figure

            save_figure(path, content, overwrite)

        save(
            self,
            self.state,
            self.title.full_text[:40] if self.has_numbers else "view",
            kinds,
            write,
        )

"""The docks that hold the panels."""

from PySide6.QtCore import QByteArray, Qt, QTimer, Signal
from PySide6.QtWidgets import QDockWidget, QMainWindow, QTabWidget, QWidget

from modescope.gui.panels.base import Panel
from modescope.gui.panels.registry import PANELS, Entry
from modescope.gui.state.state import State

_DATA_WIDTH = 270


class Dock(QDockWidget):
    """Makes its panel when first shown. Among tabs it needs no title bar of its own."""

    settled = Signal()

    def __init__(self, entry: Entry, state: State, workspace: QMainWindow) -> None:
        super().__init__(entry.title, workspace)
        self.setObjectName(entry.title)
        self.entry, self.state, self._workspace = entry, state, workspace
        self.panel: Panel | None = None
        self.shown = self.offered = False
        self._no_title = QWidget(self)
        self._timer = QTimer(self, singleShot=True, interval=0)
        self._timer.timeout.connect(self._settle)
        self.visibilityChanged.connect(self._set_shown)
        self.topLevelChanged.connect(self.settle_soon)
        self.dockLocationChanged.connect(self.settle_soon)
        self.settle_soon()

    def drop_panel(self) -> None:
        if self.panel is not None:
            self.panel.release()
            self.panel.setParent(None)
            self.panel.deleteLater()
            self.panel = None
        self.settle_soon()

    def settle_soon(self) -> None:
        # Docks flicker through visibility while a layout is made; only the outcome counts.
        self._timer.start()

    def _set_shown(self, shown: bool) -> None:
        self.shown = shown
        self.settle_soon()

    def _settle(self) -> None:
        self.toggleViewAction().setVisible(self.offered)
        tabbed = any(other.isVisible() for other in self._workspace.tabifiedDockWidgets(self))
        title = self._no_title if tabbed and not self.isFloating() else None
        if self.titleBarWidget() is not title:
            self.setTitleBarWidget(title)  # type: ignore[arg-type]
        if self.shown and self.panel is None and self.offered:
            self.panel = self.entry.make(self.state)
            self.setWidget(self.panel)
        if self.panel is not None:
            self.panel.set_shown(self.shown)
        self.settled.emit()


class Workspace(QMainWindow):
    """Data on the left and the other panels in tabs, until the user drags them elsewhere."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self.state = state
        self.setWindowFlags(Qt.WindowType.Widget)
        options = QMainWindow.DockOption
        self.setDockOptions(
            options.AllowTabbedDocks | options.AllowNestedDocks | options.GroupedDragging
        )
        self.setTabPosition(Qt.DockWidgetArea.AllDockWidgetAreas, QTabWidget.TabPosition.North)
        self.docks = {entry.title: Dock(entry, state, self) for entry in PANELS}

    def offer_panels(self) -> str:
        """Start afresh with the panels that suit the open data; their names tell its kind."""
        for dock in self.docks.values():
            dock.drop_panel()
            dock.offered = dock.entry.offered(self.state.dataset)
        return "+".join(title for title, dock in self.docks.items() if dock.offered)

    def arrange(self, layout: str) -> None:
        """Use a saved layout, or else the default one."""
        self.reset_layout()
        if layout:
            self.restoreState(QByteArray.fromBase64(layout.encode()))
            for dock in self.docks.values():
                if not dock.offered:
                    dock.hide()

    def reset_layout(self) -> None:
        data, *others = self.docks.values()
        for dock in self.docks.values():
            dock.setFloating(False)
            self.removeDockWidget(dock)
        offered = [dock for dock in others if dock.offered]
        if not offered:
            return
        self.addDockWidget(Qt.DockWidgetArea.LeftDockWidgetArea, data)
        self.splitDockWidget(data, offered[0], Qt.Orientation.Horizontal)
        for dock in offered[1:]:
            self.tabifyDockWidget(offered[0], dock)
        for dock in (data, *offered):
            dock.show()
        widths = [_DATA_WIDTH, self.window().width() - _DATA_WIDTH]
        self.resizeDocks([data, offered[0]], widths, Qt.Orientation.Horizontal)
        max(offered, key=lambda dock: dock.entry.prominence).raise_()

    def saved_layout(self) -> str:
        return bytes(self.saveState().toBase64().data()).decode()

    def shown_panels(self) -> list[Panel]:
        """The one with the keyboard focus first."""
        panels = [dock.panel for dock in self.docks.values() if dock.panel and dock.shown]
        focus = self.focusWidget()
        return sorted(panels, key=lambda panel: not (focus and panel.isAncestorOf(focus)))

"""What all panels have in common."""

from PySide6.QtCore import QTimer, SignalInstance
from PySide6.QtWidgets import QWidget

from modescope.gui.parts.plot_card import PlotCard
from modescope.gui.parts.viewer3d import Viewer3D
from modescope.gui.state.state import State


class Panel(QWidget):
    """A view of the state. It is made when first shown, and dropped when other data are opened.

    A subclass builds its widgets, names the signals to `watch`, and draws in `refresh`. Any number
    of changes lead to one refresh, and a hidden panel waits until it is shown.
    """

    def __init__(self, state: State) -> None:
        super().__init__()
        self.state = state
        self._on_show, self._outdated = False, True
        self._timer = QTimer(self, singleShot=True, interval=0)
        self._timer.timeout.connect(self._refresh_if_shown)

    def watch(self, *signals: SignalInstance) -> None:
        for signal in signals:
            signal.connect(self.invalidate)

    def invalidate(self) -> None:
        self._outdated = True
        if self._on_show and not self._timer.isActive():
            self._timer.start()

    def set_shown(self, shown: bool) -> None:
        self._on_show = shown
        if self._outdated:  # At once: a click must not find a new panel's controls unfilled.
            self._refresh_if_shown()

    @property
    def settled(self) -> bool:
        """Whether no refresh is due."""
        return not (self._on_show and self._outdated)

    def refresh(self) -> None:
        raise NotImplementedError

    def script(self) -> str | None:
        """A script that prints the numbers on show (see `core.scripts`), if there are any."""
        return None

    def reset_view(self) -> None:
        for plot in self.findChildren(PlotCard):
            plot.reset_view()

    def release(self) -> None:
        """Called before the panel is dropped."""
        self.set_shown(False)
        for viewer in self.findChildren(Viewer3D):
            viewer.release()

    def waiting_for_bases(self) -> str:
        """Why there is no reduction."""
        if self.state.jobs.busy("reduction"):
            return "computing the basis…"
        return "no basis: press Compute in the Data panel"

    def _refresh_if_shown(self) -> None:
        if self._on_show:
            self._outdated = False
            self.refresh()

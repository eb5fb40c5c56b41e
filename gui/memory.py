"""Garbage collection that neither crashes nor stalls the window."""

import ctypes
import gc
import platform
import sys

from PySide6.QtCore import QObject, QTimer

from modescope.gui.state.state import State


class Collector(QObject):
    """Collects on the GUI thread, since a worker that frees a widget crashes Qt.

    After a large import all objects are frozen: looking through torch would take 100 ms each time.
    That freezes the open data too, so they are thawed and collected once others have replaced them.
    """

    def __init__(self, state: State) -> None:
        super().__init__(state)
        gc.disable()
        self._modules, self._ticks, self._opened = 0, 0, 0
        self._thaw = False
        state.opened.connect(self._note_opening)
        self._timer = QTimer(self, interval=500)
        self._timer.timeout.connect(self._collect)
        self._timer.start()

    def _note_opening(self) -> None:
        self._thaw, self._opened = self._opened > 0, self._opened + 1

    def _collect(self) -> None:
        self._ticks += 1
        if self._thaw:
            self._thaw = False
            gc.unfreeze()
            gc.collect()
            gc.freeze()
            if platform.libc_ver()[0] == "glibc":
                ctypes.CDLL(None).malloc_trim(0)  # Or each worker's heap keeps its peak for good.
        elif len(sys.modules) > self._modules + 100:
            self._modules = len(sys.modules)
            gc.freeze()
        else:
            gc.collect(1 if self._ticks % 20 else 2)

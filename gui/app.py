"""`modescope`: start the window."""

import argparse
import gc
import os
import signal
import sys
import traceback
from types import TracebackType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PySide6.QtWidgets import QApplication

    from modescope.gui.window import MainWindow


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="modescope", description="Explore reduced-order models of fusion simulations."
    )
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="DATA | PROJECT",
        help="a folder, files, a project, sample:channel or sample:plasma",
    )
    sources = parser.parse_args().sources
    displays = "DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"
    if sys.platform == "linux" and not any(map(os.environ.get, displays)):
        sys.exit("Error: there is no display. Log in with `ssh -X`, or use modescope-cli.")
    application, window = start(*sources)
    signal.signal(signal.SIGINT, lambda *_: window.close())
    signal.signal(signal.SIGTERM, lambda *_: window.close())
    sys.exit(application.exec())


def start(*sources: str) -> tuple["QApplication", "MainWindow"]:
    """Set up the process for a responsive window, and show it."""
    # Workers take whole blocks (see core.parallel); threads inside BLAS would only fight them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # The GUI thread gives up the interpreter at most Qt calls, and must get it back soon.
    sys.setswitchinterval(0.0002)
    gc.disable()

    from PySide6.QtCore import Qt, QTimer
    from PySide6.QtGui import QSurfaceFormat
    from PySide6.QtWidgets import QApplication

    from modescope.gui.jobs import explain
    from modescope.gui.window import MainWindow

    surface = QSurfaceFormat()
    surface.setRenderableType(QSurfaceFormat.RenderableType.OpenGL)
    surface.setVersion(3, 2)
    surface.setProfile(QSurfaceFormat.OpenGLContextProfile.CoreProfile)
    surface.setSwapInterval(0)
    QSurfaceFormat.setDefaultFormat(surface)
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_ShareOpenGLContexts)
    application = QApplication(["modescope"])
    application.setApplicationName("Modescope")
    application.setStyle("Fusion")
    window = MainWindow()

    def report(
        kind: type[BaseException], error: BaseException, stack: TracebackType | None
    ) -> None:
        traceback.print_exception(error)
        window.banner.tell(explain(error), "".join(traceback.format_exception(error)))

    sys.excepthook = report
    window.show()
    if sources:
        window.open(*sources)
    gc.freeze()
    collector = QTimer(window, interval=500)
    collector.timeout.connect(_Collector())
    collector.start()
    return application, window


class _Collector:
    """Garbage collection on the GUI thread, since a worker that frees a widget crashes Qt.

    Newly imported libraries are frozen: looking through torch again would take 100 ms each time.
    """

    def __init__(self) -> None:
        self._modules, self._ticks = len(sys.modules), 0

    def __call__(self) -> None:
        self._ticks += 1
        if len(sys.modules) > self._modules + 100:
            self._modules = len(sys.modules)
            gc.freeze()
        else:
            gc.collect(1 if self._ticks % 20 else 2)

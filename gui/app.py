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
    gc.disable()  # Until the Collector takes over.

    from PySide6.QtCore import Qt
    from PySide6.QtGui import QSurfaceFormat
    from PySide6.QtWidgets import QApplication

    from modescope.gui.jobs import explain
    from modescope.gui.memory import Collector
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
    Collector(window.state)
    return application, window

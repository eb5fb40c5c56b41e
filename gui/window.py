"""The main window."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QByteArray, QSize
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication, QMainWindow, QStackedWidget

from modescope.core.opening import needs_import
from modescope.core.project import SUFFIX
from modescope.gui.commands import build_menus
from modescope.gui.controls import SelectionBar, TimeBar
from modescope.gui.messages import Banner, StatusBar
from modescope.gui.parts.saving import ask_to_open, ask_to_save
from modescope.gui.parts.widgets import column, holder
from modescope.gui.settings import settings
from modescope.gui.state.document import Document, drafts
from modescope.gui.state.state import State
from modescope.gui.welcome import Welcome
from modescope.gui.workspace import Workspace


class MainWindow(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("Modescope")
        self.setAcceptDrops(True)
        self.state = state = State(self)
        self.workspace = Workspace(state)
        self.document = Document(state, self.workspace.saved_layout)
        self.welcome = Welcome(self.open_folder, self.open_file)
        self.selection_bar, self.time_bar = SelectionBar(state), TimeBar(state)
        self.banner, self.status = Banner(), StatusBar(state)
        self._pages = QStackedWidget()
        self._pages.addWidget(self.welcome)
        self._pages.addWidget(
            holder(column(self.selection_bar, (self.workspace, 1), self.time_bar))
        )
        self.setCentralWidget(holder(column(self.banner, (self._pages, 1))))
        self.setStatusBar(self.status)
        self.setWindowIcon(state.theme.icon("modescope"))
        self.commands = build_menus(self)
        self._layout_key = ""
        self.welcome.chosen.connect(self.open)
        state.opened.connect(self._show_data)
        state.theme_changed.connect(self._apply_theme)
        state.warned.connect(self.banner.tell)
        state.jobs.failed.connect(self.banner.tell)
        state.jobs.run_blamed.connect(self._offer_to_leave_out)
        for dock in self.workspace.docks.values():
            dock.settled.connect(self._offer_controls)
        self.document.changed.connect(self._update_title)
        self.document.data_moved.connect(self._offer_relink)
        state.set_theme("dark" if settings().value("theme") == "dark" else "light")
        # The title bar and borders need room too, or the status bar lies below the screen.
        room = self.screen().availableSize() - QSize(10, 45)
        self.resize(room.boundedTo(QSize(1500, 900)))
        if isinstance(geometry := settings().value("geometry"), QByteArray):
            self.restoreGeometry(geometry)
        self._offer_draft()

    def open(self, *sources: str) -> None:
        """Open a sample, a project or a dataset; anything else goes to the import dialog."""
        self.banner.hide()
        if len(sources) > 1 or (
            not sources[0].lower().endswith(SUFFIX) and needs_import(sources[0])
        ):
            self.import_data(*sources)
        else:
            self.document.open(sources[0])

    def import_data(self, *sources: str, skip: tuple[str, ...] = ()) -> None:
        from modescope.gui.importer.dialog import ImportDialog

        if not sources and (path := ask_to_open(self, "Import a scan")):
            sources = (str(path),)
        if sources:
            ImportDialog(self, self.state, sources, self.document.open, skip).show()

    def open_folder(self) -> None:
        if path := ask_to_open(self, "Open a scan"):
            self.open(str(path))

    def open_file(self) -> None:
        if path := ask_to_open(self, "Open", f"All files (*);;Projects (*{SUFFIX})"):
            self.open(str(path))

    def save(self) -> None:
        if self.document.path:
            self.document.save(self.document.path)
        else:
            self.save_as()

    def save_as(self) -> None:
        name = self.document.name.removeprefix("sample:")
        if path := ask_to_save(self, name, {SUFFIX: "Modescope project"}):
            self.document.save(path)

    def copy_as_python(self) -> None:
        scripts = (panel.script() for panel in self.workspace.shown_panels())
        script = next((script for script in scripts if script), None)
        if script:
            QApplication.clipboard().setText(script)
        self.state.told.emit("Copied as Python" if script else "No numbers are on show to copy")

    def reset_zoom(self) -> None:
        for panel in self.workspace.shown_panels():
            panel.reset_view()

    def toggle_theme(self) -> None:
        self.state.set_theme("light" if self.state.theme.name == "dark" else "dark")
        settings().setValue("theme", self.state.theme.name)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        if paths := [url.toLocalFile() for url in event.mimeData().urls() if url.isLocalFile()]:
            self.open(*paths)

    def closeEvent(self, event: QCloseEvent) -> None:
        settings().setValue("geometry", self.saveGeometry())
        self._remember_layout()
        self.time_bar.play.setChecked(False)
        self.hide()
        self.state.jobs.close()
        for dock in self.workspace.docks.values():
            dock.offered = False
            dock.drop_panel()
        self.document.close()

    def _show_data(self) -> None:
        self._remember_layout()
        self._pages.setCurrentIndex(1)
        self._layout_key = "layouts/" + self.workspace.offer_panels()
        self.workspace.arrange(self.document.layout or str(settings().value(self._layout_key, "")))

    def _remember_layout(self) -> None:
        if self._layout_key and self.isVisible():
            settings().setValue(self._layout_key, self.workspace.saved_layout())

    def _apply_theme(self) -> None:
        self.state.theme.apply(self)
        self.commands["Dark theme"].setChecked(self.state.theme.name == "dark")

    def _offer_controls(self) -> None:
        shown = [dock.entry for dock in self.workspace.docks.values() if dock.shown]
        self.selection_bar.k.setVisible(any(entry.uses_rank for entry in shown))
        self.time_bar.offer_planes(any(entry.uses_plane for entry in shown))

    def _update_title(self) -> None:
        self.setWindowTitle(f"{self.document.name}[*] – Modescope")
        self.setWindowModified(self.document.modified)

    def _offer_relink(self, project: Path, why: str) -> None:
        def relink() -> None:
            if folder := ask_to_open(self, "Where are the data now?"):
                self.document.open(str(project), folder)

        self.banner.tell(why, remedy=("Find the data…", relink))

    def _offer_to_leave_out(self, run: str) -> None:
        dataset = self.state.dataset if self.state.has_data else None
        if dataset and dataset.source and run in (each.name for each in dataset.runs):
            again = partial(self.import_data, dataset.source, skip=(run,))
            self.banner.offer("Import without it…", again)

    def _offer_draft(self) -> None:
        """Once; afterwards it stays under File > Unsaved work."""
        for draft in drafts()[:1]:
            mark = f"{draft.name} {draft.stat().st_mtime_ns}"
            if settings().value("offered") != mark:
                settings().setValue("offered", mark)
                restore = "Restore", partial(self.open, str(draft))
                self.banner.tell(f"There is unsaved work: {draft.stem}.", remedy=restore)

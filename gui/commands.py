"""The menus. One table drives them, the keys, and the list of shortcuts."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QDialog, QMenu, QMessageBox

from modescope.gui.parts.widgets import Table, column
from modescope.gui.settings import recent
from modescope.gui.state.document import drafts

if TYPE_CHECKING:
    from modescope.gui.window import MainWindow

Command = tuple[str, str, Callable[[], object]]
_GESTURES = [
    ["Wheel, drag", "Zoom and pan a plot"],
    ["Right click", "Save or copy a plot"],
    ["Double click", "Edit a map's colour scale"],
    ["Shift + drag", "Move all sensors together"],
    ["Delete", "Remove the selected sensor"],
]


def build_menus(window: "MainWindow") -> dict[str, QAction]:
    """Fill the menu bar, and return its actions by their text."""
    state = window.state

    def step(part: str, by: int) -> None:
        state.set_view(**{part: getattr(state.view, part) + by})

    always: dict[str, list[Command]] = {
        "&File": [
            ("Open folder…", "Ctrl+O", window.open_folder),
            ("Open file or project…", "Ctrl+Shift+O", window.open_file),
            ("Import…", "Ctrl+I", lambda: window.import_data()),
        ],
        "&Edit": [],
        "&View": [("Dark theme", "Ctrl+D", window.toggle_theme)],
        "&Help": [
            ("Keys and mouse", "F1", lambda: _show_shortcuts(window)),
            ("About Modescope", "", lambda: _show_about(window)),
        ],
    }
    with_data: dict[str, list[Command]] = {
        "&File": [
            ("Save project", "Ctrl+S", window.save),
            ("Save project as…", "Ctrl+Shift+S", window.save_as),
        ],
        "&Edit": [("Copy as Python", "Ctrl+Shift+C", window.copy_as_python)],
        "&View": [
            ("Play or pause", "Space", window.time_bar.play.toggle),
            ("Next frame", ".", partial(step, "frame", 1)),
            ("Previous frame", ",", partial(step, "frame", -1)),
            ("One mode more", "]", partial(step, "k", 1)),
            ("One mode less", "[", partial(step, "k", -1)),
            ("Reset zoom", "R", window.reset_zoom),
            ("Reset layout", "", window.workspace.reset_layout),
        ],
    }
    actions: dict[str, QAction] = {}

    def add(menu: QMenu, text: str, keys: str, act: Callable[[], object]) -> QAction:
        actions[text] = menu.addAction(text, QKeySequence(keys), act)
        return actions[text]

    menus = {title: window.menuBar().addMenu(title) for title in always}
    for text, keys in (
        ("Undo", QKeySequence.StandardKey.Undo),
        ("Redo", QKeySequence.StandardKey.Redo),
    ):
        actions[text] = getattr(state.undo, f"create{text}Action")(window)
        actions[text].setShortcuts(keys)
        menus["&Edit"].addAction(actions[text])
    for title, commands in always.items():
        for command in commands:
            add(menus[title], *command)
    _add_sources(
        window, "Open sample", lambda: {s: s for s in window.welcome.samples}, menus["&File"]
    )
    _add_sources(window, "Open recent", lambda: {s: s for s in recent()}, menus["&File"])
    _add_sources(window, "Unsaved work", lambda: {p.stem: str(p) for p in drafts()}, menus["&File"])
    for title, commands in with_data.items():
        menus[title].addSeparator()
        for command in commands:
            action = add(menus[title], *command)
            action.setEnabled(False)
            state.opened.connect(partial(action.setEnabled, True))
    menus["&File"].addSeparator()
    add(menus["&File"], "Quit", "Ctrl+Q", window.close)
    menus["&View"].addSeparator()
    menus["&View"].addActions([dock.toggleViewAction() for dock in window.workspace.docks.values()])
    actions["Dark theme"].setCheckable(True)
    return actions


def _add_sources(
    window: "MainWindow", title: str, sources: Callable[[], dict[str, str]], parent: QMenu
) -> None:
    menu = parent.addMenu(title)

    def fill() -> None:
        menu.clear()
        for text, source in sources().items():
            menu.addAction(text.replace("&", "&&"), partial(window.open, source))
        menu.setEnabled(not menu.isEmpty())

    parent.aboutToShow.connect(fill)


def _show_shortcuts(window: "MainWindow") -> None:
    keys = [
        [action.shortcut().toString(QKeySequence.SequenceFormat.NativeText), text]
        for text, action in window.commands.items()
        if not action.shortcut().isEmpty()
    ]
    table, dialog = Table(), QDialog(window)
    dialog.setWindowTitle("Keys and mouse")
    table.fill(["Key", "Does"], _GESTURES + keys)
    table.show_all_rows(40)
    table.setMinimumWidth(380)
    dialog.setLayout(column(table, margin=8))
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.show()


def _show_about(window: "MainWindow") -> None:
    QMessageBox.about(
        window,
        "About Modescope",
        f"Modescope {version('modescope')}\nReduced-order models of fusion simulations.\n"
        "MIT licence.",
    )

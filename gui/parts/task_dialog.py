"""A dialog that ends in background work, and the entry fields that such dialogs share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QDialog, QLineEdit, QProgressBar, QPushButton, QWidget

from modescope.core.errors import ModescopeError
from modescope.core.numbers import parse_number
from modescope.core.progress import Progress, Report
from modescope.gui.parts.saving import ask_to_open
from modescope.gui.parts.widgets import Label, button, row
from modescope.gui.state.state import State


class TaskDialog(QDialog):
    """Faults of its jobs are shown in `message`, where the user can put them right.

    `cancel` stops the labelled job if one runs, and otherwise closes the dialog.
    """

    def __init__(self, parent: QWidget, state: State, title: str) -> None:
        super().__init__(parent)
        self.state = state
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.message = Label(wrap=True)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.progress = QProgressBar(maximum=1000, textVisible=False)
        self.progress.setFixedSize(160, 8)
        self.progress.hide()
        self.cancel = button("Cancel", self._stop_or_close)
        self._keys: set[str] = set()
        self._stoppable = ""

    @property
    def working(self) -> bool:
        return bool(self._stoppable)

    def work(
        self,
        name: str,
        task: Callable[[Report], Any],
        done: Callable[[Any], None],
        shown: bool = False,
    ) -> None:
        """Run `task`; `done` gets its result, or the `ModescopeError` that it raised.

        A `shown` task has the progress bar, and Cancel stops it.
        """
        key = f"dialog {id(self)} {name}"
        self._keys.add(key)

        def guarded(progress: Report) -> Any:
            try:
                return task(progress)
            except (ModescopeError, OSError) as error:
                return ModescopeError(str(error))

        def finished(result: Any) -> None:
            if shown:
                self._set_stoppable("")
            done(result)

        if shown:
            self._set_stoppable(key)
        report, stopped = (self._report, self._stopped) if shown else (None, None)
        self.state.jobs.submit(key, guarded, finished, report=report, stopped=stopped)

    def working_changed(self) -> None:
        """For subclasses, to lock and free their controls."""

    def show(self) -> None:
        # Return in an entry field confirms that field, and must not press a button.
        for each in self.findChildren(QPushButton):
            each.setAutoDefault(False)
        self.setWindowModality(Qt.WindowModality.WindowModal)
        super().show()

    def done(self, result: int) -> None:
        for key in self._keys:
            self.state.jobs.cancel(key)
        super().done(result)

    def _set_stoppable(self, key: str) -> None:
        self._stoppable = key
        self.progress.setValue(0)
        self.progress.setVisible(bool(key))
        self.working_changed()

    def _report(self, step: Progress) -> None:
        self.progress.setValue(round(1000 * step.fraction))
        self.message.say(step.message, "note")

    def _stopped(self) -> None:
        self._set_stoppable("")
        self.message.say("Stopped. Nothing was written.", "note")

    def _stop_or_close(self) -> None:
        if self._stoppable:
            self.state.jobs.cancel(self._stoppable)
        else:
            self.reject()


class PathEntry(QWidget):
    """A path, typed or chosen. `filters` picks files, and None folders."""

    changed = Signal()

    def __init__(self, title: str, filters: str | None = None, hint: str = "") -> None:
        super().__init__()
        self.title, self.filters = title, filters
        self.edit = QLineEdit(placeholderText=hint)
        self.edit.setAccessibleName(title)
        self.browse = button("Browse…", self.ask)
        self.edit.editingFinished.connect(self.changed)
        self.setLayout(row((self.edit, 1), self.browse))

    @property
    def path(self) -> Path | None:
        text = self.edit.text().strip().strip('"')
        return Path(text).expanduser() if text else None

    def ask(self) -> None:
        if path := ask_to_open(self, self.title, self.filters):
            self.edit.setText(str(path))
            self.changed.emit()


class OutputEntry(PathEntry):
    """Where to write. Browsing chooses the folder that the output goes into."""

    def __init__(self) -> None:
        super().__init__("Where to write")

    def propose(self, path: Path, suffix: str = "") -> None:
        """`path`, or if that is taken, the first free one with a number."""
        names = (f"{path.name}{f'-{n}' * (n > 1)}{suffix}" for n in range(1, 10**6))
        self.edit.setText(str(next(p for n in names if not (p := path.with_name(n)).exists())))

    def ask(self) -> None:
        if folder := ask_to_open(self, self.title):
            self.edit.setText(str(folder / (self.path.name if self.path else "output")))
            self.changed.emit()


def number_in(edit: QLineEdit, what: str) -> float | None:
    """None if the field is empty."""
    return parse_number(edit.text(), what) if edit.text().strip() else None

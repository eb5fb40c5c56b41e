"""Asking where to save, and saving in the background."""

from collections.abc import Callable, Mapping
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

from modescope.core.files import check_output
from modescope.core.progress import Report
from modescope.gui.settings import settings
from modescope.gui.state.state import WRITING, State

Writer = Callable[[Path, bool, Report], object]
"""`write(path, overwrite, progress)`, run in a worker."""


def last_folder() -> Path:
    return Path(str(settings().value("folder", str(Path.cwd()))))


def ask_to_open(parent: QWidget, title: str, filters: str | None = None) -> Path | None:
    """A file that matches `filters`, or without them a folder."""
    if filters is None:
        name = QFileDialog.getExistingDirectory(parent, title, str(last_folder()))
    else:
        name, _ = QFileDialog.getOpenFileName(parent, title, str(last_folder()), filters)
    if name:
        settings().setValue("folder", str(Path(name).parent))
    return Path(name) if name else None


def ask_to_save(parent: QWidget, name: str, kinds: Mapping[str, str]) -> Path | None:
    """A path that ends in one of `kinds` (suffix: description), and that may be replaced."""
    filters = {f"{text} (*{suffix})": suffix for suffix, text in kinds.items()}
    safe = "".join(letter if letter.isalnum() or letter in "-_." else "_" for letter in name)
    typed, chosen = QFileDialog.getSaveFileName(
        parent, "Save", str(last_folder() / (safe + next(iter(kinds)))), ";;".join(filters)
    )
    if not typed:
        return None
    path, suffix = Path(typed), filters.get(chosen, next(iter(kinds)))
    settings().setValue("folder", str(path.parent))
    # The proposed ending stays in the name when another kind of file is chosen from the list.
    if path.suffix.lower() == next(iter(kinds)) != suffix:
        path = path.with_suffix(suffix)
    elif path.suffix.lower() not in kinds:
        path = path.with_name(path.name + suffix)
    # The dialog asked about the name as typed, not about this one.
    if path != Path(typed) and path.exists() and not confirm(parent, f"Replace {path.name}?"):
        return None
    return path


def confirm(parent: QWidget, question: str) -> bool:
    return QMessageBox.question(parent, "Modescope", question) == QMessageBox.StandardButton.Yes


def save(parent: QWidget, state: State, name: str, kinds: Mapping[str, str], write: Writer) -> None:
    """Ask for a path, and write it in a worker. The data's own files are never replaced."""
    if (path := ask_to_save(parent, name, kinds)) is None:
        return
    overwrite, inputs = path.exists(), state.dataset.paths

    def work(progress: Report) -> None:
        write(check_output(path, overwrite, inputs), overwrite, progress)

    state.jobs.submit(
        f"{WRITING} {path}",
        work,
        lambda _: state.told.emit(f"Saved {path}"),
        label=f"Saving {path.name}",
    )

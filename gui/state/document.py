"""Opening data and projects, saving projects, and keeping unsaved work safe."""

import time
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QLockFile, QObject, QTimer, Signal

from modescope.core import home
from modescope.core.analysis.canvas import Canvas
from modescope.core.data.dataset import Dataset
from modescope.core.models.storage import Tree
from modescope.core.opening import open_dataset
from modescope.core.progress import Report, ignore
from modescope.core.project import SUFFIX, DataMoved, load_project, save_project
from modescope.gui.settings import remember
from modescope.gui.state.state import WRITING, State
from modescope.gui.state.view import View

_DRAFTS_KEPT = 10
_AUTOSAVE_MILLISECONDS = 3000


def drafts() -> list[Path]:
    """Unsaved work that no open window is using, newest first."""
    found = sorted(_draft_folder().glob(f"*{SUFFIX}"), reverse=True)
    return [path for path in found if _lock_for(path).tryLock(0)]


def _draft_folder() -> Path:
    return home.folder("state") / "unsaved"


def _lock_for(draft: Path) -> QLockFile:
    lock = QLockFile(str(draft.with_suffix(".lock")))
    lock.setStaleLockTime(0)  # Stale only when its process has gone.
    return lock


class Document(QObject):
    """The file behind the state. Edits are kept as a draft until they are saved as a project.

    So closing never needs to ask, and a crash loses a few seconds at most.
    """

    changed = Signal()
    data_moved = Signal(Path, str)

    def __init__(self, state: State, layout: Callable[[], str]) -> None:
        super().__init__(state)
        self.state = state
        self.path: Path | None = None
        self.layout = ""
        """The dock layout that came with the project."""
        self._current_layout = layout
        self._edits = self._saved = self._drafted = 0
        self._draft: tuple[Path, QLockFile] | None = None
        self._timer = QTimer(self, singleShot=True, interval=_AUTOSAVE_MILLISECONDS)
        self._timer.timeout.connect(self._keep_draft)
        state.edited.connect(self._edited)

    @property
    def modified(self) -> bool:
        return self._edits != self._saved

    @property
    def name(self) -> str:
        return self.path.stem if self.path else Path(self.state.dataset.source).name

    def open(self, source: str, data: Path | None = None) -> None:
        """Open data or a project in a worker. `data` says where a project's data have moved."""
        project = Path(source).resolve() if source.lower().endswith(SUFFIX) else None

        def read(_: Report) -> tuple[Dataset, Canvas, Tree] | DataMoved:
            try:
                dataset, work = (
                    load_project(project, data) if project else (open_dataset(source), {})
                )
            except DataMoved as moved:
                return moved
            view = View(**work["state"]["view"]) if work else View.first(dataset)
            return dataset, Canvas.of(dataset.mesh, view.slice_axis, view.slice_position), work

        def show(result: tuple[Dataset, Canvas, Tree] | DataMoved) -> None:
            if isinstance(result, DataMoved):
                self.data_moved.emit(project, str(result))
            else:
                self._adopt(*result, project, relinked=data is not None)

        self.state.jobs.submit("open", read, show, label=f"Opening {Path(source).name}")

    def save(self, path: Path) -> None:
        """Save in a worker, replacing `path`."""
        write, dataset, edits = self._writer(path), self.state.dataset, self._edits

        def saved(_: None) -> None:
            remember(str(path))
            self.state.told.emit(f"Saved {path}")
            if self.state.dataset.mesh is dataset.mesh:
                self.path, self._saved = path, edits
                if not self.modified:
                    self._drop_draft()
                self.changed.emit()

        self.state.jobs.submit(f"{WRITING} {path}", write, saved, label=f"Saving {path.name}")

    def close(self) -> None:
        """Write the last edits. Call it when no job runs any more."""
        self._timer.stop()
        if self.modified and self._drafted != self._edits:
            self._writer(self._draft_path())(ignore)
        self._release_draft()

    def _adopt(
        self, dataset: Dataset, canvas: Canvas, work: Tree, project: Path | None, relinked: bool
    ) -> None:
        set_aside = self.modified and self.name
        self._keep_draft()
        self._release_draft()
        self.path, self.layout = project, work.get("layout", "")
        self._saved = self._drafted = self._edits
        if project and project.parent == _draft_folder().resolve():
            self.path = Path(work["project"]) if work["project"] else None
            self._hold_draft(project)
            self._saved = -1
        else:
            remember(str(project or dataset.source))
        self.state.adopt(dataset, canvas, work.get("state"))
        if relinked:
            self._edited()
        self.changed.emit()
        if set_aside:
            self.state.told.emit(f"Your work on {set_aside} is kept under File > Unsaved work")
        if dataset.notes:
            self.state.warned.emit("\n".join(dataset.notes))

    def _writer(self, path: Path) -> Callable[[Report], None]:
        dataset = self.state.dataset
        work = {"state": self.state.to_tree(), "layout": self._current_layout()}
        if path.parent == _draft_folder().resolve():
            work["project"] = str(self.path or "")
        return lambda _: save_project(path, dataset, work, overwrite=True)

    def _edited(self) -> None:
        self._edits += 1
        if not self._timer.isActive():
            self._timer.start()
        self.changed.emit()

    def _keep_draft(self) -> None:
        if self.modified and self._drafted != self._edits:
            path, edits = self._draft_path(), self._edits

            def kept(_: None) -> None:
                self._drafted = max(self._drafted, edits)

            self.state.jobs.submit(f"{WRITING} {path}", self._writer(path), kept)

    def _draft_path(self) -> Path:
        if self._draft is None:
            _draft_folder().mkdir(parents=True, exist_ok=True)
            for old in drafts()[_DRAFTS_KEPT - 1 :]:
                old.unlink(missing_ok=True)
            moment = time.strftime("%Y-%m-%d %H.%M.%S")
            name = "".join(filter(str.isalnum, self.name.removeprefix("sample:")))[:40]
            path = _draft_folder().resolve() / f"{moment} {name}{SUFFIX}"
            while path.exists() or path.with_suffix(".lock").exists():
                path = path.with_stem(path.stem + "+")
            return self._hold_draft(path)
        return self._draft[0]

    def _hold_draft(self, path: Path) -> Path:
        self._draft = path, _lock_for(path)
        self._draft[1].tryLock(0)
        return path

    def _release_draft(self) -> None:
        if self._draft:
            self._draft[1].unlock()
            self._draft = None

    def _drop_draft(self) -> None:
        if self._draft:
            path = self._draft[0]
            # Through the draft's own queue, so that a write in flight cannot bring it back.
            self.state.jobs.submit(f"{WRITING} {path}", lambda _: path.unlink(missing_ok=True))
            self._release_draft()

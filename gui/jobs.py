"""The one place where work leaves the GUI thread."""

import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal

from modescope.core.errors import Cancelled, FaultyRun, ModescopeError
from modescope.core.progress import Progress, Report

_SECONDS_BETWEEN_REPORTS = 0.05


@dataclass(eq=False)
class Job:
    key: str
    label: str
    work: Callable[[Report], Any]
    done: Callable[[Any], None] | None
    report: Report | None
    stopped: Callable[[], None] | None
    fraction: float = 0
    cancelled: threading.Event = field(default_factory=threading.Event)


class JobRunner(QObject):
    """Runs `work(progress)` in a thread, and its callbacks on the GUI thread.

    One job runs per key, and a newer one supersedes it: nothing of a superseded or cancelled job
    is ever delivered. Work takes its inputs when it is made, and touches no state and no widget.
    """

    changed = Signal()
    failed = Signal(str, str)  # what to tell the user; the traceback
    run_blamed = Signal(str)  # follows `failed` with the name of the run at fault, if one is
    _deliver = Signal(object)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._running: dict[str, tuple[Job, threading.Thread]] = {}
        self._waiting: dict[str, Job] = {}
        self._closed = self._refusing = False
        self._deliver.connect(self._call, Qt.ConnectionType.QueuedConnection)

    def submit(
        self,
        key: str,
        work: Callable[[Report], Any],
        done: Callable[[Any], None] | None = None,
        *,
        label: str = "",
        report: Report | None = None,
        stopped: Callable[[], None] | None = None,
    ) -> None:
        """Start a job. With a `label` it shows in the status bar, with progress and Cancel.

        `report` gets progress, thinned out except where there is a `detail`. `stopped` is called
        when the job fails or is cancelled, but not when it is superseded.
        """
        if self._closed or self._refusing:
            return
        self._waiting[key] = Job(key, label, work, done, report, stopped)
        if key in self._running:
            self._running[key][0].cancelled.set()
        else:
            self._start(key)
        self.changed.emit()

    def cancel(self, key: str) -> None:
        job = self._current(key)
        self._waiting.pop(key, None)
        if job is not None:
            job.cancelled.set()
            if job.stopped:
                job.stopped()
            self.changed.emit()

    def cancel_all(self, keep: tuple[str, ...] = ()) -> None:
        """Cancel every job whose key does not start with one of `keep`."""
        # What hears that one job has stopped may ask for another, which would outlive its owner.
        self._refusing = True
        try:
            for key in list(self._running):
                if not key.startswith(keep):
                    self.cancel(key)
        finally:
            self._refusing = False

    def busy(self, key: str | None = None) -> bool:
        """Whether a result is still to come for `key`; without one, whether any thread runs."""
        return bool(self._running) if key is None else self._current(key) is not None

    def shown(self) -> list[Job]:
        """The labelled jobs whose results are still to come."""
        return [job for key in self._running if (job := self._current(key)) and job.label]

    def close(self) -> None:
        """Cancel everything and wait for the threads, so that no output is left half written."""
        self._closed = True
        self.cancel_all()
        for _, thread in self._running.values():
            thread.join()
        self._running.clear()

    def _current(self, key: str) -> Job | None:
        job = self._waiting.get(key) or self._running.get(key, (None,))[0]
        return None if job is None or job.cancelled.is_set() else job

    def _start(self, key: str) -> None:
        job = self._waiting.pop(key)
        thread = threading.Thread(target=self._run, args=(job,), name=f"job {key}")
        self._running[key] = job, thread
        thread.start()

    def _run(self, job: Job) -> None:
        reported = 0.0

        def progress(step: Progress) -> None:
            nonlocal reported
            if job.cancelled.is_set():
                raise Cancelled
            if step.detail is not None or time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                reported = time.monotonic()
                self._deliver.emit([self._progressed, job, step])

        result, failure = None, None
        try:
            result = job.work(progress)
        except Cancelled:
            job.cancelled.set()
        except Exception as error:  # noqa: BLE001  Whatever it is, the window must say so.
            blamed = error.run if isinstance(error, FaultyRun) else ""
            failure = explain(error, job.label), traceback.format_exc(), blamed
        self._deliver.emit([self._finished, job, result, failure])

    def _call(self, call: list[Any]) -> None:
        if not self._closed:
            call[0](*call[1:])

    def _progressed(self, job: Job, step: Progress) -> None:
        if not job.cancelled.is_set():
            job.fraction = step.fraction
            if job.report:
                job.report(step)
            self.changed.emit()

    def _finished(self, job: Job, result: Any, failure: tuple[str, str, str] | None) -> None:
        self._running.pop(job.key)[1].join()
        if job.key in self._waiting:
            self._start(job.key)
        if not job.cancelled.is_set():
            if failure:
                text, details, blamed = failure
                self.failed.emit(text, details)
                if blamed:
                    self.run_blamed.emit(blamed)
                if job.stopped:
                    job.stopped()
            elif job.done:
                job.done(result)
        self.changed.emit()


def explain(error: BaseException, doing: str = "") -> str:
    """A sentence for the user. Bad input explains itself; anything else is our fault."""
    if isinstance(error, ModescopeError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"{doing or 'The work'} ran out of memory. Use fewer modes, fields or runs."
    return f"{doing or 'Something'} failed unexpectedly: {type(error).__name__}: {error}"

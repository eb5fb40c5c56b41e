"""Simulated frames for the GUI thread, which must never wait for a disk."""

from collections import OrderedDict

from PySide6.QtCore import QObject, Signal

from modescope.core.analysis.ranges import value_ranges
from modescope.core.arrays import Array
from modescope.core.data.frames import BLOCK_BYTES, cache, size_in_bytes
from modescope.core.data.run import Run
from modescope.core.progress import Report
from modescope.gui.jobs import JobRunner

Ranges = dict[int | None, tuple[float, float]]
_FRAMES_KEPT = 4


class Truth(QObject):
    """Gives what is in memory at once, and None for the rest until `arrived` is emitted."""

    arrived = Signal()

    def __init__(self, jobs: JobRunner) -> None:
        super().__init__(jobs)
        self._jobs = jobs
        self._frames: OrderedDict[tuple[str, str, int], Array] = OrderedDict()
        self._ranges: dict[tuple[str, str], Ranges] = {}
        self._unreadable: set[tuple[str, str, int]] = set()

    def clear(self) -> None:
        self._frames.clear()
        self._ranges.clear()
        self._unreadable.clear()

    def frame(self, run: Run, name: str, index: int) -> Array | None:
        """One frame, shaped as `Run.frame` gives it."""
        if (run.name, name) in self._ranges:
            if (whole := cache.get(run.fields[name])) is not None:
                frame: Array = whole[index]
                return frame
            if (run.name, name, index) in self._frames:
                return self._frames[run.name, name, index]
        self._fetch(run, name, index)
        return None

    def unreadable(self, run: Run, name: str, index: int) -> bool:
        return (run.name, name, index) in self._unreadable

    def ranges(self, run: Run, name: str) -> Ranges | None:
        """Known once any frame of this run and field has arrived."""
        return self._ranges.get((run.name, name))

    def _fetch(self, run: Run, name: str, index: int) -> None:
        key, job = (run.name, name, index), f"frame of {name}"
        # A read in flight is left to finish; panels ask for the newest frame when it arrives.
        if key in self._unreadable or self._jobs.busy(job):
            return
        known = self.ranges(run, name)

        def read(_: Report) -> tuple[Array, Ranges]:
            if size_in_bytes(run.fields[name]) <= BLOCK_BYTES:
                run.load(name)
            frame = run.frame(name, index)
            if run.in_memory(name):  # A view of the cached run would keep all of it in memory.
                frame = frame.copy()
            return frame, known or value_ranges([run], name)

        def keep(result: tuple[Array, Ranges]) -> None:
            self._frames[key], self._ranges[run.name, name] = result
            while len(self._frames) > _FRAMES_KEPT:
                self._frames.popitem(last=False)
            self.arrived.emit()

        def give_up() -> None:
            self._unreadable.add(key)
            self.arrived.emit()

        self._jobs.submit(job, read, keep, stopped=give_up)

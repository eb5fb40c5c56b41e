"""Solver runs that put a restart to the proof."""

import tempfile
from dataclasses import asdict
from pathlib import Path

from modescope.core.data.run import Run
from modescope.core.figures import settling
from modescope.core.formats.export import export_state
from modescope.core.models.storage import Tree
from modescope.core.progress import Progress, Report
from modescope.gui.state.state import Feature, State
from modescope.sample_data.edge_solver.settling import Verification, verify_restart

_JOB = "verify"


class Verifications(Feature):
    """`latest` is the one on show, which may be under way; `finished` pairs each with its start."""

    name = "verification"

    def __init__(self, state: State, stored: Tree) -> None:
        super().__init__(state, stored)
        self.latest: Verification | None = None
        self.status = ""
        self.finished: list[tuple[str, Verification]] = [
            (each["start"], Verification.from_tree(each)) for each in stored.values()
        ]
        if self.finished:
            self.look_at(-1)

    def to_tree(self) -> Tree:
        numbered = enumerate(self.finished)
        return {str(n): {"start": start, **asdict(result)} for n, (start, result) in numbered}

    def look_at(self, number: int) -> None:
        """Show one of the `finished`."""
        result = self.finished[number][1]
        self._show(result, settling.verdict(result))

    @property
    def busy(self) -> bool:
        return self.state.jobs.busy(_JOB)

    def start(self, label: str, state: Run | Path) -> None:
        """From a file, or from a run by way of the same file that an export would write."""
        mesh = self.state.dataset.mesh
        # Turbulence can leave the band by chance, so asking again must give another run.
        seed = len(self.finished)

        def work(progress: Report) -> Verification:
            if isinstance(state, Path):
                return verify_restart(state, seed=seed, progress=progress)
            with tempfile.TemporaryDirectory(prefix="modescope-") as folder:
                export_state(path := Path(folder, "restart.h5"), mesh, state, "h5")
                return verify_restart(path, seed=seed, progress=progress)

        def report(step: Progress) -> None:
            self._show(step.detail or self.latest, step.message)

        def keep(result: Verification) -> None:
            self.finished.append((label, result))
            self.look_at(-1)
            self.state.edited.emit()

        self.state.jobs.submit(
            _JOB,
            work,
            keep,
            label="Running the solver",
            report=report,
            stopped=lambda: self._show(self.latest, "Stopped before the end."),
        )
        self._show(None, "Preparing the solver")

    def cancel(self) -> None:
        self.state.jobs.cancel(_JOB)

    def _show(self, result: Verification | None, status: str) -> None:
        self.latest, self.status = result, status
        self.changed.emit()

"""The line along which profiles are taken, and the simulated averages that they are drawn from."""

from PySide6.QtCore import QObject, Signal

from modescope.core.analysis.moments import Moments, scan_moments
from modescope.core.analysis.profiles import Ends, Line, outer_midplane
from modescope.core.figures.profiles import Quantity
from modescope.core.models.parametric.signs import looks_unsigned
from modescope.core.progress import Report
from modescope.gui.state.state import Feature

_JOB = "equilibria"


class ProfileLine(QObject):
    changed = Signal()

    def __init__(self, owner: Feature, ends: Ends | None) -> None:
        super().__init__(owner)
        self.state = owner.state
        self.ends = self._settled = ends
        """Where the user has put the line; None for the outer midplane."""
        self.truths: dict[str, Moments] = {}
        """Every run's equilibrium and fluctuation, on toroidal data, once they are read."""
        self._asked = False
        self._midplane: Line | None = None
        self._line: Line | None = None

    def line(self) -> Line | None:
        """The line for the field on show; None until the geometry is ready, which this starts."""
        if not self._asked:
            self.read()
        if self._midplane is None:
            return None
        ends, location = self.ends or self._midplane.ends, self.state.info.location
        if self._line is None or (self._line.ends, self._line.location) != (ends, location):
            self._line = Line.across(self._midplane.mesh, *ends, location)
        return self._line

    def move(self, ends: Ends | None) -> None:
        """Follow a drag; `settle` makes it one step that can be undone."""
        self.ends = ends
        self.changed.emit()

    def settle(self, ends: Ends | None) -> None:
        def apply(ends: Ends | None) -> None:
            self._settled = ends
            self.move(ends)

        self.move(ends)
        self.state.edit("move of the line", apply, self._settled, ends)

    @property
    def dragging(self) -> bool:
        return self.ends != self._settled

    def read(self) -> None:
        dataset = self.state.dataset

        def work(progress: Report) -> tuple[Line | None, dict[str, Moments]]:
            line = outer_midplane(dataset.mesh) if dataset.mesh.dimension == 2 else None
            return line, scan_moments(dataset, progress) if dataset.mesh.toroidal else {}

        def keep(result: tuple[Line | None, dict[str, Moments]]) -> None:
            self._midplane, self.truths = result
            self.changed.emit()

        self._asked = True
        label = "Averaging the runs" * dataset.mesh.toroidal
        self.state.jobs.submit(_JOB, work, keep, label=label, stopped=self.changed.emit)

    @property
    def reading(self) -> bool:
        return self.state.jobs.busy(_JOB)

    def quantity(self) -> Quantity:
        """The scalar on show."""
        state, name = self.state, self.state.view.field
        truth = self.truths.get(state.view.run)
        relative = truth is not None and looks_unsigned(name, truth.mean[name][None])
        toroidal = state.dataset.mesh.toroidal
        return Quantity(name, state.quantity, state.info, state.view.component, toroidal, relative)

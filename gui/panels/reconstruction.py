"""The Reconstruction panel: truth, its rank-k approximation, and the difference."""

from collections.abc import Callable

from modescope.core import scripts
from modescope.core.analysis import scores
from modescope.core.figures.charts import Layer
from modescope.gui.panels.base import Panel
from modescope.gui.parts.comparison import Comparison, describe_errors, in_units, percent
from modescope.gui.parts.field_maps import FieldMaps
from modescope.gui.parts.widgets import Line, column
from modescope.gui.state.state import State


class ReconstructionPanel(Panel):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.maps = FieldMaps(state, 3)
        self.maps.animation = self._animation
        self.now, self.overall = Line(), Line(role="note")
        self.setLayout(column((self.maps, 1), self.now, self.overall, margin=4))
        self._scored: object = None
        self._errors: scores.Errors | None = None
        self.watch(state.view_changed, state.reduction_changed)

    def refresh(self) -> None:
        state, view, run = self.state, self.state.view, self.state.run
        truth, reduction = state.truth_snapshot(), state.partial_reduction
        if truth is None and self.maps.maps[0].values is not None and state.jobs.busy():
            # Blanking the maps for every read would flicker; their titles say what they show.
            self.now.setText("Reading…")
            if not state.truth.unreadable(run, view.field, view.frame):
                return
        name, estimate = f"Rank {view.k} · {self.waiting_for_bases()}", None
        self.now.setText("")
        if reduction is not None and view.field in reduction.projections:
            name = f"Rank {view.k}"
            estimate = reduction.reconstruct(run, view.field, view.frame, view.k, view.plane)
            if self._scored != (reduction, view.run, view.field, view.k) or self._errors is None:
                self._scored = reduction, view.run, view.field, view.k
                self._errors = scores.floor(reduction, run, view.field, view.k)
                self.overall.setText(self._describe_run(self._errors))
            snapshot = view.frame * state.dataset.planes + view.plane
            figures = describe_errors(self._errors, snapshot, state.info.units)
            self.now.setText(f"This snapshot: {figures}")
        else:
            self._scored = self._errors = None
            self.overall.setText("")
            if reduction is not None and view.field in reduction.pods and truth is not None:
                name = f"Rank {view.k} · provisional"
                coefficients = reduction.pods[view.field].transform(truth.ravel(), view.k)
                estimate = reduction.expand(view.field, coefficients)
        self.maps.draw(Comparison.of(state, self._errors).layers(name, truth, estimate, view.frame))

    def script(self) -> str | None:
        if (reduction := self.state.reduction) is None:
            return None
        view = self.state.view
        body = f"""\
run, field, k = dataset.run({view.run!r}), {view.field!r}, {view.k}
frame, plane = {view.frame}, {view.plane}
approximation = reduction.reconstruct(run, field, frame, k, plane)
errors = scores.floor(reduction, run, field, k)
for measure in scores.MEASURES:
    now = getattr(errors, measure)[frame * dataset.planes + plane]
    print(measure, "error, this snapshot:", now, "whole run:", errors.mean(measure))
"""
        return scripts.script(reduction, body, ["from modescope.core.analysis import scores"])

    def _describe_run(self, errors: scores.Errors) -> str:
        return (
            f"Whole run: {in_units(errors.mean('physical'), self.state.info.units)} RMS, "
            f"{percent(errors.mean('relative'))} relative L2, "
            f"{percent(errors.mean('fluctuation'))} of the fluctuation"
            + ". The basis has seen this run, so expect more on others."
            * (self.state.run.split == "train")
        )

    def _animation(self) -> Callable[[int], list[Layer]] | None:
        view, run, reduction = self.state.view, self.state.run, self.state.reduction
        if reduction is None:
            return None
        return Comparison.of(self.state, self._errors).animation(
            f"Rank {view.k}",
            lambda i: reduction.reconstruct(run, view.field, i, view.k, view.plane),
        )

"""The Profiles panel: equilibrium, fluctuation and decay length, simulated and predicted."""

import re

from PySide6.QtWidgets import QCheckBox, QLineEdit

from modescope.core.analysis.profiles import Line
from modescope.core.figures.comparing import Lengths, RunComparison
from modescope.core.figures.profiles import MODEL_NAMES, Trace
from modescope.core.models.parametric import ParametricModel
from modescope.gui.panels.base import Panel
from modescope.gui.panels.plasma.handles import LineHandles
from modescope.gui.parts.field_maps import FieldMaps
from modescope.gui.parts.line_plot import LinePlot
from modescope.gui.parts.widgets import Choice, Table, button, column, enable, row
from modescope.gui.state.parametric import Parametric
from modescope.gui.state.state import State

_MOST_RANKS = 4


class ProfilesPanel(Panel):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.feature = feature = state.feature(Parametric)
        self.shown = {kind: QCheckBox(name) for kind, name in MODEL_NAMES.items()}
        self.truncations, self.log = QCheckBox("Rank k and"), QCheckBox("Log")
        for box in (*self.shown.values(), self.truncations):
            box.setChecked(True)
        self.ranks = QLineEdit("10, 50")
        self.ranks.setFixedWidth(self.fontMetrics().horizontalAdvance("10, 50, 100, 2000"))
        self.ranks.setToolTip("More ranks to draw beside the slider's, such as 10, 50, 100, 200")
        self.source = Choice([("Simulation", None), *((n, k) for k, n in MODEL_NAMES.items())])
        self.resume = button("Fit", self._resume, "Start again what was cancelled")
        self.midplane = button("Outer midplane", lambda: feature.profile.settle(None))
        self.mean_plot, self.level_plot, self.length_plot = (LinePlot(state) for _ in range(3))
        self.maps, self.table = FieldMaps(state, 2), Table()
        self.handles = LineHandles(self.maps, feature.profile)
        self._comparison: RunComparison | None = None
        self._lengths_for: object = None
        self._maps_for: object = None

        controls = row(
            *self.shown.values(),
            self.truncations,
            self.ranks,
            self.log,
            self.resume,
            None,
            "Maps of",
            self.source,
            self.midplane,
        )
        left = column((self.mean_plot, 1), (self.level_plot, 1))
        right = column((self.maps, 4), (self.length_plot, 3), self.table)
        self.setLayout(column(controls, (row((left, 5), (right, 6)), 1), margin=4))
        self.table.show_all_rows()
        self.watch(state.view_changed, state.reduction_changed, feature.changed)
        self.watch(feature.profile.changed, self.source.chosen, self.ranks.textEdited)
        self.watch(*(box.toggled for box in (*self.shown.values(), self.truncations, self.log)))

    def refresh(self) -> None:
        state, feature = self.state, self.feature
        line, truth = feature.profile.line(), feature.profile.truths.get(state.view.run)
        self.handles.draw(line)
        moved = feature.profile.ends is not None
        enable(self.midplane, None if moved else "The line is there: drag it on the first map.")
        for box in self.shown.values():
            enable(box, None if feature.space else feature.why_no_model())
        if line is None or truth is None:
            why = "averaging the runs…" if feature.profile.reading else "cancelled: press Fit"
            for plot, title in ((self.mean_plot, "Equilibrium"), (self.level_plot, "Fluctuation")):
                plot.say(title, why)
            self.resume.setVisible(not feature.profile.reading)
            return
        models = {kind: model for kind in self._wanted() if (model := feature.model(kind))}
        self.resume.setVisible(bool(self._stopped()))
        quantity, known = feature.profile.quantity(), self._comparison
        if known is None or (known.run, known.quantity) != (state.run, quantity):
            known = self._comparison = RunComparison(state.run, truth, quantity)

        checked = [model for kind, model in models.items() if self.shown[kind].isChecked()]
        traces = [*known.traces(line, checked), *self._truncated(known, line)]
        self.mean_plot.draw(quantity.mean_chart(line, traces, self.log.isChecked()))
        self.level_plot.draw(quantity.level_chart(line, traces))
        self.table.fill(*known.table(line, checked))
        self._draw_maps(known, models.get(self.source.value))
        if not feature.profile.dragging:
            self._draw_lengths(line, checked)

    def script(self) -> str | None:
        if (line := self.feature.profile.line()) is None or self.feature.space is None:
            return None
        view = self.state.view
        body = f"""\
run, field = dataset.run({view.run!r}), {view.field!r}
line = Line.across(dataset.mesh, *{line.ends!r}, {line.location!r})
truth = run_moments(run)
print("coordinate:", line.coordinate)
print("simulated mean:", line.sample(truth.mean[field].T))
print("simulated sigma:", line.sample(truth.fluctuation[field].T))
print("surrogate mean:", line.sample(model.mean(field, run.parameters).value.T))
print("surrogate sigma:", line.sample(model.fluctuation(field, run.parameters).value.T))
"""
        return self.feature.script(
            body,
            "from modescope.core.analysis.moments import run_moments",
            "from modescope.core.analysis.profiles import Line",
            kind="surrogate",
        )

    def _wanted(self) -> list[str]:
        return [k for k, box in self.shown.items() if box.isChecked() or k == self.source.value]

    def _stopped(self) -> list[str]:
        feature = self.feature
        kinds = self._wanted() if feature.space else []
        return [kind for kind in kinds if not (feature.model(kind) or feature.fitting(kind))]

    def _resume(self) -> None:
        if not self.feature.profile.truths:
            self.feature.profile.read()
        for kind in self._stopped():
            self.feature.fit(kind)
        self.invalidate()

    def _truncated(self, known: RunComparison, line: Line) -> list[Trace]:
        state, view, reduction = self.state, self.state.view, self.state.partial_reduction
        if not (self.truncations.isChecked() and reduction and view.field in reduction.projections):
            return []
        typed = [int(digits) for digits in re.findall(r"\d{1,6}", self.ranks.text())]
        ranks = [view.k, *sorted({k for k in typed if k})[:_MOST_RANKS]]
        frame = state.truth.frame(state.run, view.field, view.frame)
        return known.truncated(line, reduction, ranks, view.frame, frame)

    def _draw_maps(self, known: RunComparison, model: ParametricModel | None) -> None:
        kind = self.source.value
        missing = self.feature.why_no_model(kind) if kind and model is None else ""
        if (key := (known, model, missing, dict(self.state.scales))) != self._maps_for:
            self._maps_for = key
            self.maps.draw(known.layers(model, missing))

    def _draw_lengths(self, line: Line, models: list[ParametricModel]) -> None:
        dataset, truths = self.state.dataset, self.feature.profile.truths
        lengths = Lengths(dataset, line, self.state.view.field)
        if (key := (dataset, line.ends, lengths.factors, models)) == self._lengths_for:
            return
        self._lengths_for, job = key, f"decay lengths {id(self)}"
        if why_not := lengths.why_not() or ("" if models else "no model is shown"):
            self.state.jobs.cancel(job)
            self.length_plot.say("Decay length in the near SOL", why_not)
        else:
            self.state.jobs.submit(
                job, lambda _: lengths.chart(models, truths), self.length_plot.draw
            )

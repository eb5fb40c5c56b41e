"""The Spectrum panel: how far the scan compresses, and what its modes look like."""

from PySide6.QtWidgets import QTabWidget

from modescope.core import scripts
from modescope.core.analysis.scores import suggest_rank
from modescope.core.figures import spectrum
from modescope.core.figures.charts import Layer, Scale
from modescope.core.models.reduction import Reduction
from modescope.gui.panels.base import Panel
from modescope.gui.parts.field_maps import FieldMaps
from modescope.gui.parts.line_plot import LinePlot
from modescope.gui.parts.widgets import Choice, Line, Slider, button, column, enable, holder, row
from modescope.gui.state.state import State

_DECAYS: tuple[spectrum.Decay, ...] = ("values", "cumulative", "discarded")
_ALIKE = "a spectrum needs two training snapshots that differ"


class SpectrumPanel(Panel):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.decays = {kind: LinePlot(state) for kind in _DECAYS}
        self.projection = LinePlot(state)
        self.measure = Choice((text, key) for key, text in spectrum.MEASURE_NAMES.items())
        self.summary = Line()
        self.suggestion = button("", self._take_suggestion)
        self._suggested = 1
        self._drawn: object = None
        values, cumulative, discarded = ((plot, 1) for plot in self.decays.values())
        decay_page = column(
            row(self.suggestion, (self.summary, 1), "Error", self.measure),
            (row(values, cumulative), 1),
            (row(discarded, (self.projection, 1)), 1),
            margin=4,
        )
        self.mode = Slider("Mode")
        self._mode = 1
        self.parameter = Choice((name, name) for name in state.dataset.parameter_names)
        self.shapes = FieldMaps(state, 2)
        self.history, self.scan = LinePlot(state), LinePlot(state)
        self.scan.heading.insertWidget(1, self.parameter)
        mode_page = column(
            self.mode, (self.shapes, 3), (row((self.history, 1), (self.scan, 1)), 2), margin=4
        )
        self.parameter.setVisible(len(state.dataset.parameter_names) > 1)
        self.scan.setVisible(bool(state.dataset.parameter_names))
        self.pages = QTabWidget()
        self.pages.addTab(holder(decay_page), "Singular values")
        self.pages.addTab(holder(mode_page), "Modes")
        self.setLayout(column(self.pages))
        for plot in (*self.decays.values(), self.projection):
            plot.cursor_moved.connect(self._set_rank)
        self.mode.moved.connect(self._set_mode)
        self.watch(state.view_changed, state.reduction_changed, self.pages.currentChanged)
        self.watch(self.measure.chosen, self.parameter.chosen)

    def refresh(self) -> None:
        reduction = self.state.partial_reduction
        if self.pages.currentIndex() == 0:
            self._draw_decay(reduction)
        else:
            self._draw_mode(reduction)

    def script(self) -> str | None:
        if (reduction := self.state.reduction) is None:
            return None
        view = self.state.view
        body = f"""\
field, k = {view.field!r}, {view.k}
pod = reduction.pods[field]
print("singular values:", pod.singular_values_[:k])
print("discarded energy:", pod.discarded_energy()[k - 1])
for split in ("train", "validation", "test"):
    curve = scores.projection_curve(reduction, field, split, {self.measure.value!r})
    if curve is not None:
        print(split, "projection error:", curve[k - 1])
"""
        return scripts.script(reduction, body, ["from modescope.core.analysis import scores"])

    def _draw_decay(self, reduction: Reduction | None) -> None:
        field, k = self.state.view.field, self.state.view.k
        known = reduction is not None and field in reduction.pods
        varies = reduction is not None and any(pod.energy_ for pod in reduction.pods.values())
        if self._drawn != (reduction, field, self.measure.value) or not known:
            self._drawn = reduction, field, self.measure.value
            why_not = _ALIKE if known and not varies else self.waiting_for_bases()
            for kind, plot in self.decays.items():
                if reduction is not None and varies:
                    plot.draw(spectrum.decay_chart(reduction, kind))
                else:
                    plot.say(spectrum.DECAY_LABELS[kind][0], why_not)
            if reduction is not None and varies and field in reduction.projections:
                self.projection.draw(
                    spectrum.projection_chart(reduction, field, self.measure.value)
                )
            else:
                self.projection.say(f"Projection error of {field}", why_not)
            self._suggested = suggest_rank(reduction, field) if reduction and known else 1
        for plot in (*self.decays.values(), self.projection):
            plot.set_cursor(k if plot.content() else None)
        self.suggestion.setText(f"Suggested k = {self._suggested}" if known else "Suggested k")
        enable(
            self.suggestion,
            None if known else "The basis is not there yet.",
            "Where the validation error has made 95% of its fall; without validation runs, where "
            "99.9% of the energy is kept. Click to use it.",
        )
        if reduction is not None and known:
            left_out = 100 * reduction.pods[field].discarded_energy()[k - 1]
            self.summary.setText(f"k = {k} leaves out {left_out:.3g}% of the energy of {field}")
        else:
            self.summary.setText("")

    def _draw_mode(self, reduction: Reduction | None) -> None:
        state, view = self.state, self.state.view
        if reduction is None or view.field not in reduction.projections:
            why = self.waiting_for_bases()
            self.shapes.draw([state.layer(f"{what} · {why}", None) for what in ("Mode", "Mean")])
            for plot in (self.history, self.scan):
                plot.say("Coefficient", why)
            return
        pod, shape = reduction.pods[view.field], state.dataset.snapshot_shape(view.field)
        self._mode = min(self._mode, len(pod.modes_))
        self.mode.set(self._mode, 1, len(pod.modes_))
        mode = self._mode - 1
        values = state.scalar(pod.modes_[mode].reshape(shape))
        limit, label = float(abs(values).max()), f"mode of {state.quantity}"
        scale = Scale.signed(label, label, limit)
        if state.info.components and view.component is None:
            scale = Scale(label, label, 0, limit, "magma")
        share = 100 * pod.singular_values_[mode] ** 2 / (pod.energy_ or 1)
        title = f"Mode {self._mode} · {share:.3g}% of the energy"
        state.truth_snapshot()  # The mean's colour limits come with the first frame.
        self.shapes.draw(
            [
                Layer(
                    title + " · beyond precision" * (not pod.resolved_[mode]),
                    values,
                    scale,
                    state.info.location,
                ),
                state.layer("Mean of the training snapshots", pod.mean_.reshape(shape))
                if pod.centre
                else state.layer("No mean is subtracted", None),
            ]
        )
        self.history.draw(
            spectrum.coefficient_history(reduction, view.field, mode, state.run, view.plane)
        )
        if parameter := self.parameter.value:
            self.scan.draw(
                spectrum.coefficient_scan(reduction, view.field, mode, parameter, state.time)
            )

    def _set_rank(self, k: float) -> None:
        self.state.set_view(k=round(k))
        self.invalidate()

    def _take_suggestion(self) -> None:
        self.state.set_view(k=self._suggested)

    def _set_mode(self, mode: int) -> None:
        self._mode = mode
        self.invalidate()

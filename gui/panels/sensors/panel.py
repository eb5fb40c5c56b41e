"""The Sensors panel: drag sensors, and watch the whole field follow."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QSplitter, QTabWidget

from modescope.core.analysis.scores import Errors, Measure
from modescope.core.analysis.sensor_script import sensor_script
from modescope.core.analysis.sensor_views import Outcome
from modescope.core.figures.charts import Layer, Scale, with_units
from modescope.core.figures.spectrum import MEASURE_NAMES
from modescope.core.formats.readings import SUFFIXES
from modescope.gui.panels.base import Panel
from modescope.gui.panels.sensors.ensemble_page import EnsemblePage
from modescope.gui.panels.sensors.files_page import FilesPage
from modescope.gui.panels.sensors.histories import Histories
from modescope.gui.panels.sensors.markers import Markers
from modescope.gui.panels.sensors.placement_page import PlacementPage
from modescope.gui.panels.sensors.training_page import TrainingPage
from modescope.gui.parts.comparison import Comparison, describe_errors, in_units, percent
from modescope.gui.parts.field_maps import FieldMaps
from modescope.gui.parts.widgets import Choice, Line, Table, column, holder, row
from modescope.gui.state.sensing.estimating import Estimating
from modescope.gui.state.sensing.placing import Placing
from modescope.gui.state.state import State

_MODELS = {
    "auto": "SHRED when ready, else live",
    "live": "Live estimator",
    "shred": "SHRED only",
    "ensemble": "Ensemble mean",
}
_SIDE_WIDTH = 335


class SensorsPanel(Panel):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.estimating, self.placing = state.feature(Estimating), state.feature(Placing)
        self.sensors = layout = self.estimating.layout
        self.maps, self.histories = FieldMaps(state, 3), Histories(self.estimating)
        self.maps.animation = self._animation
        self.markers = Markers(self.maps, layout, self.placing)
        self.third = Choice([("error", "error"), ("uncertainty", "std")])
        self.third.setFixedHeight(18)
        self.maps.maps[2].heading.insertWidget(1, self.third)
        self.model = Choice((text, key) for key, text in _MODELS.items())
        self.measure = Choice((text, key) for key, text in MEASURE_NAMES.items())
        self.figures, self.status = Table(), Line(role="note")
        self.figures.share_width()
        self.figures.setSelectionMode(Table.SelectionMode.NoSelection)
        self.training, self.files = TrainingPage(self.maps, layout), FilesPage(self.estimating)
        self.placement = PlacementPage(self.maps, self.placing)
        self.ensemble = EnsemblePage(self.maps, self.estimating)
        self._pages = self.training, self.placement, self.ensemble, self.files
        self.pages = QTabWidget()
        self.pages.tabBar().setObjectName("compact")
        for page, title in zip(
            self._pages, ("Layout", "Place", "Ensemble", "Readings"), strict=True
        ):
            self.pages.addTab(page, title)
        side = column(
            row("Show", (self.model, 1)),
            row("Error", (self.measure, 1)),
            self.figures,
            (self.pages, 1),
        )
        plots, both = QSplitter(Qt.Orientation.Vertical), QSplitter()
        plots.addWidget(holder(column((self.maps, 1), self.status)))
        plots.addWidget(self.histories)
        plots.setSizes([6000, 3700])
        both.addWidget(plots)
        both.addWidget(holder(side))
        both.setStretchFactor(0, 1)
        both.setSizes([1, _SIDE_WIDTH])
        both.setChildrenCollapsible(False)
        self.setLayout(column(both, margin=4))
        self._drawn: Outcome | None = None
        self._errors: Errors | None = None
        self.setAcceptDrops(True)
        delete = QShortcut(QKeySequence.StandardKey.Delete, self, layout.remove_selected)
        delete.setContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
        self.model.chosen.connect(self.estimating.prefer)
        self.watch(self.estimating.changed, self.placing.changed, state.reduction_changed)
        self.watch(self.measure.chosen, self.third.chosen, state.theme_changed)
        self.watch(self.pages.currentChanged, self.histories.currentChanged)

    def refresh(self) -> None:
        estimating = self.estimating
        # An ensemble's mean reads the groups' sensors, and not these.
        self.markers.follow(
            not (estimating.outcome and estimating.outcome.model.kind == "ensemble")
        )
        # Mid-drag, the next estimate is milliseconds away, and drawing twice would halve the rate.
        if self.sensors.dragging and estimating.outcome is self._drawn and not estimating.current:
            return
        self._drawn = estimating.outcome
        why_none = estimating.why_none() or self.waiting_for_bases()
        self.model.select(estimating.preference)
        self.maps.draw(self._layers(why_none))
        self.histories.follow(self.measure.value, why_none)
        self._list_errors(self.measure.value)
        self._describe()
        self._pages[self.pages.currentIndex()].follow()
        self.placement.outline_zones()
        self.ensemble.dot_groups(
            self.pages.currentWidget() is self.ensemble or estimating.preference == "ensemble"
        )

    def script(self) -> str | None:
        request, outcome = self.estimating.request, self.estimating.outcome
        if not (request and outcome and self.estimating.current_run()):
            return None
        shred, recipe = self.sensors.shred, ("default", 0)
        if shred and outcome.model is shred.model:
            if not shred.finished:
                return None  # No script stops training at the same step.
            recipe = shred.preset, shred.seed
        options = recipe, request.noisy, request.off, request.known
        return sensor_script(request.study.reduction, outcome, *options)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls()]
        event.setAccepted(len(paths) == 1 and paths[0].suffix.lower() in SUFFIXES)

    def dropEvent(self, event: QDropEvent) -> None:
        self.estimating.open_log(Path(event.mimeData().urls()[0].toLocalFile()))
        self.pages.setCurrentWidget(self.files)

    def _layers(self, why_none: str) -> list[Layer]:
        state, estimating = self.state, self.estimating
        outcome, field = estimating.outcome, state.view.field
        if not self.sensors.dragging:  # Mid-drag the scale holds still, to compare by.
            self._errors = outcome.score[field].errors if outcome and outcome.score else None
        truth, comparison = state.truth_snapshot(), Comparison.of(state, self._errors)
        if outcome is not None and outcome.run is not (None if estimating.log else state.run):
            outcome, why_none = None, "estimating…"
        title, estimate = f"Estimate · {why_none}", None
        if outcome is not None:
            shown = self.maps.few_cells_shown() if state.info.location == "cell" else None
            title, estimate = self._title(outcome), estimating.frame(shown)
        layers = comparison.layers(title, truth, estimate, state.view.frame)
        if estimating.log:
            layers[0] = replace(
                layers[0], title=f"No truth · {estimating.log.file} is measured", values=None
            )
        if estimating.log or self.third.value == "std":
            layers[2] = self._uncertainty(outcome, comparison)
        if self.placing.help is not None:
            layers[0] = self.placing.help
        return layers

    def _title(self, outcome: Outcome) -> str:
        estimating, parts = self.estimating, [self.estimating.model_name()]
        if stale := estimating.why_stale():
            parts.append(f"STALE: {stale}")
        elif not (estimating.current or self.sensors.dragging):
            parts.append("STALE: updating…")
        elif outcome.model.kind == "live" and estimating.preference != "live":
            wanted = "the ensemble" if estimating.preference == "ensemble" else "SHRED"
            training = estimating.members.training if wanted != "SHRED" else self.sensors.training
            parts.append(
                f"{wanted} is {'training' if training else 'not trained for these sensors'}"
            )
        if estimating.log:
            parts.append(f"time {outcome.times[estimating.index]:g}")
        return " · ".join(parts)

    def _uncertainty(self, outcome: Outcome | None, comparison: Comparison) -> Layer:
        label = with_units(f"σ {self.state.quantity}", self.state.info.units)
        scale = Scale(label, label, 0, comparison.error_scale.high / 2, "magma")
        found = self.estimating.deviation() if outcome else None
        if outcome is None or found is None:
            return comparison.layer("Uncertainty · follows once the sensors rest", None, scale)
        index, values = found
        kind = (
            "between the members"
            if outcome.model.kind == "ensemble"
            else "calibrated on runs left out"
        )
        title = f"Uncertainty · time {outcome.times[index]:g}, standard deviation, {kind}"
        return comparison.layer(title, values, scale)

    def _list_errors(self, measure: Measure) -> None:
        outcome, rows = self.estimating.outcome, []
        current = outcome is not None and (self.estimating.current or self.sensors.dragging)
        for name, info in self.state.dataset.fields.items():
            text = partial(in_units, units=info.units) if measure == "physical" else percent
            if outcome is not None and outcome.score and current:
                score = outcome.score[name]
                each = score.errors, score.floor, score.baseline
                rows.append([name, *(text(errors.mean(measure)) for errors in each)])
            else:
                rows.append([name, "–", "–", "–"])
        self.figures.fill(["Whole run", "estimate", "floor", "no sensors"], rows)
        self.figures.show_all_rows(4)
        self.figures.setEnabled(not self.estimating.why_stale())

    def _describe(self) -> None:
        outcome, state = self.estimating.outcome, self.state
        if outcome is None:
            self.status.say("", "note")
        elif outcome.warnings:
            self.status.say("⚠ " + " ".join(outcome.warnings), "warning")
        else:
            method = outcome.model.description
            parts = [method] * (method != self.estimating.model_name())
            if outcome.score:
                errors = outcome.score[state.view.field].errors
                parts.insert(0, describe_errors(errors, self.estimating.index, state.info.units))
            if outcome.run and outcome.run.split == "train":
                parts.insert(0, "A training run, so errors flatter")
            self.status.say(". ".join(parts), "note")

    def _animation(self) -> Callable[[int], list[Layer]] | None:
        outcome = self.estimating.outcome
        if outcome is None or outcome.run is None or not self.estimating.current_run():
            return None
        frame = partial(outcome.estimate.frame, self.state.view.field)
        return Comparison.of(self.state, self._errors).animation(
            self.estimating.model_name(), frame
        )

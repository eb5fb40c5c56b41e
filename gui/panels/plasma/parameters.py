"""The Parameters panel: a prediction that follows the sliders, and the scan that it comes from."""

from PySide6.QtWidgets import QTabWidget

from modescope.core.figures.live import LivePrediction
from modescope.core.figures.parameters import sweep_chart
from modescope.gui.panels.base import Panel
from modescope.gui.panels.plasma.handles import LineHandles
from modescope.gui.panels.plasma.query import QueryControls
from modescope.gui.panels.plasma.run_map import RunMap
from modescope.gui.parts.field_maps import FieldMaps
from modescope.gui.parts.line_plot import LinePlot
from modescope.gui.parts.widgets import Label, Line, button, column, enable, holder, row
from modescope.gui.state.parametric import Parametric
from modescope.gui.state.state import State


class ParametersPanel(Panel):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.feature = feature = state.feature(Parametric)
        mesh = state.dataset.mesh
        self.controls, self.runs = QueryControls(state), RunMap(state)
        self.maps, self.captions = FieldMaps(state, 3), [Line(), Line(role="note")]
        self.handles = LineHandles(self.maps, feature.profile)
        self.plots = [LinePlot(state) for _ in range(1 + mesh.toroidal) if mesh.dimension == 2]
        self._live = LivePrediction()
        plots = [(row(*((plot, 1) for plot in self.plots)), 4 if mesh.toroidal else 2)]
        prediction = column(
            (self.maps, 6 if mesh.toroidal else 5),
            *plots[: len(self.plots)],
            *self.captions,
            margin=2,
        )

        self.sweep = button("Train at each rank", feature.start_sweep)
        self.reduced_plot, self.full_plot = LinePlot(state), LinePlot(state)
        about = "The paper's network, trained afresh for each rank k."
        sweep_plots = row((self.reduced_plot, 1), (self.full_plot, 1))
        sweep = column(row(self.sweep, (Label(about, "note"), 1)), (sweep_plots, 1), margin=2)

        self.tabs = QTabWidget()
        self.tabs.addTab(holder(prediction), "Prediction")
        self.tabs.addTab(holder(sweep), "Error against k")
        self.setLayout(row(column(self.controls, (self.runs, 1)), (self.tabs, 1), margin=4))
        self.watch(state.view_changed, feature.changed, feature.query_changed)
        self.watch(feature.profile.changed)
        self.watch(self.runs.across.chosen, self.runs.up.chosen, self.tabs.currentChanged)

    def refresh(self) -> None:
        self.controls.follow()
        self.runs.follow()
        if self.tabs.currentIndex():
            self._draw_sweep()
        else:
            self._draw_prediction()

    def script(self) -> str | None:
        if (model := self.feature.model()) is None:
            return None
        frame = model.nearest_frame(self.state.time)
        body = f"""\
estimate = model.mean({self.state.view.field!r}, parameters, frame={frame})
print("warnings:", model.space.warnings(parameters))
print("lowest:", estimate.value.min(), "highest:", estimate.value.max())
"""
        return self.feature.script(body)

    def _draw_prediction(self) -> None:
        state, feature, view = self.state, self.feature, self.state.view
        profile = feature.profile
        model, line, quantity = feature.model(), profile.line(), profile.quantity()
        self.handles.draw(line if model else None)
        if model is None:
            self.maps.draw(self._live.blank(feature.why_no_model()))
            for plot in self.plots:
                plot.say("Profile", feature.why_no_model())
            for caption in self.captions:
                caption.setText("")
            return
        # The selected run is drawn for comparison, whether or not it has the query's parameters.
        reference = profile.truths.get(view.run) if quantity.toroidal else state.truth_snapshot()
        picture = self._live.picture(
            model, feature.query, quantity, line, state.time, state.run, reference
        )
        self.maps.draw(picture.layers)
        for number, plot in enumerate(self.plots):
            if picture.charts:
                plot.draw(picture.charts[number])
            else:
                plot.say("Profile", "")
        for caption, text in zip(self.captions, picture.captions, strict=True):
            caption.setText(text)

    def _draw_sweep(self) -> None:
        feature, dataset = self.feature, self.state.dataset
        why_not = "Under way." if feature.sweeping else None
        if feature.space is None or not dataset.split("test", "validation"):
            why_not = "This needs training runs with different parameters, and a test run."
        enable(self.sweep, why_not)
        if feature.sweep is None:
            for plot, title in (
                (self.reduced_plot, "Reduced space"),
                (self.full_plot, "Full space"),
            ):
                plot.say(title, why_not or "press Train at each rank")
        else:
            self.reduced_plot.draw(sweep_chart(feature.sweep, "reduced"))
            self.full_plot.draw(sweep_chart(feature.sweep, "full"))

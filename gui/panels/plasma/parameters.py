"""The Parameters panel: a prediction that follows the sliders, and the scan that it comes from."""

from PySide6.QtWidgets import QTabWidget, QWidget

from modescope.core.figures.comparing import LivePrediction
from modescope.core.figures.parameters import Dial, runs_chart, sweep_chart, with_errors
from modescope.core.models.parametric import ParametricModel, Surrogate
from modescope.gui.panels.base import Panel
from modescope.gui.panels.plasma.handles import LineHandles, drag_handle, place
from modescope.gui.panels.plasma.query import WIDTH, QueryControls
from modescope.gui.parts.field_maps import FieldMaps
from modescope.gui.parts.line_plot import LinePlot
from modescope.gui.parts.widgets import Choice, Label, Line, button, column, enable, holder, row
from modescope.gui.state.parametric import Parametric, Query
from modescope.gui.state.state import State


class RunMap(QWidget):
    """The runs in the plane of two parameters, with the query as a marker to drag."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self.state, self.feature = state, state.feature(Parametric)
        self.plot, self.across, self.up = LinePlot(state), Choice(), Choice()
        self.suggest = button("Suggest the next run", self._suggest)
        self.marker = drag_handle("d", 15, "The query: drag it")
        self.marker.sigPositionChanged.connect(self._dragged)
        self.marker.sigPositionChangeFinished.connect(self._dropped)
        self.plot.plot.addItem(self.marker, ignoreBounds=True)
        self._axes = holder(row((self.up, 1), "against", (self.across, 1)))
        self._suggestion: tuple[ParametricModel, Query] | None = None
        self._drawn: object = None
        self.setLayout(column((self.plot, 1), self._axes, self.suggest))
        self.setFixedWidth(WIDTH)

    def follow(self) -> None:
        feature, model = self.feature, self.feature.model()
        why_not = None if isinstance(model, Surrogate) else "This needs the surrogate, fitted."
        enable(self.suggest, why_not, "Go to where one more run would lower the uncertainty most")
        self.across.offer((dial.name, dial) for dial in feature.dials)
        self.up.offer((dial.name, dial) for dial in feature.dials if dial != self.across.value)
        self._axes.setVisible(len(feature.dials) > 2)
        self.marker.setVisible(feature.space is not None)
        if feature.space is None:
            self._drawn = None
            self.plot.say("Runs", "no parameter varies in training")
            return
        across, up = self._dials()
        suggestion = (
            self._suggestion[1] if self._suggestion and self._suggestion[0] is model else None
        )
        field = self.state.view.field
        if (key := (feature.space, across, up, suggestion, model, field)) != self._drawn:
            self._drawn = key
            chart = runs_chart(self.state.dataset, feature.space, across, up, suggestion)
            if up is None and isinstance(model, Surrogate):
                chart = with_errors(chart, model, field)
            self.plot.draw(chart)
            self.plot.plot.showAxis("left", bool(chart.y_label))
        height = up.to_axis(feature.query[up.name]) if up else 0
        place(self.marker, across.to_axis(feature.query[across.name]), height)

    def _dials(self) -> tuple[Dial, Dial | None]:
        return self.across.value, self.up.value

    def _dragged(self) -> None:
        pairs = zip(self._dials(), self.marker.pos(), strict=True)
        self.feature.move_query({dial.name: dial.from_axis(at) for dial, at in pairs if dial})

    def _dropped(self) -> None:
        self.feature.settle_query()
        self.follow()

    def _suggest(self) -> None:
        if isinstance(model := self.feature.model(), Surrogate):

            def go(wanted: Query) -> None:
                self._suggestion = model, wanted
                self.feature.settle_query(wanted)
                self.follow()
                values = ", ".join(f"{name} = {value:.3g}" for name, value in wanted.items())
                self.state.told.emit(f"The most useful next run: {values}")

            self.state.jobs.submit("suggest a run", lambda _: model.suggest(), go)


class ParametersPanel(Panel):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.feature = feature = state.feature(Parametric)
        mesh = state.dataset.mesh
        self.controls, self.runs = QueryControls(state), RunMap(state)
        self.maps, self.captions = FieldMaps(state, 3), [Line(), Line(role="note")]
        self.handles = LineHandles(self.maps, feature)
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
        self.watch(state.view_changed, feature.changed, feature.query_changed, feature.line_changed)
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
        model, line, quantity = feature.model(), feature.line(), feature.quantity()
        self.handles.draw(line if model else None)
        if model is None:
            self.maps.draw(self._live.blank(feature.why_no_model()))
            for plot in self.plots:
                plot.say("Profile", feature.why_no_model())
            for caption in self.captions:
                caption.setText("")
            return
        # The selected run is drawn for comparison, whether or not it has the query's parameters.
        reference = feature.truths.get(view.run) if quantity.toroidal else state.truth_snapshot()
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

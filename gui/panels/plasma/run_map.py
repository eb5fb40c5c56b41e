"""The runs in parameter space, and the query among them."""

from PySide6.QtWidgets import QWidget

from modescope.core.figures.parameters import Dial, runs_chart, with_errors
from modescope.core.models.parametric import ParametricModel, Surrogate
from modescope.gui.panels.plasma.handles import drag_handle, place
from modescope.gui.panels.plasma.query import WIDTH
from modescope.gui.parts.line_plot import LinePlot
from modescope.gui.parts.widgets import Choice, button, column, enable, holder, row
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
            chart = runs_chart(self.state.dataset, across, up, suggestion)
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

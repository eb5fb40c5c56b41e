"""The plots against time below the maps; for a steady state, a table in their place."""

from PySide6.QtWidgets import QTabWidget

from modescope.core.analysis.scores import Measure
from modescope.core.analysis.sensor_views import Outcome
from modescope.core.figures import sensing
from modescope.gui.parts.line_plot import LinePlot
from modescope.gui.parts.widgets import Table, holder, row
from modescope.gui.state.sensing.estimating import Estimating

_MOST_PARAMETERS, _MOST_SUMMARIES = 2, 2
_STEADY_HEIGHT, _ANY_HEIGHT = 150, 100_000


class Histories(QTabWidget):
    def __init__(self, estimating: Estimating) -> None:
        super().__init__()
        self._estimating, state = estimating, estimating.state
        self.readings, self.mean, self.error = (LinePlot(state) for _ in range(3))
        self._names = state.dataset.parameter_names[:_MOST_PARAMETERS]
        scalars = sum(not info.components for info in state.dataset.fields.values())
        self.parameters = [LinePlot(state) for _ in self._names]
        self.summaries = [LinePlot(state) for _ in range(min(scalars, _MOST_SUMMARIES))]
        self._pages = [self.readings, self.mean, self.error], self.parameters + self.summaries
        for title, plots in zip(("Histories", "Key figures"), self._pages, strict=True):
            if plots:
                self.addTab(holder(row(*((plot, 1) for plot in plots))), title)
            for plot in plots:
                plot.cursor_moved.connect(self._go_to)
        self.steady = Table()
        self.steady.share_width()
        self.steady.setSelectionMode(Table.SelectionMode.NoSelection)
        self.addTab(self.steady, "Steady state")
        self._drawn: object = None

    def follow(self, measure: Measure, why_none: str) -> None:
        estimating, view = self._estimating, self._estimating.state.view
        outcome, source = estimating.outcome, estimating.log or estimating.state.run
        steady = len(source.times) == 1
        for tab in range(self.count()):
            if self.isTabVisible(tab) != (wanted := steady == (self.widget(tab) is self.steady)):
                self.setTabVisible(tab, wanted)
        self.setMaximumHeight(_STEADY_HEIGHT if steady else _ANY_HEIGHT)
        if steady:
            rows = sensing.key_figures(outcome, estimating.summaries or []) if outcome else []
            self.steady.fill(["Estimate, with its 90% interval", "Truth"], rows)
            return
        page = min(self.currentIndex(), self.count() - 2)
        drawn: tuple[object, ...] = outcome, page, view.field, view.component, measure, why_none
        drawn += (
            (estimating.summaries is None, estimating.index)
            if page
            else (estimating.members.ranking,)
        )
        if drawn != self._drawn:
            self._drawn = drawn
            if outcome is None:
                for plot in self._pages[page]:
                    plot.say("", why_none)
            elif page == 0:
                self._draw_histories(outcome, measure)
            else:
                self._draw_key_figures(outcome)
        for plot in self._pages[page]:
            plot.set_cursor(outcome.times[estimating.index] if outcome and plot.content() else None)

    def _draw_histories(self, outcome: Outcome, measure: Measure) -> None:
        state, field = self._estimating.state, self._estimating.state.view.field
        self.readings.draw(sensing.readings_chart(outcome, field))
        self.mean.draw(sensing.mean_chart(outcome, field, state.view.component, state.quantity))
        if not outcome.score:
            self.error.say("Error", "measured readings have no truth")
            return
        ranking = self._estimating.members.ranking if outcome.model.kind == "ensemble" else []
        members = [getattr(entry.errors[field], measure) for entry in ranking]
        members = [errors for errors in members if len(errors) == len(outcome.times)]
        self.error.draw(sensing.error_chart(outcome, field, state.info.units, measure, members))

    def _draw_key_figures(self, outcome: Outcome) -> None:
        single, summaries = outcome.model.kind != "ensemble", self._estimating.summaries or []
        for name, plot in zip(self._names, self.parameters, strict=True):
            if name in outcome.parameters:
                plot.draw(sensing.parameter_chart(outcome, name, self._estimating.index))
            else:
                plot.say(name, "not estimated" if single else "choose one member")
        drops_first = sorted(summaries, key=lambda pair: pair[0].kind != "drop")
        for number, plot in enumerate(self.summaries):
            if number < len(drops_first):
                plot.draw(
                    sensing.summary_chart(outcome, *drops_first[number], self._estimating.index)
                )
            else:
                plot.say("", "follows once the sensors rest" if single else "choose one member")

    def _go_to(self, time: float) -> None:
        estimating = self._estimating
        if estimating.outcome is not None:
            index = int(abs(estimating.outcome.times - time).argmin())
            if estimating.log:
                estimating.set_row(index)
            else:
                estimating.state.set_view(frame=index)

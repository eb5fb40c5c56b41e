"""The Restart panel: the predicted state in 3-D, checked and ready to export."""

from modescope.core.analysis.state_check import StateCheck, check_state
from modescope.core.arrays import Array
from modescope.core.data.run import Run
from modescope.core.errors import ModescopeError
from modescope.core.figures.live import LivePrediction
from modescope.core.progress import Report
from modescope.gui.panels.base import Panel
from modescope.gui.panels.plasma.query import WIDTH, QueryControls
from modescope.gui.parts.exporting import ExportButtons
from modescope.gui.parts.viewer3d import Viewer3D
from modescope.gui.parts.widgets import Label, Line, Role, Table, column, row
from modescope.gui.state.parametric import Parametric
from modescope.gui.state.state import State

_LIVE_VALUES = 300_000
"""Up to this many values a field, the field on show follows a slider while it is dragged."""


class RestartPanel(Panel):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.feature = feature = state.feature(Parametric)
        self.controls, self.viewer = QueryControls(state), Viewer3D(state)
        self.export, self.caption = ExportButtons(state, feature.prediction), Line()
        self.table, self.verdict = Table(), Label(wrap=True)
        for widget in (self.table, self.verdict):
            widget.setFixedWidth(WIDTH)
        self.table.show_all_rows(9)
        self._live = LivePrediction()
        self._checked: tuple[Run, int] | None = None
        self._large = state.dataset.mesh.n_cells * state.dataset.planes > _LIVE_VALUES
        self._job = f"restart state {id(self)}"
        left = column(self.controls, self.table, self.verdict, None)
        right = column(row((self.caption, 1), self.export), (self.viewer, 1))
        self.setLayout(row(left, (right, 1), margin=4))
        self.watch(state.view_changed, feature.changed, feature.query_changed)

    def refresh(self) -> None:
        state, feature, view = self.state, self.feature, self.state.view
        self.controls.follow()
        dragging = feature.dragging_query
        for widget in (self.table, self.verdict):
            widget.setEnabled(not dragging)
        if dragging and self._large:
            self.caption.setText("Release the slider to assemble the state")
            return
        if dragging and state.jobs.busy(self._job):
            return  # Superseding it at every move would show nothing until the drag ends.
        if (chosen := self.feature.prediction()) is None:
            state.jobs.cancel(self._job)
            self._fail(feature.why_no_model(), "note")
            return
        (run, frame), quantity = chosen, feature.profile.quantity()
        # An export checks the state again, so it need not wait for this.
        self.export.set_ready(None)
        if chosen != self._checked and not dragging:
            self.caption.setText("Assembling the state…")

        def assemble(progress: Report) -> tuple[Array, StateCheck] | str:
            try:
                check = check_state(run, frame, progress, [view.field] if dragging else None)
                return quantity.scalar(run.frame(view.field, frame)), check
            except ModescopeError as error:
                return str(error)

        def show(result: tuple[Array, StateCheck] | str) -> None:
            self._checked = chosen
            if feature.dragging_query and feature.query != run.parameters:
                self.invalidate()
            if isinstance(result, str):
                self._fail(result, "warning")
                return
            values, check = result
            self.viewer.draw(self._live.state_layer(quantity, values))
            self.caption.setText(check.provenance)
            if not dragging:
                self.table.fill(["Field", "Lowest", "Highest"], check.rows())
                self.table.show()
                self.verdict.say(check.verdict(), "note")

        state.jobs.submit(self._job, assemble, show)

    def script(self) -> str | None:
        if (chosen := self.feature.prediction()) is None:
            return None
        body = f"""\
state = model.predict(parameters)
check = check_state(state, {chosen[1]})
print(check.provenance, check.ranges, check.verdict(), sep="\\n")
# export_state("state.h5", model.mesh, state, "h5", frame={chosen[1]})
"""
        return self.feature.script(
            body,
            "from modescope.core.analysis.state_check import check_state",
            "from modescope.core.formats.export import export_state",
        )

    def _fail(self, why: str, role: Role) -> None:
        self.export.set_ready(f"There is no state: {why}")
        self.caption.setText("")
        self.table.hide()
        self.verdict.say(why, role)
        self.viewer.draw(self.state.layer("", None))

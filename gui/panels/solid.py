"""The 3-D panel: the current state in PyVista, and its export."""

from modescope.core.arrays import Array
from modescope.core.data.run import Run
from modescope.gui.panels.base import Panel
from modescope.gui.parts.exporting import ExportButtons
from modescope.gui.parts.viewer3d import Viewer3D
from modescope.gui.parts.widgets import Choice, Line, column, row
from modescope.gui.state.state import State

_TRUTH, _RANK_K = "Simulation", "Rank-k approximation"


class SolidPanel(Panel):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.source, self.caption = Choice(), Line()
        self.viewer = Viewer3D(state)
        self.export = ExportButtons(state, self._chosen)
        self.setLayout(
            column(
                row("Show", self.source, (self.caption, 1), self.export), (self.viewer, 1), margin=4
            )
        )
        self.watch(
            state.view_changed, state.reduction_changed, self.source.chosen, state.sources_changed
        )

    def refresh(self) -> None:
        state, view = self.state, self.state.view
        self.source.offer((name, name) for name in (_TRUTH, _RANK_K, *state.sources))
        chosen = self._chosen()
        state.truth_snapshot()  # The colour limits come with it.
        self.export.set_ready(None if chosen else "There is no such state yet.")
        if chosen is None:
            state.jobs.cancel("3-D frame")
            self.caption.setText(self.waiting_for_bases() if not state.reduction else "none yet")
            self.viewer.draw(state.layer("", None))
            return
        run, frame = chosen
        when = f"time {run.times[frame]:g} {run.time_units}".rstrip()
        caption = f"{run.attributes.get('model', run.name)}, {when}"

        def show(values: Array) -> None:
            if (state.view.field, state.view.component) == (view.field, view.component):
                self.caption.setText(caption)
                self.viewer.draw(state.layer("", values))

        # All planes of a large torus take too long to expand between two mouse moves.
        state.jobs.submit("3-D frame", lambda _: run.frame(view.field, frame), show)

    def _chosen(self) -> tuple[Run, int] | None:
        state, reduction = self.state, self.state.reduction
        if self.source.value == _TRUTH:
            return state.run, state.view.frame
        if self.source.value == _RANK_K:
            view = state.view
            return (reduction.truncated(state.run, view.k), view.frame) if reduction else None
        return state.sources[self.source.value]()

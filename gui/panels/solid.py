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
        self.export = ExportButtons(state, self._state_to_export)
        self.setLayout(
            column(
                row("Show", self.source, (self.caption, 1), self.export), (self.viewer, 1), margin=4
            )
        )
        self.watch(state.view_changed, state.reduction_changed, self.source.chosen)

    def set_shown(self, shown: bool) -> None:
        self.invalidate()  # Other panels' estimates may have changed meanwhile.
        super().set_shown(shown)

    def refresh(self) -> None:
        state, view = self.state, self.state.view
        self.source.offer((name, name) for name in (_TRUTH, _RANK_K, *state.sources))
        run = self._run()
        state.truth_snapshot()  # The colour limits come with it.
        self.export.set_ready(None if run else "There is no such state yet.")
        if run is None:
            state.jobs.cancel("3-D frame")
            self.caption.setText(self.waiting_for_bases() if not state.reduction else "none yet")
            self.viewer.draw(state.layer("", None))
            return
        frame = min(view.frame, len(run.times) - 1)
        caption = f"{run.attributes.get('model', run.name)}, time {run.times[frame]:g}"

        def show(values: Array) -> None:
            if (state.view.field, state.view.component) == (view.field, view.component):
                self.caption.setText(caption)
                self.viewer.draw(state.layer("", values))

        # All planes of a large torus take too long to expand between two mouse moves.
        state.jobs.submit("3-D frame", lambda _: run.frame(view.field, frame), show)

    def _run(self) -> Run | None:
        state, reduction = self.state, self.state.reduction
        if self.source.value == _TRUTH:
            return state.run
        if self.source.value == _RANK_K:
            return reduction.truncated(state.run, state.view.k) if reduction else None
        return state.sources[self.source.value]()

    def _state_to_export(self) -> tuple[Run, int] | None:
        run = self._run()
        return (run, min(self.state.view.frame, len(run.times) - 1)) if run else None

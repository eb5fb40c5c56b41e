"""The Verify panel: the solver runs from an exported state and from a flat one."""

from importlib.util import find_spec

from PySide6.QtWidgets import QGridLayout

from modescope.core.figures import settling
from modescope.gui.panels.base import Panel
from modescope.gui.panels.plasma.query import WIDTH, QueryControls
from modescope.gui.parts.line_plot import LinePlot
from modescope.gui.parts.saving import ask_to_open
from modescope.gui.parts.widgets import Label, Table, button, column, enable, row
from modescope.gui.state.parametric import Parametric
from modescope.gui.state.state import State
from modescope.gui.state.verification import Verifications
from modescope.sample_data.edge_solver.settling import HOLD

_NO_SOLVER = 'The solver needs numba. In the clone, run: pip install ".[solver]"'
_ABOUT = (
    "The solver runs from a flat state until it is steady, which sets a band around the long-run "
    "mean. Then it runs from the exported file. A run has settled once its profiles of n and Te "
    f"and its particle and energy contents stay in the band for {HOLD:g} R0/cs0. "
    "This takes a few minutes."
)
_TITLES = ("Density on the outer midplane", "Distance from the steady state")


class VerifyPanel(Panel):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.feature, self.runs = state.feature(Parametric), state.feature(Verifications)
        self.controls = QueryControls(state)
        self.start = button("Export and run", self._start)
        self.from_file = button("Run a file…", self._start_from_file)
        self.stop = button("Stop", self.runs.cancel)
        self.verdict, self.about = Label("", "heading", True), Label(_ABOUT, "note", True)
        for label in (self.verdict, self.about):
            label.setFixedWidth(WIDTH)
        self.table = Table()
        self.table.show_all_rows(4)
        self.table.cellClicked.connect(self._pick)
        self.table.setToolTip("Click a row to see its curves")
        self.plots = [LinePlot(state) for _ in range(4)]
        grid = QGridLayout()
        for number, plot in enumerate(self.plots):
            grid.addWidget(plot, *divmod(number, 2))
        buttons = row(self.start, self.from_file, self.stop)
        left = column(self.controls, buttons, self.verdict, self.about, None)
        self.setLayout(row(left, (column((grid, 1), self.table), 1), margin=4))
        self._has_solver = find_spec("numba") is not None
        self.watch(state.view_changed, self.runs.changed)
        self.watch(self.feature.changed, self.feature.query_changed)

    def refresh(self) -> None:
        runs, result = self.runs, self.runs.latest
        self.controls.follow()
        why_not = "The solver is running." if runs.busy else None
        why_not = why_not if self._has_solver else _NO_SOLVER
        no_model = None if self.feature.model() else self.feature.why_no_model()
        enable(self.start, why_not or no_model, "Export the predicted state, and restart from it")
        enable(self.from_file, why_not, "Restart from a state that you exported as HDF5")
        enable(self.stop, None if runs.busy else "Nothing is running.")
        self.table.fill(settling.HEADINGS, [settling.row(*done) for done in runs.finished[::-1]])
        self.table.setVisible(bool(runs.finished))
        self.verdict.setText(runs.status if self._has_solver else _NO_SOLVER)
        if result is None:
            titles = (*_TITLES, "Particle content", "Energy content")
            for plot, title in zip(self.plots, titles, strict=True):
                plot.say(title, "preparing the solver…" if runs.busy else "press Export and run")
            return
        profiles, distances, particles, energy = self.plots
        profiles.draw(settling.profile_chart(result))
        if (chart := settling.distance_chart(result)) is not None:
            distances.draw(chart)
        else:
            distances.say(_TITLES[1], "known once the flat start is steady")
        particles.draw(settling.content_chart(result, "particles"))
        energy.draw(settling.content_chart(result, "energy"))

    def script(self) -> str | None:
        if self.feature.model() is None:
            return None
        seed = self.runs.latest.seed if self.runs.latest else 0
        body = f"""\
result = verify_restart(model.predict(parameters), seed={seed})
print("flat:", result.flat_time, "restart:", result.restart_time, "ratio:", result.speedup)
"""
        solver = "from modescope.sample_data.edge_solver.settling import verify_restart"
        return self.feature.script(body, solver)

    def _pick(self, row: int) -> None:
        if not self.runs.busy:
            self.runs.look_at(-1 - row)

    def _start(self) -> None:
        if (predicted := self.feature.prediction()) is not None:
            self.runs.start(self.controls.model.currentText(), predicted[0])

    def _start_from_file(self) -> None:
        if path := ask_to_open(self, "Restart from", "Modescope run (*.h5)"):
            self.runs.start(path.name, path)

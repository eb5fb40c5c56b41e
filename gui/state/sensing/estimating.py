"""The estimate on show: which model makes it, from which readings, and whether it is current."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from modescope.core.analysis import sensor_views
from modescope.core.analysis.sensor_views import Glimpse, Outcome
from modescope.core.arrays import Array
from modescope.core.data.run import Run
from modescope.core.formats.readings import Readings, read_readings
from modescope.core.models.sensing.ensemble_model import Ensemble
from modescope.core.models.sensing.model import SensorModel
from modescope.core.models.sensing.sensor import Sensor, sensor_names
from modescope.core.models.sensing.study import SensorStudy
from modescope.core.models.sensing.summaries import Summary
from modescope.core.models.storage import Tree
from modescope.core.progress import Report
from modescope.gui.state.sensing.layout import Layout
from modescope.gui.state.sensing.members import Members
from modescope.gui.state.state import Feature, State

Preference = Literal["auto", "live", "shred", "ensemble"]


@dataclass(frozen=True, eq=False)
class Log:
    """Measured readings, with a column for each of the sensors `names`."""

    file: str
    names: list[str]
    times: Array
    values: Array


@dataclass(frozen=True)
class Request:
    """Everything an estimate depends on. Without a `model`, the live one is fitted."""

    study: SensorStudy
    sensors: tuple[Sensor, ...]
    model: SensorModel | Ensemble | None
    source: Run | Log
    off: tuple[int, ...]
    noisy: bool
    known: bool

    def run(self) -> Outcome:
        model = self.model or self.study.fit_live(self.sensors)
        if isinstance(self.source, Run):
            return sensor_views.simulated(
                self.study, model, self.source, self.noisy, self.off, self.known
            )
        assert isinstance(model, SensorModel)
        return sensor_views.measured(model, self.source.times, self.source.values, self.off)


class Estimating(Feature):
    name = "estimate"

    def __init__(self, state: State, stored: Tree) -> None:
        super().__init__(state, stored)
        self.layout, self.members = state.feature(Layout), state.feature(Members)
        self.preference: Preference = stored.get("preference", "auto")
        self.noisy: bool = stored.get("noisy", True)
        self.log = Log(**stored["log"]) if stored.get("log") else None
        self.row = 0
        """The row of the log that is on show."""
        self.request: Request | None = None
        self.outcome: Outcome | None = None
        self.summaries: list[tuple[Summary, Array | None]] | None = None
        """None until the model is calibrated, and with it the outcome's `std`."""
        self._failed: Request | None = None
        self._deviation: tuple[Outcome, str, int, Array] | None = None
        self._glimpse: Glimpse | None = None
        state.sources["Sensor estimate"] = self.current_run
        self.changed.connect(state.sources_changed)
        for signal in (state.view_changed, self.layout.changed, self.members.changed):
            signal.connect(self._update)

    def to_tree(self) -> Tree:
        log = self.log and dict(vars(self.log))
        return {"preference": self.preference, "noisy": self.noisy, "log": log}

    @property
    def current(self) -> bool:
        """Whether `outcome` answers the present sensors, run and choice of model."""
        return self.request is not None and self.request == self._wanted()

    @property
    def index(self) -> int:
        """The outcome's row that is on show."""
        last = len(self.outcome.times) - 1 if self.outcome else 0
        return min(last, self.row if self.log else self.state.view.frame)

    def current_run(self) -> tuple[Run, int] | None:
        if self.outcome is None or not self.current or self.why_stale():
            return None
        return self.outcome.estimate.to_run(), self.index

    def frame(self, cells: Array | None) -> Array:
        """The estimate on show. In a drag it may be NaN outside `cells`, those that are seen."""
        assert self.outcome is not None
        estimate, field, glimpse = self.outcome.estimate, self.state.view.field, self._glimpse
        space, jobs = estimate.space, self.state.jobs
        if not self.layout.dragging:
            self._glimpse = None
        elif glimpse and glimpse.cells is cells and (glimpse.space, glimpse.name) == (space, field):
            return glimpse.frame(estimate.coefficients[field][self.index])
        elif cells is not None and not jobs.busy("glimpse"):
            keep = partial(setattr, self, "_glimpse")
            jobs.submit("glimpse", lambda _: Glimpse(space, field, cells), keep)
        return estimate.frame(field, self.index)

    def deviation(self) -> tuple[int, Array] | None:
        """A row of the outcome and its `std` in the field on show, once the model is calibrated.

        That is the last row that arrived; if it is not the one on show, that one is asked for.
        """
        outcome, field, index = self.outcome, self.state.view.field, self.index
        if outcome is None or self.summaries is None:
            return None

        def keep(values: Array) -> None:
            self._deviation = outcome, field, index, values
            self.changed.emit()

        last, jobs = self._deviation, self.state.jobs
        if not (last and last[:3] == (outcome, field, index)) and not jobs.busy("deviation"):
            jobs.submit("deviation", lambda _: outcome.estimate.std(field, index), keep)
        return last[2:] if last and last[:2] == (outcome, field) else None

    def why_stale(self) -> str | None:
        """Why the model on show does not belong to the present sensors or split."""
        model = self.request and self.request.model
        if isinstance(model, Ensemble):
            return self.members.why_stale()
        return self.layout.why_stale() if model else None

    def model_name(self) -> str:
        model, shred = self.request and self.request.model, self.layout.shred
        if isinstance(model, Ensemble):
            return f"Mean of {len(model.members)} SHREDs ({len(model.sensors)} sensors)"
        if model is None:
            return "Live estimator"
        if shred and shred.finished and shred.model is model:
            return "SHRED"
        return "SHRED, still training" if self.layout.training else "SHRED, training cut short"

    def why_none(self) -> str | None:
        """Why there can be no estimate."""
        if self.layout.study is None:
            return "preparing the sensors…" if self.state.reduction else None
        if not self.layout.placed:
            return "drag a sensor in from the palette"
        if self.log and self.log.names != sensor_names(self.layout.sensors):
            return f"{self.log.file} was read for the sensors {', '.join(self.log.names)}"
        return "it failed: see the message" if self._failed == self._wanted() else "estimating…"

    def prefer(self, preference: Preference) -> None:
        self.preference = preference
        self._update()

    def set_noisy(self, noisy: bool) -> None:
        self.noisy = noisy
        self._update()

    def set_row(self, row: int) -> None:
        self.row = row
        self.changed.emit()

    def open_log(self, path: Path) -> None:
        """Read measured readings for the present sensors."""
        sensors, fields = self.layout.sensors, self.state.dataset.fields
        if not sensors:
            self.state.warned.emit(f"Place the sensors first; {path.name} needs a column for each.")
            return

        def show(readings: Readings) -> None:
            self.row = len(readings.times) - 1
            self.set_log(Log(path.name, sensor_names(sensors), readings.times, readings.values))
            if readings.notes:
                self.state.warned.emit("\n".join(readings.notes))

        self.state.jobs.submit(
            "log",
            lambda _: read_readings(path, sensors, fields),
            show,
            label=f"Reading {path.name}",
        )

    def set_log(self, log: Log | None) -> None:
        def apply(value: Log | None) -> None:
            self.log = value
            self._update()

        self.state.edit("choice of readings", apply, self.log, log)

    def _wanted(self) -> Request | None:
        layout, log = self.layout, self.log
        if layout.study is None or not layout.placed:
            return None
        if log and log.names != sensor_names(layout.sensors):
            return None
        model: SensorModel | Ensemble | None = None
        if self.preference == "ensemble" and not log:
            model = self.members.ensemble
        elif layout.shred and self.preference != "live":
            same_columns = sensor_names(layout.shred.model.sensors) == sensor_names(layout.sensors)
            if not layout.why_stale() or (self.preference == "shred" and same_columns):
                model = layout.shred.model
            if log and (network := layout.shred.model.network) and network.inputs:
                model = None  # A log does not say what the parameters were.
        off = tuple(i for i, each in enumerate(layout.placed) if not each.on)
        sensors = () if model else layout.sensors
        return Request(
            layout.study, sensors, model, log or self.state.run, off, self.noisy, layout.known
        )

    def _update(self) -> None:
        wanted, jobs = self._wanted(), self.state.jobs
        if wanted is None or (self.request and self.request.study is not wanted.study):
            self.request = self.outcome = self.summaries = None
        if wanted is None:
            jobs.cancel("estimate")
        elif wanted == self.request:
            self._calibrate()
        # One that is under way is left to finish, or a fast drag would never see a result.
        elif wanted != self._failed and not jobs.busy("estimate"):
            jobs.cancel("calibration")

            def show(outcome: Outcome) -> None:
                self.request, self.outcome, self.summaries = wanted, outcome, None
                self._update()

            def give_up() -> None:
                self._failed = wanted
                self.request = self.outcome = self.summaries = None
                self._update()

            jobs.submit("estimate", lambda _: wanted.run(), show, stopped=give_up)
        self.changed.emit()

    def _calibrate(self) -> None:
        outcome, jobs = self.outcome, self.state.jobs
        if (
            not outcome
            or self.summaries is not None
            or self.layout.dragging
            or jobs.busy("calibration")
        ):
            return

        def work(_: Report) -> list[tuple[Summary, Array | None]]:
            return sensor_views.summaries(outcome)

        def keep(summaries: list[tuple[Summary, Array | None]]) -> None:
            if self.outcome is outcome:
                self.summaries = summaries
            self._update()

        jobs.submit("calibration", work, keep)

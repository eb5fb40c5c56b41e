"""Run the solver: for a given time, or until the plasma is steady."""

from collections.abc import Mapping
from dataclasses import replace
from math import ceil

import numpy as np

from modescope.core.data.run import Run
from modescope.core.errors import ModescopeError
from modescope.core.files import PathLike
from modescope.core.progress import Progress, Report, ignore, stage
from modescope.sample_data.edge_solver import states
from modescope.sample_data.edge_solver.history import INTERVAL, Averages, History, measure
from modescope.sample_data.edge_solver.machine import SAMPLE_MACHINE, Array, Machine

BLOCK = 60.0  # half the steady window, in R0/c_s0
STEADY_DRIFT = 0.025
MOST_BLOCKS = 20
QUANTITIES = ("n", "Te", "particles", "energy")


class Simulation:
    """A plasma and its history, from a flat state or from the last frame of a run.

    parameters: nu0, s_n0 and s_T0; those left out are taken from `start`.
    seed: of 2% white noise on n. A flat start always has some (by default, seed 0); a restart
    without a seed continues from exactly the state given.
    """

    def __init__(
        self,
        parameters: Mapping[str, float] | None = None,
        start: Run | PathLike | None = None,
        *,
        seed: int | None = None,
        machine: Machine = SAMPLE_MACHINE,
    ) -> None:
        self.machine = machine
        self.notes: tuple[str, ...] = ()
        given, where = dict(parameters or {}), "The simulation"
        if start is None:
            fields, seed = states.flat_state(machine), seed or 0
        else:
            run = start if isinstance(start, Run) else states.open_start(start, machine)
            fields, self.notes = states.last_state(run, machine)
            given, where = {**run.parameters, **given}, str(run.path or run.name)
        self.parameters = states.checked_parameters(given, where)
        try:
            from modescope.sample_data.edge_solver.stepper import Plasma
        except ImportError as error:
            raise ModescopeError(
                f"The solver needs numba ({error}). In the clone, run: pip install '.[solver]'"
            ) from error
        if seed is not None:
            fields = states.perturbed(fields, seed)
        self.plasma = Plasma(machine, self.parameters, fields)
        self._records = [measure(machine, fields)]

    @property
    def time(self) -> float:
        return INTERVAL * (len(self._records) - 1)

    @property
    def history(self) -> History:
        return History.of(self.machine, self._records)

    def advance(self, duration: float, progress: Report = ignore) -> Averages:
        """Run on, to the next whole INTERVAL. Each report's `detail` is the history so far."""
        if not 0 < duration < np.inf:
            raise ModescopeError(f"The duration is {duration}. Give a positive time in R0/c_s0.")
        averages, count = Averages(), ceil(duration / INTERVAL)
        for done in range(1, count + 1):
            self.plasma.advance(self.time + INTERVAL)
            fields = self.plasma.fields()
            averages.add(fields)
            self._records.append(measure(self.machine, fields))
            if progress is not ignore:
                progress(Progress(done / count, f"t = {self.time:.0f} R0/cs0", self.history))
        return averages

    def snapshot(self, averages: Averages | None = None, name: str = "simulation") -> Run:
        """The present state as a run, ready for `write_run`."""
        mean, fluctuation = averages.means() if averages else ({}, {})
        return Run(
            name,
            self.parameters,
            np.array([self.time]),
            {field: values[None] for field, values in self.plasma.fields().items()},
            states.FIELDS,
            mean=mean,
            fluctuation=fluctuation,
            attributes={"solver": "Modescope edge solver, single null"},
            notes=self.notes,
            time_units="R0/cs0",
        )

    def run_to_steady_state(self, progress: Report = ignore) -> Run:
        """Run until two successive blocks agree, and return the state with their averages."""
        earlier = None
        for block in range(MOST_BLOCKS):
            # The end is not known in advance, so the fraction approaches 1.
            later = self.advance(BLOCK, stage(progress, 1 - 0.6**block, 1 - 0.6 ** (block + 1)))
            # The first block holds the start itself, whose mean may agree by accident.
            if earlier and block > 1 and (drift := block_drift(self.history)) < STEADY_DRIFT:
                run = self.snapshot(earlier + later)
                window = {"steady_from": self.time - 2 * BLOCK, "steady_drift": drift}
                return replace(run, attributes={**run.attributes, **window})
            earlier = later
        raise ModescopeError(
            f"The plasma at {self.parameters} was still not steady at t = {self.time:g}. "
            "Choose parameters nearer those of the plasma sample."
        )


def relative_distance(values: Array, reference: Array) -> Array:
    """|values - reference| / |reference| for each row of numbers (T,) or of profiles (T, M)."""
    difference = (values - reference).reshape(len(values), -1)
    return np.asarray(np.linalg.norm(difference, axis=1) / np.linalg.norm(reference))


def block_drift(history: History) -> float:
    """The largest relative change of any quantity's mean between the last two blocks."""
    count = round(BLOCK / INTERVAL)
    series = (getattr(history, name) for name in QUANTITIES)
    return max(
        float(relative_distance(s[-2 * count : -count].mean(0)[None], s[-count:].mean(0))[0])
        for s in series
    )

"""Does a restart save time? Run the solver from it and from a flat state, and time the settling.

A run has settled at the first time from which the running means of the midplane profiles of n and
Te, the particle content and the energy content all stay in their bands for HOLD.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from modescope.core.data.run import Run
from modescope.core.files import PathLike
from modescope.core.progress import Progress, Report, ignore, stage
from modescope.sample_data.edge_solver.history import INTERVAL, History
from modescope.sample_data.edge_solver.machine import SAMPLE_MACHINE, Array, Machine
from modescope.sample_data.edge_solver.simulation import (
    BLOCK,
    QUANTITIES,
    Simulation,
    relative_distance,
)

WINDOW = 1.0  # of the running mean, in R0/c_s0; so also the shortest settling time
HOLD = 30.0
NARROWEST_BAND = 0.05
BAND_DEVIATIONS = 4.0
_WINDOW_RECORDS = round(WINDOW / INTERVAL)


def _distances(history: History, centre: Mapping[str, Array]) -> dict[str, Array]:
    """For windows that end at history.times[_WINDOW_RECORDS:]."""
    if len(history.times) <= _WINDOW_RECORDS:
        return {name: np.empty(0) for name in QUANTITIES}
    windows = {
        name: sliding_window_view(getattr(history, name)[1:], _WINDOW_RECORDS, axis=0)
        for name in QUANTITIES
    }
    return {name: relative_distance(windows[name].mean(-1), centre[name]) for name in QUANTITIES}


@dataclass(frozen=True, eq=False)
class Band:
    """For n, Te, particles and energy: the long-run mean, and the relative distance allowed."""

    centre: Mapping[str, Array]
    width: Mapping[str, float]

    @classmethod
    def around(cls, reference: History) -> "Band":
        """From the steady window that ends `reference`: wide enough for its own turbulence."""
        steady = round(2 * BLOCK / INTERVAL)
        centre = {name: getattr(reference, name)[-steady:].mean(axis=0) for name in QUANTITIES}
        width = {
            name: max(
                NARROWEST_BAND, float(d[-steady:].mean() + BAND_DEVIATIONS * d[-steady:].std())
            )
            for name, d in _distances(reference, centre).items()
        }
        return cls(centre, width)

    def distances(self, history: History) -> tuple[Array, dict[str, Array]]:
        """The end of each window, and each quantity's relative distance from the centre."""
        return history.times[_WINDOW_RECORDS:], _distances(history, self.centre)

    def excess(self, history: History) -> tuple[Array, Array]:
        """The end of each window, and the largest distance / width: in the band up to 1."""
        times, distances = self.distances(history)
        return times, np.max([distances[name] / self.width[name] for name in QUANTITIES], axis=0)

    def settling_time(self, history: History) -> float | None:
        """None if the run has not yet stayed in the band for HOLD."""
        times, excess = self.excess(history)
        needed = round(HOLD / INTERVAL) + 1
        if len(times) < needed:
            return None
        held = np.flatnonzero(sliding_window_view(excess <= 1, needed).all(axis=1))
        return float(times[held[0]]) if held.size else None


def run_until_settled(
    simulation: Simulation, band: Band, limit: float, progress: Report = ignore
) -> float | None:
    """The settling time, or None at the time `limit`. Stops as soon as the answer is known."""
    while (settled := band.settling_time(simulation.history)) is None and simulation.time < limit:
        simulation.advance(INTERVAL)
        fraction = 1 - 0.2 ** (simulation.time / HOLD)
        progress(Progress(fraction, f"t = {simulation.time:.0f} R0/cs0", simulation.history))
    return settled


@dataclass(frozen=True, eq=False)
class Verification:
    """Both runs. In a progress report, what is not known yet is None."""

    parameters: Mapping[str, float]
    flat: History
    band: Band | None = None
    restart: History | None = None
    notes: tuple[str, ...] = ()
    seed: int = 0

    @property
    def flat_time(self) -> float | None:
        return self.band.settling_time(self.flat) if self.band else None

    @property
    def restart_time(self) -> float | None:
        return self.band.settling_time(self.restart) if self.band and self.restart else None

    @property
    def speedup(self) -> float | None:
        flat, restart = self.flat_time, self.restart_time
        return flat / restart if flat and restart else None

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Verification":
        """From `asdict` of one that ran to its end."""
        flat, restart = (History(**tree[start]) for start in ("flat", "restart"))
        band, notes = Band(**tree["band"]), tuple(tree["notes"])
        return cls(tree["parameters"], flat, band, restart, notes, tree["seed"])


def verify_restart(
    start: Run | PathLike,
    parameters: Mapping[str, float] | None = None,
    *,
    seed: int = 0,
    machine: Machine = SAMPLE_MACHINE,
    progress: Report = ignore,
) -> Verification:
    """Run from a flat state to a steady one, which sets the band, and then from `start`.

    The parameters default to those of `start`. Each report's `detail` is the Verification so far.
    """
    progress(Progress(0.0, "Preparing the solver"))
    restart = Simulation(parameters, start, seed=seed, machine=machine)
    flat = Simulation(restart.parameters, seed=seed, machine=machine)
    result = Verification(restart.parameters, flat.history, notes=restart.notes, seed=seed)

    def show(which: str) -> Report:
        def report(step: Progress) -> None:
            so_far = replace(result, **{which: step.detail})
            progress(Progress(step.fraction, f"{which.capitalize()}: {step.message}", so_far))

        return report

    flat.run_to_steady_state(stage(show("flat"), 0, 0.85))
    band = Band.around(flat.history)
    result = replace(result, flat=flat.history, band=band)
    run_until_settled(restart, band, flat.time, stage(show("restart"), 0.85, 1))
    return replace(result, restart=restart.history)

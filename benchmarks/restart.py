"""Time to steady state from predicted states and from a flat one: python benchmarks/restart.py"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import typer

from modescope.core import open_dataset
from modescope.core.data.dataset import Dataset
from modescope.core.data.run import Run
from modescope.core.formats.export import export_state
from modescope.core.models.parametric import fit_mlp, fit_surrogate
from modescope.sample_data.edge_solver.history import INTERVAL
from modescope.sample_data.edge_solver.settling import WINDOW, Band, run_until_settled
from modescope.sample_data.edge_solver.simulation import BLOCK, Simulation

REFERENCE_SEED = 1000
SEEDS = (1, 2, 3)


def nearest_run(dataset: Dataset, parameters: dict[str, float]) -> Run:
    """Nearest in the logarithms of the parameters, each scaled by its training spread."""
    runs = dataset.split("train")
    known = np.log(dataset.parameters(runs))
    query = np.log([parameters[name] for name in dataset.parameter_names])
    return runs[int(np.linalg.norm((known - query) / known.std(axis=0), axis=1).argmin())]


def without_turbulence(run: Run) -> Run:
    frames = {name: run.read(name) for name in run.fields}
    means = {k: np.broadcast_to(v.mean(axis=1, keepdims=True), v.shape) for k, v in frames.items()}
    return replace(run, fields=means)


def time_start(
    start: Run | Path | None, parameters: dict[str, float], band: Band, limit: float
) -> tuple[float, str]:
    """The median settling time (infinite if never), and the rest of a table row."""
    times, fluctuations = [], []
    for seed in SEEDS:
        simulation = Simulation(parameters, start, seed=seed)
        times.append(run_until_settled(simulation, band, limit) or np.inf)
        fluctuations.append(simulation.history.fluctuation[: round(WINDOW / INTERVAL) + 1].mean())
    each = ", ".join(f"{time:g}" for time in times)
    return float(np.median(times)), f"{each} | {np.mean(fluctuations):.2f}"


def main(
    data: Annotated[str, typer.Argument(help="A scan on the solver's mesh.")] = "sample:plasma",
    nu0: Annotated[list[float] | None, typer.Option(help="Default: 0.3, 0.5 and 1.")] = None,
) -> None:
    dataset = open_dataset(data)
    models = {"surrogate": fit_surrogate(dataset), "mlp": fit_mlp(dataset)}
    for value in nu0 or (0.3, 0.5, 1.0):
        parameters = {"nu0": value, "s_n0": 0.3, "s_T0": 0.15}
        reference = Simulation(parameters, seed=REFERENCE_SEED)
        steady = reference.run_to_steady_state()
        band = Band.around(reference.history)
        widths = ", ".join(f"{name} {width:.1%}" for name, width in band.width.items())
        level = reference.history.fluctuation[-round(2 * BLOCK / INTERVAL) :].mean()
        print(f"\nnu0 = {value:g}. Bands: {widths}. Steady sigma_n/<n>: {level:.2f}\n")
        print("| Start | Settling time | Speed-up | Each seed | First sigma_n/<n> |")
        print("|---|---|---|---|---|")
        with TemporaryDirectory() as scratch:
            starts: dict[str, Run | Path | None] = {"flat": None}
            for kind, model in models.items():
                starts[kind] = path = Path(scratch, f"{kind}.h5")
                export_state(path, model.mesh, model.predict(parameters), "h5")
            nearest = nearest_run(dataset, parameters)
            starts[f"nearest run ({nearest.name})"] = nearest
            starts["surrogate, mean only"] = without_turbulence(
                models["surrogate"].predict(parameters)
            )
            starts["true steady state"] = steady
            medians = {}
            for name, start in starts.items():
                medians[name], rest = time_start(start, parameters, band, reference.time)
                speedup = medians["flat"] / medians[name]
                print(f"| {name} | {medians[name]:g} | {speedup:.1f} | {rest} |", flush=True)


if __name__ == "__main__":
    typer.run(main)

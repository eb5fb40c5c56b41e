"""The edge solver's cost, turbulence statistics and sensitivity: python benchmarks/solver.py"""

from dataclasses import replace
from pathlib import Path
from time import process_time
from typing import Annotated
from unittest.mock import patch

import numpy as np
import typer
from scipy.stats import skew

from modescope.sample_data.edge_solver import stepper
from modescope.sample_data.edge_solver.history import INTERVAL
from modescope.sample_data.edge_solver.machine import PLANES, SAMPLE_MACHINE, Array, Machine
from modescope.sample_data.edge_solver.simulation import BLOCK, Simulation, block_drift

SCRAPE_OFF_DEPTH = 25.0  # rho_s0 beyond the separatrix


def run_case(name: str, nu0: float, machine: Machine = SAMPLE_MACHINE, seed: int = 0) -> Simulation:
    """Print a row of statistics on the outer midplane, over the last two of three blocks."""
    simulation = Simulation({"nu0": nu0, "s_n0": 0.3, "s_T0": 0.15}, seed=seed, machine=machine)
    simulation.advance(INTERVAL)  # compiles
    began, frames = process_time(), []
    simulation.advance(BLOCK - INTERVAL)
    for _ in range(round(2 * BLOCK / INTERVAL)):
        simulation.advance(INTERVAL)
        frames.append(simulation.plasma.fields()["n"][:, machine.outer_midplane])
    seconds, history, plasma = process_time() - began, simulation.history, simulation.plasma
    n = np.array(frames, float)
    separatrix = np.interp(1, machine.psi_n.ravel()[machine.outer_midplane], history.radii)

    def at(profile: Array, depth: float = 0.0) -> str:
        return f"{np.interp(separatrix + depth, history.radii, profile):.2f}"

    mean = n.mean(axis=(0, 1))
    gained = (history.particles[-1] - history.particles[0]) * PLANES * machine.mesh.n_cells
    columns = (
        name,
        f"{mean[0]:.2f}",
        f"{history.Te[-len(n) :, 0].mean():.2f}",
        at(mean),
        at(n.std(axis=1).mean(axis=0) / mean),
        at(skew(n, axis=(0, 1)), SCRAPE_OFF_DEPTH),
        f"{block_drift(history):.1%}",
        f"{abs(gained - plasma.injected + plasma.absorbed) / plasma.injected:.0e}",
        f"{seconds:.0f} s",
    )
    print("|", " | ".join(columns), "|", flush=True)
    return simulation


def draw(simulations: list[Simulation], path: Path) -> None:
    from matplotlib.colors import PowerNorm
    from matplotlib.figure import Figure

    figure = Figure((11, 4.6), layout="constrained")
    *maps, trace = figure.subplots(1, len(simulations) + 1)
    machine = SAMPLE_MACHINE
    extent = np.concatenate([edge[[0, -1]] for edge in machine.edges])
    for axes, simulation in zip(maps, simulations, strict=True):
        label = rf"$\nu_0$ = {simulation.parameters['nu0']:g}"
        n = simulation.plasma.fields()["n"][0].reshape(machine.shape)
        image = axes.imshow(n.T, "inferno", PowerNorm(0.6, 0), origin="lower", extent=extent)
        axes.contour(*machine.centres, machine.psi_n, [1], colors="white", linewidths=0.7)
        axes.set(title=label, xlabel=r"$R/\rho_{s0}$")
        figure.colorbar(image, location="bottom", label="$n/n_0$")
        trace.plot(simulation.history.times, simulation.history.n[:, 0], label=label)
    maps[0].set_ylabel(r"$Z/\rho_{s0}$")
    trace.set(xlabel="$t c_{s0}/R_0$", title="$n/n_0$ on the axis")
    trace.legend()
    figure.savefig(path, dpi=90)


def main(
    picture: Annotated[Path | None, typer.Option(help="Draw the density to this file.")] = None,
) -> None:
    print("| Case | n, axis | Te, axis | n, separatrix | sigma_n/<n>, separatrix ", end="")
    print("| Skewness, scrape-off layer | Drift | Particle imbalance | CPU |\n" + "|---" * 9 + "|")
    simulations = [run_case(f"nu0 = {nu0:g}", nu0) for nu0 in (0.3, 0.5, 1.0)]
    if picture:
        draw(simulations, picture)
    run_case("0.5, another seed", 0.5, seed=1)
    with patch.object(stepper, "LONGEST_STEP", stepper.LONGEST_STEP / 2):
        run_case("0.5, half the time step", 0.5)
    finer = replace(SAMPLE_MACHINE, cells_r=108, cells_z=144, spacing=SAMPLE_MACHINE.spacing / 1.5)
    run_case("0.5, 108 x 144 cells", 0.5, finer)


if __name__ == "__main__":
    typer.run(main)

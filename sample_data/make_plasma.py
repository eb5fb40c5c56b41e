"""Remake `sample:plasma`:  python -m modescope.sample_data.make_plasma FOLDER

Runs that are already in the folder are kept, so an interrupted scan resumes.
"""

from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from time import process_time
from typing import Annotated, NamedTuple

import numpy as np
import typer

from modescope.core.arrays import Array
from modescope.core.data.frames import Frames
from modescope.core.data.run import Run, Split
from modescope.core.errors import ModescopeError
from modescope.core.formats.native import MESH_FILE, read_mesh, write_mesh, write_run
from modescope.sample_data.edge_solver.machine import SAMPLE_MACHINE
from modescope.sample_data.edge_solver.simulation import Simulation
from modescope.sample_data.edge_solver.states import PARAMETERS, is_solver_mesh

TRAINING_BOX = ((0.1, 0.1, 0.05), (1.0, 0.6, 0.3))
TRAINING_RUNS = 26
PAPER_CASES = ((0.3, 0.3, 0.15), (0.5, 0.3, 0.15), (1.0, 0.3, 0.15))
INSIDE_RUNS = 8
OUTSIDE_CASES = (
    (2.0, 0.3, 0.15),
    (3.0, 0.5, 0.3),
    (0.5, 0.8, 0.2),
    (0.6, 0.3, 0.45),
    (1.5, 0.9, 0.5),
    (1.3, 0.07, 0.1),
)
FRAME_BITS, AVERAGE_BITS = 8, 10


class Case(NamedTuple):
    name: str
    split: Split
    parameters: dict[str, float]
    seed: int


def cases(first_seed: int = 0) -> list[Case]:
    """Halton training points; test points from the paper, inside their range and outside it."""
    from scipy.stats import qmc

    halton = qmc.Halton(3, scramble=False).random(1 + TRAINING_RUNS)[1:]
    training = qmc.scale(halton, *TRAINING_BOX)
    spread = qmc.LatinHypercube(3, seed=0).random(INSIDE_RUNS)
    inside = qmc.scale(spread, training.min(axis=0), training.max(axis=0))
    points: dict[Split, Array] = {
        "train": training,
        "test": np.concatenate([PAPER_CASES, inside, OUTSIDE_CASES]),
    }
    found: list[Case] = []
    for split, rows in points.items():
        for number, row in enumerate(rows.round(3).tolist(), 1):
            parameters = dict(zip(PARAMETERS, row, strict=True))
            found.append(Case(f"{split}_{number:02}", split, parameters, first_seed + len(found)))
    return found


def rounded(arrays: Mapping[str, Frames], bits: int) -> dict[str, Array]:
    """Keep `bits` significant bits, which lets gzip shrink the files. Signs and zeros stay."""
    parts = {name: np.frexp(values[:]) for name, values in arrays.items()}
    return {name: np.ldexp(np.round(m * 2**bits), e - bits) for name, (m, e) in parts.items()}


def compact(run: Run) -> Run:
    return replace(
        run,
        fields=rounded(run.fields, FRAME_BITS),
        mean=rounded(run.mean, AVERAGE_BITS),
        fluctuation=rounded(run.fluctuation, FRAME_BITS),
    )


def make_run(folder: Path, case: Case) -> str:
    began = process_time()
    run = Simulation(case.parameters, seed=case.seed).run_to_steady_state()
    run = replace(run, split=case.split, attributes={**run.attributes, "seed": case.seed})
    write_run(folder / f"{case.name}.h5", compact(run), compress=True)
    steady, seconds = run.attributes["steady_from"], process_time() - began
    return f"{case.name} {case.parameters}: steady from t = {steady}, {seconds:.0f} s"


def make_scan(folder: Path, wanted: list[Case], jobs: int | None = None) -> None:
    if not (folder / MESH_FILE).exists():
        write_mesh(folder / MESH_FILE, SAMPLE_MACHINE.mesh)
    elif not is_solver_mesh(read_mesh(folder)):
        raise ModescopeError(f"{folder} holds a dataset on another mesh. Choose an empty folder.")
    waiting = [case for case in wanted if not (folder / f"{case.name}.h5").exists()]
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        for line in pool.map(partial(make_run, folder), waiting):
            typer.echo(line, err=True)


def main(
    folder: Annotated[Path, typer.Argument(help="Where the dataset goes.")],
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Runs at once; default: one a core.")
    ] = None,
    only: Annotated[str, typer.Option(help="A pattern of run names, such as 'test_0[1-3]'.")] = "*",
    seed: Annotated[int, typer.Option(min=0, help="Of the first run; others count up.")] = 0,
) -> None:
    """Simulate the 26 training runs and 17 test runs of the plasma sample."""
    wanted = [case for case in cases(seed) if fnmatch(case.name, only)]
    if not wanted:
        raise SystemExit(
            f"No run is named {only!r}. They are train_01 to train_26, test_01 to test_17."
        )
    try:
        make_scan(folder, wanted, jobs)
    except ModescopeError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    typer.run(main)

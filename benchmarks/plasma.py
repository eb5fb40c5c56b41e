"""Accuracy of both parametric models on the test runs of a toroidal scan.

    python benchmarks/plasma.py [DATA] [--seeds FOLDER]

FOLDER holds test runs repeated with another seed, whose scatter no model can get far below:
    python -m modescope.sample_data.make_plasma FOLDER --only 'test_*' --seed 100
"""

import argparse
from collections.abc import Sequence

import numpy as np

from modescope.core import Dataset, Run, fit_mlp, fit_surrogate, open_dataset
from modescope.core.analysis import accuracy
from modescope.core.analysis.moments import Moments, plane_moments, run_moments, scan_moments
from modescope.core.analysis.profiles import outer_midplane, pressure_factors
from modescope.core.models.parametric import ParametricModel, Surrogate


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def percent(values: Sequence[float]) -> str:
    """The mean size, and in brackets the largest."""
    sizes = 100 * np.abs(values)
    return f"{np.nanmean(sizes):.1f} ({np.nanmax(sizes):.1f})"


def state_moments(model: ParametricModel, run: Run) -> Moments:
    """Of the assembled state, which is what a solver or ParaView gets."""
    state = model.predict(run.parameters)
    both = {name: plane_moments(state.frame(name, 0)) for name in state.fields}
    return Moments(*({name: maps[row] for name, maps in both.items()} for row in (0, 1)))


def score(dataset: Dataset, estimate: Moments, truth: Moments) -> list[float]:
    """The error of each equilibrium, of the density's fluctuation at the separatrix, and of L_p."""
    mesh, line = dataset.mesh, outer_midplane(dataset.mesh)
    factors = pressure_factors(dataset.fields) or (next(iter(dataset.fields)),)
    levels, lengths = (
        [measure(each) for each in (estimate, truth)]
        for measure in (
            lambda m: accuracy.separatrix_level(
                mesh, m.mean[factors[0]], m.fluctuation[factors[0]]
            ),
            lambda m: accuracy.true_length(line, factors, m),
        )
    )
    errors = [
        accuracy.relative_error(mesh, estimate.mean[f], truth.mean[f]) for f in dataset.fields
    ]
    return [*errors, levels[0] / levels[1] - 1, lengths[0] / lengths[1] - 1]


def coverage(model: Surrogate, runs: Sequence[Run], truths: dict[str, Moments]) -> str:
    """The share of cells within two standard deviations, for equilibria and amplitudes."""
    parts = []
    for group in ("mean", "fluctuation"):
        shares = []
        for name in model.fields:
            covered = []
            for run in runs:
                estimate = getattr(model, group)(name, run.parameters)
                miss = estimate.value - getattr(truths[run.name], group)[name]
                covered.append(np.abs(miss) <= 2 * estimate.std)
            shares.append(f"{name} {100 * np.mean(covered):.0f}%")
        parts.append(f"{group}: {', '.join(shares)}")
    return "; ".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default="sample:plasma")
    parser.add_argument("--seeds")
    options = parser.parse_args()
    dataset = open_dataset(options.data)
    surrogate, truths = fit_surrogate(dataset), scan_moments(dataset)
    models = {
        "surrogate": surrogate,
        "mlp": fit_mlp(dataset),
        "mlp --cosine": fit_mlp(dataset, angle="sine-cosine"),
    }
    repeats = open_dataset(options.seeds).runs if options.seeds else ()
    space = surrogate.space
    print(*surrogate.summary(), sep="\n")
    for inside in (True, False):
        runs = [run for run in dataset.split("test") if space.inside(run.parameters) == inside]
        if not runs:
            continue
        names = [run.name for run in runs]
        estimates = {
            label: {run.name: state_moments(model, run) for run in runs}
            for label, model in models.items()
        }
        estimates["nearest training run"] = {
            run.name: truths[space.runs[space.distances(run.parameters).argmin()]] for run in runs
        }
        if again := {run.name: run_moments(run) for run in repeats if run.name in names}:
            estimates[f"another seed ({len(again)} runs)"] = again
        print(f"\n{'Inside' if inside else 'Outside'} the training box: {', '.join(names)}")
        print("Error in %: mean (largest)")
        print_row("", *dataset.fields, "fluctuation", "L_p")
        for label, by_run in estimates.items():
            rows = [score(dataset, estimate, truths[name]) for name, estimate in by_run.items()]
            print_row(label, *(percent(column) for column in zip(*rows, strict=True)))
        print("Within two standard deviations:", coverage(surrogate, runs, truths))


if __name__ == "__main__":
    main()

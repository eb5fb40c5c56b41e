"""`modescope-cli ensemble`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from modescope.core.cli import sensing, sensor_options
from modescope.core.cli.common import (
    Data,
    Output,
    Overwrite,
    Scheduler,
    Seed,
    Splits,
    open_data,
    print_table,
    progress_bar,
)
from modescope.core.progress import stage

if TYPE_CHECKING:
    from modescope.core.data.run import Run
    from modescope.core.models.sensing.ensemble_model import Ensemble
    from modescope.core.models.sensing.study import SensorStudy


def ensemble(
    data: Data,
    output: Output,
    field: sensor_options.Field = None,
    members: Annotated[int, typer.Option(min=1, help="Random sets of sensors.")] = 30,
    count: Annotated[int, typer.Option(min=1, help="Sensors in each random set.")] = 3,
    positions: Annotated[
        Path | None, typer.Option(help="Your own sets: a table with rows x1, y1, x2, y2, ...")
    ] = None,
    model: Annotated[str, typer.Option(help="shred or live.")] = "shred",
    preset: Annotated[str, typer.Option(help="quick, default or paper.")] = "quick",
    noise: sensor_options.Noise = None,
    zone: sensor_options.Zones = None,
    walls_only: sensor_options.WallsOnly = False,
    spacing: sensor_options.Spacing = 0.0,
    seed: Seed = 0,
    split: Splits = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model for each of many sets of sensors, rank them, and save them as one model."""
    from modescope.core.cluster import workers
    from modescope.core.files import check_output
    from modescope.core.formats.readings import read_groups
    from modescope.core.models.sensing.ensemble import fit_ensemble, random_groups
    from modescope.core.models.storage import save_model

    region = sensor_options.parse_region(zone, walls_only, spacing)
    dataset = open_data(data, split)
    check_output(output, overwrite, [*dataset.paths, *filter(None, [positions])])
    with progress_bar() as progress, workers(scheduler) as mapper:
        study = sensing.prepare(dataset, None, stage(progress, 0, 0.05))
        like = sensor_options.template(study, field, noise)
        if positions is None:
            groups = random_groups(study, members, count, like, region, seed)
        else:
            groups = read_groups(positions, like)
        report = stage(progress, 0.05, 1)
        fitted = fit_ensemble(
            study, groups, model.lower(), seed, report, preset=preset.lower(), mapper=mapper
        )
        save_model(fitted, output, overwrite)
    _print_ranking(study, fitted, dataset.split("validation") or dataset.split("test", "train"))


def _print_ranking(study: "SensorStudy", fitted: "Ensemble", runs: tuple["Run", ...]) -> None:
    import numpy as np

    runs = runs[:: -(-len(runs) // 8)]
    errors = []
    for run in runs:
        estimate = fitted.estimate_run(study, run, noisy=True)
        scores = [study.score(run, each) for each in estimate.members] + [
            study.score(run, estimate)
        ]
        errors.append([[field.errors.mean("relative") for field in s.values()] for s in scores])
    *by_member, of_mean = np.mean(errors, axis=0)
    rows = [
        [
            str(n + 1),
            *(f"{e:.2%}" for e in by_member[n]),
            " ".join(map(str, fitted.members[n].sensors)),
        ]
        for n in np.argsort(np.nansum(by_member, axis=1))
    ]
    print(f"Relative errors on {', '.join(f'{run.name} ({run.split})' for run in runs)}:")
    rows.append(["mean", *(f"{error:.2%}" for error in of_mean), fitted.description])
    print_table(["member", *fitted.fields, "sensors"], rows)

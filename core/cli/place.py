"""`modescope-cli place`."""

import json
from typing import Annotated

import typer

from modescope.core.cli import sensing, sensor_options
from modescope.core.cli.common import AsJson, Data, Splits, open_data, print_table, progress_bar
from modescope.core.progress import stage


def place(
    data: Data,
    field: sensor_options.Field = None,
    count: Annotated[int, typer.Option(min=1, help="How many, with the pinned ones.")] = 3,
    noise: sensor_options.Noise = None,
    pin: Annotated[
        list[str] | None, typer.Option(metavar="FIELD@X,Y", help="A sensor that stays; repeatable.")
    ] = None,
    zone: sensor_options.Zones = None,
    walls_only: sensor_options.WallsOnly = False,
    spacing: sensor_options.Spacing = 0.0,
    curve: Annotated[
        bool, typer.Option("--curve", help="Also give the errors of each smaller count.")
    ] = False,
    split: Splits = None,
    as_json: AsJson = False,
) -> None:
    """Find the best positions for sensors, by cross-validation on the training runs."""
    from modescope.core.models.sensing.placement import Placer

    region = sensor_options.parse_region(zone, walls_only, spacing)
    dataset = open_data(data, split)
    pinned = [sensor_options.parse_sensor(text, dataset, noise) for text in pin or ()]
    if field is not None:
        sensor_options.parse_field(field, dataset)
    with progress_bar() as progress:
        study = sensing.prepare(dataset, None, stage(progress, 0, 0.5))
        like = sensor_options.template(study, field, noise)
        placer = Placer(study, like, region, stage(progress, 0.5, 0.7))
        found = [placer.place(count, pinned, stage(progress, 0.7, 0.85 if curve else 1))]
        if curve and count > max(1, len(pinned)):
            found = placer.error_curve(count - 1, pinned, stage(progress, 0.85, 1)) + found
    if as_json:
        results = [
            {"sensors": [sensor.position for sensor in each.sensors], "errors": each.errors}
            for each in found
        ]
        print(json.dumps({**results[-1], **({"curve": results} if curve else {})}))
        return
    print(" ".join(f"--sensor {sensor}" for sensor in found[-1].sensors))
    print("Relative errors of the live estimator on training runs left out:")
    print_table(
        ["sensors", *study.space.fields],
        ([str(len(each.sensors)), *(f"{e:.2%}" for e in each.errors.values())] for each in found),
    )

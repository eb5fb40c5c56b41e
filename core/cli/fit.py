"""`modescope-cli fit`."""

from enum import StrEnum
from typing import Annotated

import typer

from modescope.core.cli.common import (
    Data,
    Output,
    Overwrite,
    Seed,
    Splits,
    open_data,
    progress_bar,
)
from modescope.core.cli.sensor_options import Noise, Sensors
from modescope.core.errors import ModescopeError


class Kind(StrEnum):
    SHRED = "shred"
    LIVE = "live"
    MLP = "mlp"
    SURROGATE = "surrogate"


def fit(
    data: Data,
    output: Output,
    model: Annotated[
        Kind | None,
        typer.Option(case_sensitive=False, help="Default: shred with sensors, else surrogate."),
    ] = None,
    sensor: Sensors = None,
    noise: Noise = None,
    preset: Annotated[
        str | None, typer.Option(help="shred: default, quick, or paper for the paper's recipe.")
    ] = None,
    known: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="shred: a parameter that will be given in use."),
    ] = None,
    rank: Annotated[
        int | None, typer.Option(min=1, help="POD modes per field [default: chosen].")
    ] = None,
    cosine: Annotated[
        bool, typer.Option("--cosine", help="mlp: give the network cos(phi) as well as sin(phi).")
    ] = False,
    seed: Seed = 0,
    split: Splits = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on the training runs, and save it in one self-contained file."""
    from modescope.core.cli import parametric, sensing
    from modescope.core.files import check_output
    from modescope.core.models.storage import Storable, save_model

    kind = model or (Kind.SHRED if sensor else Kind.SURROGATE)
    needs_sensors = kind in (Kind.SHRED, Kind.LIVE)
    if needs_sensors and not sensor:
        raise ModescopeError(f"--model {kind} needs sensors. Add --sensor FIELD@X,Y for each.")
    if not needs_sensors and (sensor or noise is not None):
        raise ModescopeError(f"--model {kind} takes no sensors. Use --model shred or live.")
    if kind != Kind.SHRED and (preset or known):
        raise ModescopeError(f"--model {kind} takes no --preset or --known. Leave them out.")
    dataset = open_data(data, split)
    check_output(output, overwrite, dataset.paths)
    fitted: Storable
    with progress_bar() as progress:
        if sensor:
            fitted = sensing.fit(
                dataset,
                kind.value,
                sensor,
                noise=noise,
                preset=preset,
                known=known or (),
                rank=rank,
                seed=seed,
                progress=progress,
            )
        else:
            fitted = parametric.fit(
                dataset, kind.value, rank=rank, cosine=cosine, seed=seed, progress=progress
            )
    save_model(fitted, output, overwrite)

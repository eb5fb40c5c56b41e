"""`modescope-cli export`."""

from pathlib import Path
from typing import Annotated

import typer

from modescope.core.cli.common import ModelFile, Output, Overwrite, progress_bar
from modescope.core.cli.predict import Parameters, Readings, predicted_run


def export(
    model: ModelFile,
    output: Output,
    format: Annotated[str, typer.Option(help="h5, vtk, gbs, bout or openfoam.")] = "h5",
    readings: Readings = None,
    param: Parameters = None,
    template: Annotated[
        Path | None, typer.Option(help="Your own case or restart files; a copy is filled in.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a predicted state for ParaView, or for a solver to restart from."""
    from modescope.core.formats.export import export_state

    fitted, run = predicted_run(model, readings, param, output, overwrite)
    with progress_bar() as progress:
        export_state(
            output,
            fitted.mesh,
            run,
            format.lower(),
            template=template,
            overwrite=overwrite,
            progress=progress,
        )

"""`modescope-cli export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from modescope.core.cli.common import ModelFile, Output, Overwrite, assignments, progress_bar
from modescope.core.cli.predict import Parameters, Readings, predicted_run
from modescope.core.errors import ModescopeError


def export(
    model: ModelFile,
    output: Output,
    format: Annotated[
        str | None,
        typer.Option(help="h5, vtk, gbs, bout or openfoam [default: vtk for a VTK name, else h5]."),
    ] = None,
    readings: Readings = None,
    param: Parameters = None,
    template: Annotated[
        Path | None, typer.Option(help="Your own case or restart files; a copy is filled in.")
    ] = None,
    time: Annotated[
        float | None, typer.Option(help="Take the frame nearest this time, not the last.")
    ] = None,
    refine: Annotated[int, typer.Option(help="h5, vtk: cut each side of a cell so often.")] = 1,
    planes: Annotated[int | None, typer.Option(help="h5, vtk: toroidal planes.")] = None,
    density: Annotated[
        float | None, typer.Option(help="openfoam: kg/m^3, if the pressure is in Pa.")
    ] = None,
    variable: Annotated[
        list[str] | None,
        typer.Option(metavar="VARIABLE=FIELD", help="Fill a template variable; or =keep."),
    ] = None,
    grid: Annotated[Path | None, typer.Option(help="bout: the template's grid file.")] = None,
    layout: Annotated[
        str | None, typer.Option(help="gbs: the template's axes and ghost cells, as z,x,y:2.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a predicted state for ParaView, or for a solver to restart from."""
    from modescope.core.formats.export import export_state

    format = format or ("vtk" if output.suffix.lower() in (".vtu", ".vts", ".vtk") else "h5")
    fitted, run = predicted_run(model, readings, param, output, overwrite)
    frame = -1 if time is None else int(abs(run.times - time).argmin())
    first, last = run.times[[0, -1]]
    if time is not None and not first - 1e-6 * abs(first) <= time <= last + 1e-6 * abs(last):
        raise ModescopeError(f"--time {time:g}: choose a time from {first:g} to {last:g}.")
    with progress_bar() as progress:
        notes = export_state(
            output,
            fitted.mesh,
            run,
            format.lower(),
            template=template,
            frame=frame,
            refine=refine,
            planes=planes,
            density=density,
            variables=assignments(variable, "--variable"),
            grid=grid,
            layout=layout,
            overwrite=overwrite,
            progress=progress,
        )
    for note in notes:
        print(note, file=sys.stderr)

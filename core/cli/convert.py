"""`modescope-cli convert`."""

from pathlib import Path
from typing import Annotated

import typer

from modescope.core.cli.common import Output, Overwrite, Scheduler, assignments, progress_bar, warn
from modescope.core.errors import ModescopeError


def convert(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="Runs, or folders that hold them.")
    ],
    output: Output,
    field: Annotated[
        list[str] | None, typer.Option(help="A field to take [default: the solver's state].")
    ] = None,
    start: Annotated[float | None, typer.Option(help="Leave out earlier times.")] = None,
    stop: Annotated[float | None, typer.Option(help="Leave out later times.")] = None,
    last: Annotated[
        int | None, typer.Option(min=1, help="Keep so many frames of each run.")
    ] = None,
    skip: Annotated[list[str] | None, typer.Option(metavar="RUN", help="Leave out a run.")] = None,
    parameter: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A number in the names or inputs that is a parameter."),
    ] = None,
    table: Annotated[
        Path | None, typer.Option(help="Parameters in a CSV file or workbook, a row per run.")
    ] = None,
    values: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="RUN:NAME=VALUE", help="Give or correct one parameter."),
    ] = None,
    density: Annotated[
        float | None, typer.Option(help="OpenFOAM: kg/m^3, to give kinematic pressure in Pa.")
    ] = None,
    remove_hydrostatic: Annotated[
        bool, typer.Option("--remove-hydrostatic", help="OpenFOAM: give p without rho g h.")
    ] = False,
    grid: Annotated[Path | None, typer.Option(help="BOUT++: the grid file.")] = None,
    equilibrium: Annotated[Path | None, typer.Option(help="A G-EQDSK file.")] = None,
    axes: Annotated[
        list[str] | None,
        typer.Option(metavar="ARRAY=AXES", help="Plain arrays: as in T=time,y,x or nodes=points."),
    ] = None,
    single: Annotated[bool, typer.Option("--single", help="Store single precision.")] = False,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Write any readable data as a Modescope dataset, which then opens at once."""
    from modescope.core.cluster import workers
    from modescope.core.files import check_output
    from modescope.core.formats.native import write_dataset
    from modescope.core.numbers import parse_number
    from modescope.core.opening import open_dataset
    from modescope.core.progress import stage

    inputs = [*map(Path, sources), *(path for path in (table, grid, equilibrium) if path)]
    check_output(output, overwrite, inputs)
    parameters: dict[str, dict[str, float]] = {}
    for key, text in assignments(values, "--set").items():
        run, colon, name = key.rpartition(":")
        if not colon:
            raise ModescopeError(f"--set {key}={text}: write it as RUN:NAME=VALUE.")
        parameters.setdefault(run, {})[name] = parse_number(text, f"--set {key}")
    with progress_bar() as progress, workers(scheduler) as mapper:
        dataset = open_dataset(
            sources,
            stage(progress, 0, 0.1),
            fields=_listed(field),
            start=start,
            stop=stop,
            last=last,
            skip=skip or (),
            single=single,
            parameter_names=_listed(parameter),
            table=table,
            parameters=parameters,
            density=density,
            remove_hydrostatic=remove_hydrostatic,
            grid=grid,
            equilibrium=equilibrium,
            axes=assignments(axes, "--axes"),
        )
        warn(dataset.notes)
        write_dataset(
            output,
            dataset,
            overwrite=overwrite,
            progress=stage(progress, 0.1, 1),
            mapper=mapper if scheduler else None,
        )
    print(
        f"{output}: {dataset.summary()}; parameters {', '.join(dataset.parameter_names) or 'none'}"
    )


def _listed(texts: list[str] | None) -> list[str] | None:
    """An option may be repeated, or list its values with commas."""
    return [name.strip() for text in texts for name in text.split(",")] if texts else None

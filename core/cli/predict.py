"""`modescope-cli predict`, and the prediction step that `export` shares."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from modescope.core.cli.common import (
    ModelFile,
    Output,
    Overwrite,
    assignments,
    progress_bar,
    warn,
)
from modescope.core.errors import ModescopeError

if TYPE_CHECKING:
    from modescope.core.data.run import Run

Readings = Annotated[
    Path | None, typer.Option(help="A table with the time, then one column per sensor.")
]
Parameters = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="A parameter; repeat for each.")
]


def predict(
    model: ModelFile,
    output: Output,
    readings: Readings = None,
    param: Parameters = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the fields that a model predicts from sensor readings or from parameters."""
    from modescope.core.formats.native import write_run

    extras: dict[str, Any] = {}
    fitted, run = predicted_run(model, readings, param, output, overwrite, extras)
    with progress_bar() as progress:
        write_run(output, run, fitted.mesh, overwrite=overwrite, extras=extras, progress=progress)


def predicted_run(
    path: Path,
    readings: Path | None,
    param: list[str] | None,
    output: Path,
    overwrite: bool,
    extras: dict[str, Any] | None = None,
) -> tuple[Any, "Run"]:
    """The model in `path` and its prediction, once it is clear that `output` may be written.

    `extras`, if given, receives the flags, parameter estimates and summaries of each row.
    """
    from modescope.core.files import check_output
    from modescope.core.models.storage import load_model
    from modescope.core.numbers import parse_number

    check_output(output, overwrite, [path, readings] if readings else [path])
    parameters = {
        name: parse_number(text, f"--param {name}")
        for name, text in assignments(param, "--param").items()
    }
    model = load_model(path)
    if hasattr(model, "sensors"):
        from modescope.core.cli import sensing

        if readings is None:
            raise ModescopeError(f"{path} estimates from sensors. Give --readings FILE.csv.")
        run = sensing.predict(model, readings, parameters, extras)
    else:
        from modescope.core.cli import parametric

        if readings is not None:
            raise ModescopeError(f"{path} has no sensors. Give --param NAME=VALUE instead.")
        run = parametric.predict(model, parameters)
    warn(run.notes)
    return model, run

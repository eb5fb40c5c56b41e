"""`modescope-cli`. Command modules import what they need when they run, so that help is quick."""

import os
import sys

import typer

from modescope.core.cli import (
    convert,
    ensemble,
    export,
    fit,
    info,
    onnx,
    place,
    pod,
    predict,
    verify,
)
from modescope.core.errors import ModescopeError

app = typer.Typer(
    help="Reduced-order models of fusion simulations. DATA is a path, sample:channel or "
    "sample:plasma.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(info.info)
app.command()(convert.convert)
app.command()(pod.pod)
app.command()(fit.fit)
app.command()(predict.predict)
app.command()(export.export)
app.command()(place.place)
app.command()(ensemble.ensemble)
app.command()(onnx.onnx)
app.command()(verify.verify)


def main(arguments: list[str] | None = None) -> None:
    """Run one command. Bad input ends in one message on standard error, and status 1."""
    # Cores take whole blocks (see core.parallel); threads inside BLAS would only fight them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(arguments, prog_name="modescope-cli")
    except (ModescopeError, OSError) as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: the machine ran out of memory. Use a lower rank, or fewer fields or runs.")

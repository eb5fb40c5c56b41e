"""`modescope-cli onnx`."""

from typing import Annotated

import typer

from modescope.core.cli.common import ModelFile, Output, Overwrite


def onnx(
    model: ModelFile,
    output: Output,
    fields: Annotated[
        bool, typer.Option(help="Output whole fields, not only coefficients.")
    ] = True,
    overwrite: Overwrite = False,
) -> None:
    """Write a SHRED model's network, with its scaling, for ONNX runtimes."""
    from modescope.core.files import check_output
    from modescope.core.formats.onnx import export_onnx
    from modescope.core.models.storage import load_model

    check_output(output, overwrite, [model])
    export_onnx(load_model(model), output, overwrite, fields)

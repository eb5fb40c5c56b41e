"""`modescope-cli verify`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from modescope.core.cli.common import AsJson, Seed, progress_bar, warn


def verify(
    state: Annotated[
        Path, typer.Argument(metavar="STATE.h5", help="A state exported from sample:plasma.")
    ],
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Time how the edge solver settles from a state and from a flat one. Takes a few minutes."""
    from dataclasses import replace

    from modescope.core.figures.settling import verdict
    from modescope.sample_data.edge_solver import settling

    with progress_bar() as progress:
        result = settling.verify_restart(state.expanduser(), seed=seed, progress=progress)
    warn(result.notes)
    if as_json:
        figures = {key: getattr(result, key) for key in ("flat_time", "restart_time", "speedup")}
        print(json.dumps({"parameters": dict(result.parameters), **figures}))
    else:
        print(verdict(replace(result, notes=())))

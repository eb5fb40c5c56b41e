"""`modescope-cli info`."""

import json

from modescope.core.cli.common import AsJson, Data, open_data, print_table


def info(data: Data, as_json: AsJson = False) -> None:
    """List the mesh, fields and runs of a dataset."""
    dataset = open_data(data)
    if as_json:
        runs = [
            {
                "name": run.name,
                "parameters": dict(run.parameters),
                "split": run.split,
                "times": run.times.tolist(),
            }
            for run in dataset.runs
        ]
        summary = {"n_cells": dataset.mesh.n_cells, "fields": list(dataset.fields), "runs": runs}
        print(json.dumps(summary))
        return
    print(f"{dataset.source}\n{dataset.summary()}\n")
    print_table(
        ["field", "units", "components", "on"],
        ([n, f.units, str(f.components or 1), f"{f.location}s"] for n, f in dataset.fields.items()),
    )
    print()
    print_table(
        ["run", *dataset.parameter_names, "split", "frames", "times"],
        (
            [
                run.name,
                *(f"{run.parameters[name]:g}" for name in dataset.parameter_names),
                str(run.split),
                str(len(run.times)),
                f"{run.times[0]:g} to {run.times[-1]:g}",
            ]
            for run in dataset.runs
        ),
    )

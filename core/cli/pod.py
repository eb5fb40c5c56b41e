"""`modescope-cli pod`."""

from typing import Annotated

import typer

from modescope.core.cli.common import (
    Data,
    Output,
    Overwrite,
    Scheduler,
    Splits,
    Uncentred,
    open_data,
    progress_bar,
    warn,
)


def pod(
    data: Data,
    field: Annotated[str, typer.Option(help="The field to decompose.")],
    output: Output,
    rank: Annotated[int | None, typer.Option(min=1, help="Modes to keep [default: 200].")] = None,
    uncentred: Uncentred = False,
    split: Splits = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the singular values, modes and mean of one field's training runs."""
    from modescope.core.cluster import workers
    from modescope.core.files import check_output
    from modescope.core.formats.basis import write_basis
    from modescope.core.models.reduction import fit_pod

    dataset = open_data(data, split)
    check_output(output, overwrite, dataset.paths)
    with progress_bar() as progress, workers(scheduler) as mapper:
        basis = fit_pod(dataset, field, rank, not uncentred, progress, mapper)
    write_basis(output, dataset, field, basis, overwrite)
    kept = len(basis.modes_)
    if rank and kept < rank:
        warn([f"the training data have only {kept} modes, not {rank}."])
    if lost := int((~basis.resolved_).sum()):
        warn([f"{lost} of {kept} singular values are beyond the data's precision: see `resolved`."])
    print(
        f"{output}: {kept} modes of {field} from {basis.n_snapshots_} training snapshots, "
        f"leaving out {100 * basis.discarded_energy()[-1]:.3g}% of the energy"
    )

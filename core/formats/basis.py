"""The file that `modescope-cli pod` writes."""

import h5py

from modescope.core.data.dataset import Dataset
from modescope.core.files import PathLike, atomic_output
from modescope.core.formats.native import FORMAT_VERSION
from modescope.core.models.pod import POD


def write_basis(
    path: PathLike, dataset: Dataset, name: str, pod: POD, overwrite: bool = False
) -> None:
    """Write `singular_values`, `resolved`, `modes`, `mean` and `weights`, shaped like the field."""
    info, shape = dataset.field(name), dataset.snapshot_shape(name)
    with atomic_output(path, overwrite) as draft, h5py.File(draft, "w") as file:
        file.attrs.update(
            format_version=FORMAT_VERSION,
            content="basis",
            field=name,
            units=info.units,
            centred=pod.centre,
            energy=pod.energy_,
            training_runs=[run.name for run in dataset.split("train")],
        )
        file["singular_values"] = pod.singular_values_
        file["resolved"] = pod.resolved_
        file["modes"] = pod.modes_.reshape(-1, *shape)
        file["mean"] = pod.mean_.reshape(shape)
        file["weights"] = dataset.mesh.weights(info.location)

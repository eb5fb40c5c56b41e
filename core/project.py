"""The project file: where the data are, how they are split, and the work done on them."""

import os
from contextlib import suppress
from pathlib import Path

import h5py

from modescope.core.data.dataset import Dataset
from modescope.core.errors import ModescopeError
from modescope.core.files import PathLike, atomic_output, check_output
from modescope.core.formats.hdf5 import attribute, check_version, open_hdf5
from modescope.core.models.storage import Tree, load_tree, store_tree
from modescope.core.opening import open_dataset

PROJECT_VERSION = 1
SUFFIX = ".modescope"


class DataMoved(ModescopeError):
    """The project's data are no longer where it left them."""


def save_project(path: PathLike, dataset: Dataset, work: Tree, overwrite: bool = False) -> None:
    """Write `work` (see `Tree`) with a link to the data, which are not copied."""
    target = check_output(path, overwrite, dataset.paths).resolve()
    links = [dataset.source]
    if not dataset.source.startswith("sample:"):
        with suppress(ValueError):  # Windows has no relative path to another drive.
            links.insert(0, Path(os.path.relpath(dataset.source, target.parent)).as_posix())
    tree = {
        "links": links,
        "n_cells": dataset.mesh.n_cells,
        "splits": [[run.name, run.split] for run in dataset.runs],
        "work": work,
    }
    with atomic_output(target, overwrite) as draft, h5py.File(draft, "w") as file:
        file.attrs.update(format_version=PROJECT_VERSION, content="project")
        store_tree(file, tree)


def load_project(path: PathLike, data: PathLike | None = None) -> tuple[Dataset, Tree]:
    """The dataset, split as it was saved, and the work. `data` relinks data that have moved.

    The data are looked for relative to the project first, then where they were.
    """
    path = Path(path).expanduser().resolve()
    with open_hdf5(path, "project file") as file:
        if attribute(file, "content") != "project":
            raise ModescopeError(f"{path} is not a Modescope project. Open it as data instead.")
        check_version(file, PROJECT_VERSION)
        tree = load_tree(file, lazy=False)
    if data is None:
        places = [
            link if link.startswith("sample:") else path.parent / link for link in tree["links"]
        ]
        data = next((p for p in places if isinstance(p, str) or p.exists()), None)
    if data is None:
        raise DataMoved(
            f"{path.name}: its data are no longer at {tree['links'][-1]}. Say where they are now."
        )
    dataset = open_dataset(data)
    names = {run.name for run in dataset.runs}
    splits = {name: split for name, split in tree["splits"] if name in names}
    if dataset.mesh.n_cells != tree["n_cells"] or not splits:
        raise DataMoved(
            f"{data} does not hold the mesh and runs that {path.name} was made with. "
            "Say where they are now."
        )
    return dataset.with_splits(splits), tree["work"]

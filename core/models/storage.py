"""The model file: one self-contained, versioned HDF5 file of arrays and JSON, never code."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

import h5py
import numpy as np

from modescope.core.data.mesh import Mesh
from modescope.core.data.run import FieldInfo
from modescope.core.errors import ModescopeError
from modescope.core.files import PathLike, atomic_output
from modescope.core.formats.hdf5 import (
    StoredFrames,
    attribute,
    check_version,
    open_hdf5,
    write_frames,
)
from modescope.core.formats.native import load_mesh, store_mesh

MODEL_VERSION = 1

Tree = dict[str, Any]
"""Nested dicts with text keys. A leaf is an array, a `Mesh`, a `FieldInfo`, a model, anything that
JSON holds, or other `Frames`, which are streamed out and come back unread."""

# The file names a kind, and only this table turns a kind into code.
_PACKAGE_OF_KIND = {
    "live": "sensing",
    "shred": "sensing",
    "ensemble": "sensing",
    "mlp": "parametric",
    "surrogate": "parametric",
}


class Storable(Protocol):
    """A model. Its package's `restore.from_tree(kind, tree)` makes it again."""

    @property
    def kind(self) -> str: ...

    def to_tree(self) -> Tree: ...


def save_model(model: Storable, path: PathLike, overwrite: bool = False) -> None:
    """Write `model`, with its mesh and bases, so that it predicts without the data."""
    with atomic_output(path, overwrite) as draft, h5py.File(draft, "w") as file:
        file.attrs.update(format_version=MODEL_VERSION, content="model")
        store_model(file, model)


def load_model(path: PathLike) -> Any:
    """Read a model written by `save_model`."""
    with open_hdf5(Path(path).expanduser(), "model file") as file:
        if attribute(file, "content") != "model":
            raise ModescopeError(f"{path} is not a model file. Make one with `modescope-cli fit`.")
        check_version(file, MODEL_VERSION)
        return restore_model(file)


def store_model(group: h5py.Group, model: Storable) -> None:
    group.attrs["kind"] = model.kind
    store_tree(group, model.to_tree())


def restore_model(group: h5py.Group, lazy: bool = True) -> Any:
    kind = attribute(group, "kind")
    if kind not in _PACKAGE_OF_KIND:
        raise ModescopeError(
            f"{group.file.filename} holds a model of unknown kind {kind!r}. Upgrade Modescope."
        )
    restore = import_module(f"modescope.core.models.{_PACKAGE_OF_KIND[kind]}.restore")
    return restore.from_tree(kind, load_tree(group, lazy))


def store_tree(group: h5py.Group, tree: Mapping[str, Any]) -> None:
    """Write `tree`. The dataset `index` lists [key, kind, value or object name] in order."""
    index: list[list[Any]] = []
    for number, (key, value) in enumerate(tree.items()):
        # Keys may be users' field names, which need not be valid HDF5 names.
        name = f"{number}_{''.join(filter(str.isalnum, key))}"
        if isinstance(value, Mapping):
            store_tree(group.create_group(name), value)
            index.append([key, "tree", name])
        elif isinstance(value, Mesh):
            store_mesh(group.create_group(name), value)
            index.append([key, "mesh", name])
        elif isinstance(value, FieldInfo):
            index.append([key, "field", asdict(value)])
        elif hasattr(value, "to_tree"):
            store_model(group.create_group(name), value)
            index.append([key, "model", name])
        elif isinstance(value, np.ndarray):
            group[name] = value
            index.append([key, "array", name])
        elif getattr(value, "shape", ()):
            write_frames(group, name, value)
            index.append([key, "frames", name])
        else:
            index.append([key, "value", value])
    group["index"] = json.dumps(index, default=np.generic.item)


def load_tree(group: h5py.Group, lazy: bool = True) -> Tree:
    """Read a tree. Unless `lazy`, frames are read too, and the file may then be replaced."""
    readers: dict[str, Callable[[Any], Any]] = {
        "tree": lambda name: load_tree(group[name], lazy),
        "model": lambda name: restore_model(group[name], lazy),
        "mesh": lambda name: load_mesh(group[name]),
        "field": lambda described: FieldInfo(**described),
        "array": lambda name: group[name][...],
        "frames": lambda name: (
            StoredFrames.among(group, [name])[name] if lazy else group[name][...]
        ),
        "value": lambda value: value,
    }
    return {key: readers[kind](item) for key, kind, item in json.loads(group["index"][()])}

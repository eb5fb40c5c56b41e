"""Dataset format 1: a folder with `mesh.h5` and one HDF5 file per run."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.dataset import Dataset
from modescope.core.data.frames import size_in_bytes
from modescope.core.data.mesh import Mesh
from modescope.core.data.run import SPLITS, FieldInfo, Run
from modescope.core.errors import ModescopeError
from modescope.core.files import PathLike, atomic_output, check_output, require_disk
from modescope.core.formats.grids import spanned_axes
from modescope.core.formats.hdf5 import (
    StoredFrames,
    attribute,
    check_version,
    open_hdf5,
    require,
    write_frames,
)
from modescope.core.parallel import Mapper
from modescope.core.progress import Progress, Report, ignore, stage

FORMAT_VERSION = 1
MESH_FILE = "mesh.h5"
_OPTIONAL_MESH_ARRAYS = ("offsets", "cell_types", "phi", "psi_n")
_FIELD_ATTRIBUTES = ("units", "dims", "location", "source_name", "transform")


def is_native(path: Path) -> bool:
    """Whether `path` is a format 1 folder, its mesh, or one run file with or beside a mesh."""
    if path.is_dir() or path.name == MESH_FILE:
        return (path / MESH_FILE if path.is_dir() else path).is_file()
    if not h5py.is_hdf5(path):
        return False
    with open_hdf5(path) as file:
        return "format_version" in file.attrs and "fields" in file and "time" in file


def fitted_content(path: Path) -> str:
    """`model` or `basis` if the file is one of those, which hold no simulation; else empty."""
    if not (path.is_file() and h5py.is_hdf5(path)):
        return ""
    with open_hdf5(path) as file:
        content = attribute(file, "content") if "format_version" in file.attrs else ""
    return str(content) if content in ("model", "basis") else ""


def read_dataset(path: Path, source: str = "") -> Dataset:
    """Open a folder, or a single run file. No field values are read."""
    if path.name == MESH_FILE:
        path = path.parent
    files = [path]
    if path.is_dir():
        files = [
            file
            for file in sorted(path.iterdir())
            if file.suffix.lower() in (".h5", ".hdf5")
            and file.name != MESH_FILE
            and not file.name.startswith(".")
            and _is_simulation(file)
        ]
    runs = [read_run(file) for file in files]
    return Dataset(read_mesh(path), runs, source or str(path.resolve()))


def _is_simulation(path: Path) -> bool:
    """Models, bases and predictions saved among the runs must not become training data."""
    with open_hdf5(path, "run file") as file:
        return "content" not in file.attrs


def read_mesh(path: PathLike) -> Mesh:
    """The mesh of a dataset folder, of a mesh file, or of a run file (its own, else beside it)."""
    path = Path(path)
    with open_hdf5(path / MESH_FILE if path.is_dir() else path, "mesh file") as file:
        check_version(file, FORMAT_VERSION)
        if "mesh" in file or "fields" not in file:
            return load_mesh(file.get("mesh", file))
    return read_mesh(path.with_name(MESH_FILE))


def load_mesh(group: h5py.Group) -> Mesh:
    require(group, "points", "cells", "volumes")
    points = group["points"][()]
    if points.shape[1:] == (3,):
        points = points[:, spanned_axes(points)]  # VTK gives a plane mesh three coordinates too.
    shape, period = group.attrs.get("grid_shape"), attribute(group, "period", None)
    optional: dict[str, Any] = {k: group[k][()] for k in _OPTIONAL_MESH_ARRAYS if k in group}
    try:
        return Mesh(
            points,
            group["cells"][()].astype(np.int64),
            group["volumes"][()],
            boundaries={name: cells[()] for name, cells in group.get("boundaries", {}).items()},
            grid_shape=None if shape is None else tuple(int(size) for size in shape),
            period=None if period is None else float(period),
            units=attribute(group, "units"),
            **optional,
        )
    except ModescopeError as error:
        raise ModescopeError(f"{group.file.filename}: {error} Correct the mesh.") from error


def store_mesh(group: h5py.Group, mesh: Mesh) -> None:
    for name in ("points", "cells", "volumes", *_OPTIONAL_MESH_ARRAYS):
        if (values := getattr(mesh, name)) is not None:
            group[name] = values
    for name, cells in mesh.boundaries.items():
        group[f"boundaries/{name}"] = cells
    for name in ("grid_shape", "period", "units"):
        if value := getattr(mesh, name):
            group.attrs[name] = value


def read_run(path: PathLike) -> Run:
    """Open one run file. No field values are read."""
    path = Path(path)
    with open_hdf5(path, "run file") as file:
        check_version(file, FORMAT_VERSION)
        if attribute(file, "content") == "model":
            raise ModescopeError(
                f"{path} is a model, not a state. Make one from it with `modescope-cli export`."
            )
        require(file, "time", "fields")

        def arrays(name: str) -> dict[str, StoredFrames]:
            return StoredFrames.among(group, group) if (group := file.get(name)) else {}

        split: Any = str(attribute(file, "split")).strip().lower() or None
        if split not in (*SPLITS, None):
            raise ModescopeError(f"{path}: the split {split!r} must be one of {', '.join(SPLITS)}.")
        return Run(
            name=path.stem,
            parameters=_read_parameters(file),
            times=np.atleast_1d(file["time"][()]).astype(float),
            fields=arrays("fields"),
            info={name: _read_info(item) for name, item in file["fields"].items()},
            split=split,
            std=arrays("std"),
            mean=arrays("mean"),
            fluctuation=arrays("fluctuation"),
            attributes={
                key: attribute(file, key)
                for key in file.attrs
                if key not in ("format_version", "split")
            },
            path=path.resolve(),
            time_units=attribute(file["time"], "units"),
        )


def _read_info(field: h5py.Dataset) -> FieldInfo:
    present = set(field.attrs).intersection(_FIELD_ATTRIBUTES)
    described: dict[str, Any] = {key: str(attribute(field, key)) for key in present}
    location = described.get("location", "").strip().lower().removesuffix("s") or "cell"
    if location not in ("cell", "point"):
        raise ModescopeError(
            f"{field.file.filename}: {field.name} has the location {described['location']!r}. "
            "Make it cell or point."
        )
    described["location"] = location
    return FieldInfo(**described)


def _read_parameters(file: h5py.File) -> dict[str, float]:
    group = file.get("parameters")
    parameters = {}
    for name in group.attrs if group is not None else ():
        value = attribute(group, name)
        try:
            parameters[name] = float(value)
        except ValueError:
            raise ModescopeError(
                f"{file.filename}: the parameter {name} is {value!r}. It must be one number."
            ) from None
    return parameters


def write_mesh(path: PathLike, mesh: Mesh, overwrite: bool = False) -> None:
    with atomic_output(path, overwrite) as draft, h5py.File(draft, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        store_mesh(file, mesh)


def write_run(
    path: PathLike,
    run: Run,
    mesh: Mesh | None = None,
    *,
    overwrite: bool = False,
    compress: bool = False,
    extras: Mapping[str, Array] | None = None,
    progress: Report = ignore,
) -> None:
    """Write one run file, streaming its frames. With `mesh`, the file opens on its own.

    `extras` are further arrays, stored under their names. Give a prediction the attribute
    `content="prediction"`, which keeps it out of the scan if it is saved among the runs.
    """
    check_output(path, overwrite, [run.path] if run.path else [])
    require_disk(path, stored_bytes(run))
    with atomic_output(path, overwrite) as draft, h5py.File(draft, "w") as file:
        file.attrs.update({**run.attributes, "format_version": FORMAT_VERSION})
        if run.split:
            file.attrs["split"] = run.split
        file.create_group("parameters", track_order=True).attrs.update(run.parameters)
        file["time"] = run.times
        file["time"].attrs["units"] = run.time_units
        fields = file.create_group("fields", track_order=True)
        for order, (name, frames) in enumerate(run.fields.items()):
            share = order / len(run.fields), (order + 1) / len(run.fields)
            step = stage(progress, *share, f"Writing {name}")
            stored = write_frames(fields, name, frames, partial(run.read, name), compress, step)
            info = run.info.get(name, FieldInfo())
            stored.attrs.update({k: v for k in _FIELD_ATTRIBUTES if (v := getattr(info, k))})
        for group in ("std", "mean", "fluctuation"):
            for name, frames in getattr(run, group).items():
                write_frames(file, f"{group}/{name}", frames, None, compress, stage(progress, 1, 1))
        file.update(extras or {})
        if mesh is not None:
            store_mesh(file.create_group("mesh"), mesh)


def write_dataset(
    folder: PathLike,
    dataset: Dataset,
    *,
    overwrite: bool = False,
    compress: bool = False,
    progress: Report = ignore,
    mapper: Mapper | None = None,
) -> None:
    """Write a dataset, one block of frames in memory at a time; with `mapper`, a run a task."""
    target = check_output(folder, overwrite, dataset.paths)
    held = list(target.iterdir()) if target.is_dir() else []
    if held and (target / MESH_FILE not in held or any(file.suffix != ".h5" for file in held)):
        raise ModescopeError(f"{target} holds more than a dataset. Choose another folder.")
    itemsize = max(dataset.runs[0].frame(name, 0).itemsize for name in dataset.fields)
    require_disk(folder, sum(map(stored_bytes, dataset.runs)) * itemsize // 4)
    for run in dataset.runs:
        if Path(run.name).name != run.name or run.name.startswith(".") or run.name == "mesh":
            raise ModescopeError(f"A run cannot be stored as {run.name!r}. Rename it.")
    with atomic_output(folder, overwrite) as draft:
        write_mesh(draft / MESH_FILE, dataset.mesh)
        count = len(dataset.runs)
        elsewhere = iter(mapper(_write_into, dataset.runs, draft, compress)) if mapper else None
        for order, run in enumerate(dataset.runs):
            step = stage(progress, order / count, (order + 1) / count, f"Writing {run.name}")
            if elsewhere is None:
                _write_into(run, draft, compress, step)
            else:
                step(Progress(0))
                next(elsewhere)


def _write_into(run: Run, folder: Path, compress: bool, progress: Report = ignore) -> None:
    write_run(folder / f"{run.name}.h5", run, compress=compress, progress=progress)


def stored_bytes(run: Run) -> int:
    """The size of a run's frames in single precision, uncompressed."""
    return size_in_bytes(*run.fields.values(), *run.std.values())

"""From what a user names to a `Dataset`."""

import os
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from modescope.core.data.dataset import Dataset
from modescope.core.errors import ModescopeError
from modescope.core.files import PathLike
from modescope.core.formats import native
from modescope.core.formats.hdf5 import open_hdf5
from modescope.core.progress import Report, ignore

SAMPLES = ("channel", "plasma")


def open_dataset(
    source: PathLike | Sequence[PathLike], progress: Report = ignore, **options: Any
) -> Dataset:
    """Open any data that Modescope reads, lazily: paths, `sample:channel` or `sample:plasma`.

    `options` are those of `ImportOptions`, such as `fields=["T"]`, `last=10` or `density=9806`.
    """
    named = [source] if isinstance(source, str | os.PathLike) else list(source)
    if not named:
        raise ModescopeError("No data are named. Give a file or folder.")
    paths = [_path_of(name) for name in named]
    again = ""
    if len(paths) == 1 and not options:
        again = str(named[0]).lower() if _is_sample(named[0]) else str(paths[0].resolve())
        if is_format_1(paths[0]):
            return native.read_dataset(paths[0], again)
    from modescope.core.formats.source import ImportOptions
    from modescope.core.importing.survey import survey

    chosen = ImportOptions(**options)
    return survey(paths, chosen, progress).dataset(chosen, again)


def is_format_1(path: Path) -> bool:
    """Whether `path` opens with no import. Other programs call their files mesh.h5 too."""
    if not native.is_native(path):
        return False
    if path.is_file() and path.name != native.MESH_FILE:
        return True
    with open_hdf5(path / native.MESH_FILE if path.is_dir() else path, "mesh file") as file:
        return "format_version" in file.attrs or "volumes" in file


def needs_import(source: PathLike) -> bool:
    """Whether `source` is in an outside format. What is missing or damaged is left to be named."""
    try:
        return not is_format_1(_path_of(source))
    except (ModescopeError, OSError):
        return False


def _is_sample(source: PathLike) -> bool:
    return str(source).lower().startswith("sample:")


def _path_of(source: PathLike) -> Path:
    if _is_sample(source):
        name = str(source).lower().removeprefix("sample:")
        if name not in SAMPLES:
            choices = " or ".join(f"sample:{sample}" for sample in SAMPLES)
            raise ModescopeError(f"There is no {source}. Choose {choices}.")
        return Path(str(files("modescope.sample_data") / name))
    path = Path(source).expanduser()
    if not path.exists():
        raise ModescopeError(f"{path}: there is no such file or folder. Check the path.")
    if content := native.fitted_content(path):
        raise ModescopeError(
            f"{path} is a fitted {content}, not simulation data. Open the data that it came from."
        )
    return path

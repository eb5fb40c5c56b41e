"""What every HDF5 file of ours shares: clear errors, versions and lazy arrays."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.frames import Frames, frame_blocks
from modescope.core.errors import ModescopeError
from modescope.core.progress import Progress, Report, ignore

_VALUES_PER_CHUNK = 100_000


@contextmanager
def open_hdf5(path: Path, expected: str = "HDF5 file") -> Iterator[h5py.File]:
    """Open for reading; a damaged file or a missing object becomes a `ModescopeError`."""
    if not path.is_file():
        raise ModescopeError(f"{path}: there is no such file. Check the path.")
    try:
        # Cluster file systems often refuse locks, and a reader needs none.
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except ModescopeError:
        raise
    except (OSError, KeyError, RuntimeError, ValueError, TypeError) as error:
        cause = error.args[0] if isinstance(error, KeyError) else error
        raise ModescopeError(
            f"{path} is not a readable {expected}: {cause}. "
            "If it is one, it is truncated or damaged: copy or write it again."
        ) from error


def check_version(file: h5py.File, newest: int) -> int:
    """The file's `format_version`, refused if a later Modescope wrote it."""
    version = int(float(attribute(file, "format_version", 1)))
    if version > newest:
        raise ModescopeError(
            f"{file.filename} has format version {version}, and this Modescope reads up to "
            f"{newest}. Upgrade Modescope."
        )
    return version


def require(group: h5py.Group, *names: str) -> None:
    """Refuse a sound file that lacks objects, which is not to be taken for a damaged one."""
    if missing := [name for name in names if name not in group]:
        raise ModescopeError(
            f"{group.file.filename} lacks {' and '.join(missing)}, which dataset format 1 needs. "
            "Add what is missing, or move the file out of the dataset's folder."
        )


def attribute(item: h5py.HLObject, name: str, default: Any = "") -> Any:
    """An attribute as a plain number or text; a list of them is joined by commas."""
    values = [
        value.decode(errors="replace") if isinstance(value, bytes) else value
        for value in np.ravel(item.attrs.get(name, default)).tolist()
    ]
    return values[0] if len(values) == 1 else ",".join(map(str, values))


def stamp(path: Path) -> tuple[int, int]:
    """Size and modification time: what changes when a file is written again."""
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True, eq=False)
class StoredFrames:
    """An array in an HDF5 file. The file is open only during a read, so any number can exist."""

    path: Path
    key: str
    shape: tuple[int, ...]
    written: tuple[int, int]

    @classmethod
    def among(cls, group: h5py.Group, names: Iterable[str]) -> dict[str, "StoredFrames"]:
        """The arrays `names` of a group. A scan has thousands, so h5py's wrappers are passed by."""
        path, prefix, found = Path(group.file.filename).resolve(), group.name.rstrip("/"), {}
        written = stamp(path)
        for name in names:
            stored, key = h5py.h5o.open(group.id, name.encode()), f"{prefix}/{name}"
            if not isinstance(stored, h5py.h5d.DatasetID) or stored.dtype.kind not in "fiub":
                raise ModescopeError(
                    f"{path}: {key} must be an array of real numbers. Write it again."
                )
            found[name] = cls(path, key, stored.shape, written)
        return found

    def __getitem__(self, frames: slice, /) -> Array:
        with self._opened() as stored:
            values: Array = stored[frames]
        return values

    def entries(self, entries: Array) -> Array | None:
        """As `Run.entries`, if the array lies whole in the file; else None."""
        with self._opened() as stored:
            if (offset := stored.id.get_offset()) is None:
                return None
            shape = self.shape[0], prod(self.shape[1:])
            return np.asarray(np.memmap(self.path, stored.dtype, "r", offset, shape)[:, entries])

    @contextmanager
    def _opened(self) -> Iterator[h5py.Dataset]:
        with open_hdf5(self.path) as file:
            if stamp(self.path) != self.written:
                raise ModescopeError(f"{self.path} has changed since it was opened. Open it again.")
            yield file[self.key]


def write_frames(
    group: h5py.Group,
    name: str,
    frames: Frames,
    read: Callable[[slice], Array] | None = None,
    compress: bool = False,
    progress: Report = ignore,
) -> h5py.Dataset:
    """Store `frames` block by block, taken from `read` if given, so that one frame reads fast."""
    options = {}
    if compress:
        # Small frames share a chunk, which packs far better and still unpacks in a millisecond.
        together = max(1, min(frames.shape[0], _VALUES_PER_CHUNK // prod(frames.shape[1:])))
        chunk = (together, *frames.shape[1:])
        options = {"chunks": chunk, "compression": "gzip", "compression_opts": 6, "shuffle": True}
    stored = None
    for block in frame_blocks(frames):
        progress(Progress(block.start / frames.shape[0]))
        values = read(block) if read else frames[block]
        if stored is None:
            stored = group.create_dataset(name, frames.shape, values.dtype, **options)
        stored[block] = values
    return stored

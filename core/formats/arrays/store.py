"""The numeric arrays in a file, listed without their values."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError
from modescope.core.formats.hdf5 import attribute, open_hdf5, stamp
from modescope.core.limits import require_memory

SUFFIXES = (".h5", ".hdf5", ".hdf", ".npy", ".npz", ".mat")
Index = tuple[slice, ...]


@dataclass(frozen=True)
class Stored:
    """One array. `take` reads a block of it, given a slice for each axis of `full_shape`."""

    full_shape: tuple[int, ...]
    take: Callable[[Index], Array]
    units: str = ""

    @classmethod
    def of(cls, values: Array, units: str = "") -> "Stored":
        return cls(values.shape, values.__getitem__, units)

    @property
    def shape(self) -> tuple[int, ...]:
        """Axes of length one say nothing, and MATLAB adds them freely."""
        return tuple(size for size in self.full_shape if size != 1)

    def load(self) -> Array:
        return np.array(self.take((slice(None),) * len(self.full_shape))).reshape(self.shape)


def list_arrays(path: Path) -> dict[str, Stored]:
    """By name; names inside groups and structs are shortened where that keeps them distinct."""
    suffix = path.suffix.lower()
    if suffix not in (".npy", ".npz", ".mat") or h5py.is_hdf5(path):
        found = _in_hdf5(path, transposed=suffix == ".mat")
    elif suffix == ".npz":
        found = _in_npz(path)
    else:
        found = {
            key: Stored(values.shape, partial(_take, path, key))
            for key, values in _contents(path, stamp(path), "").items()
        }
    short = [key.rpartition("/")[2] for key in found]
    return {
        name if short.count(name) == 1 else key.replace("/", "_"): stored
        for name, (key, stored) in zip(short, found.items(), strict=True)
        if prod(stored.full_shape)
    }


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    from scipy.io.matlab import MatReadError

    faults = OSError, EOFError, ValueError, IndexError, TypeError, zlib.error, zipfile.BadZipFile
    try:
        yield
    except ModescopeError:
        raise
    except (*faults, MatReadError) as error:
        raise ModescopeError(
            f"{path} is truncated, or holds something other than arrays of numbers "
            f"({str(error).partition('. ')[0]}). Save it again, as plain arrays."
        ) from error


def _take(path: Path, key: str, index: Index) -> Array:
    member = key if path.suffix.lower() == ".npz" else ""
    return np.array(_contents(path, stamp(path), member)[key][index])


@lru_cache(maxsize=4)
def _contents(path: Path, written: tuple[int, int], member: str) -> dict[str, Array]:
    """These formats cannot be read in part (but .npy can be mapped), so the last few are kept."""
    with _reading(path):
        if member:
            with np.load(path, allow_pickle=False) as archive:
                return {member: archive[member]}
        if path.suffix.lower() == ".npy":
            return dict(_numeric({path.stem: np.load(path, "r", allow_pickle=False)}))
        from scipy.io import loadmat

        require_memory(2 * written[0], f"{path}, which only -v7.3 would let be read in parts,")
        return dict(_numeric(loadmat(path, simplify_cells=True)))


def _numeric(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Array]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from _numeric(value, f"{prefix}{name}/")
        elif isinstance(value, np.ndarray | int | float) and np.asarray(value).dtype.kind in "fiu":
            yield prefix + name, np.asanyarray(value)


def _in_npz(path: Path) -> dict[str, Stored]:
    found = {}
    with _reading(path), zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as stream:
                old = np.lib.format.read_magic(stream) == (1, 0)
                read = (
                    np.lib.format.read_array_header_1_0
                    if old
                    else np.lib.format.read_array_header_2_0
                )
                shape, _, dtype = read(stream)
            if dtype.kind in "fiu":
                key = name.removesuffix(".npy")
                require_memory(
                    prod(shape) * dtype.itemsize, f"{path}, which unlike .npy is read whole,"
                )
                found[key] = Stored(shape, partial(_take, path, key))
    return found


def _in_hdf5(path: Path, transposed: bool) -> dict[str, Stored]:
    """MATLAB's version 7.3 files are HDF5, with the axes reversed."""
    found, step = {}, -1 if transposed else 1

    def take(key: str, index: Index) -> Array:
        with open_hdf5(path) as file:
            values = np.asarray(file[key][index[::step]])
        return values.T if transposed else values

    def visit(key: str, item: h5py.HLObject) -> None:
        if isinstance(item, h5py.Group):
            for name in item.attrs:
                if isinstance(value := attribute(item, name), int | float) and "MATLAB" not in name:
                    found[f"{key}/{name}".lstrip("/")] = Stored.of(np.asarray(value))
        elif isinstance(item, h5py.Dataset) and item.dtype.kind in "fiu" and item.shape is not None:
            is_text = attribute(item, "MATLAB_class") == "char" or key.startswith("#")
            if not is_text:
                units = str(attribute(item, "units"))
                found[key] = Stored(item.shape[::step], partial(take, key), units)

    with open_hdf5(path) as file:
        visit("", file)
        file.visititems(visit)
    return found

"""NetCDF files: through the library for what they describe, and directly for their values.

The library reads every variable's description when it opens a file, which takes longer than
reading the values of a rank. Past the end of a truncated NetCDF-3 file, it also invents zeros.
"""

import mmap
import os
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError

_TYPES = ("", "i1", "S1", "i2", "i4", "f4", "f8", "u1", "u2", "u4", "i8", "u8")
_netcdf_lock = threading.RLock()  # the C library is not thread-safe


@contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except ModescopeError:
        raise
    except FileNotFoundError:
        raise ModescopeError(f"{path} is missing. Check the path, or copy it again.") from None
    except (OSError, RuntimeError, LookupError, ValueError, struct.error) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ModescopeError(
            f"{path} is not a readable BOUT++ file: {cause}. If it is truncated, copy it again."
        ) from error


@contextmanager
def open_netcdf(path: Path, mode: Any = "r") -> Iterator[Any]:
    """A `netCDF4.Dataset`, whose faults become `ModescopeError`s."""
    import netCDF4

    with _naming_faults(path), _netcdf_lock, netCDF4.Dataset(path, mode) as file:
        file.set_auto_maskandscale(False)
        yield file


def scalars(file: Any) -> dict[str, float]:
    """The plain numbers of a file, which BOUT++ stores as variables."""
    return {
        name: float(variable[...].item())
        for name, variable in file.variables.items()
        if variable.shape in ((), (1,)) and "t" not in variable.dimensions
        if getattr(variable.dtype, "kind", "") in ("f", "i", "u")
    }


def unwritten(values: Array) -> Array:
    """Where NetCDF's fill value stands in for what a rank did not live to write."""
    return np.asarray(np.abs(values - 9.969209968386869e36) < 1e31)


@dataclass(frozen=True)
class ClassicLayout:
    """Where a NetCDF-3 file keeps each variable: type, shape and offset. 0 is the time's length.

    The ranks of a run have the same `header`, which is what follows the number of records.
    """

    header: bytes
    variables: dict[str, tuple[np.dtype[Any], tuple[int, ...], int]]
    fixed_bytes: int
    record_bytes: int

    @classmethod
    def parse(cls, data: mmap.mmap) -> "ClassicLayout":
        count, offset = {1: ("I", "I"), 2: ("I", "Q"), 5: ("Q", "Q")}[data[3]]

        def number(code: str = count) -> int:
            return int(struct.unpack(">" + code, data.read(struct.calcsize(code)))[0])

        def padded(item_bytes: int = 1) -> bytes:
            size = number() * item_bytes
            return data.read(size + -size % 4)[:size]

        def names() -> Iterator[str]:
            number("I")  # says which list this is
            return (padded().decode() for _ in range(number()))

        def skip_attributes() -> None:
            for _ in names():
                padded(np.dtype(_TYPES[number("I")]).itemsize)

        data.seek(start := 4 + struct.calcsize(count))
        lengths = [number() for _ in names()]
        skip_attributes()
        variables, records, fixed = {}, {}, 0
        for name in names():
            shape = tuple(lengths[number()] for _ in range(number()))
            skip_attributes()
            dtype, size, begin = np.dtype(">" + _TYPES[number("I")]), number(), number(offset)
            variables[name] = dtype, shape, begin
            if 0 in shape:
                records[begin] = size
            else:
                fixed = max(fixed, begin + dtype.itemsize * prod(shape))
        return cls(
            data[start : data.tell()], variables, min(records or [fixed]), sum(records.values())
        )


class _ClassicFile:
    def __init__(self, data: mmap.mmap, like: ClassicLayout | None) -> None:
        start = 12 if data[3] == 5 else 8
        same = like and data[start : start + len(like.header)] == like.header
        self.data = data
        self.layout = layout = like if like and same else ClassicLayout.parse(data)
        if len(data) < layout.fixed_bytes:
            raise ValueError("it ends early")
        whole = (len(data) - layout.fixed_bytes) // max(1, layout.record_bytes)
        self.records = min(int.from_bytes(data[4:start]), whole)

    def __contains__(self, name: str) -> bool:
        return name in self.layout.variables

    def __getitem__(self, name: str) -> Array:
        dtype, shape, begin = self.layout.variables[name]
        if 0 not in shape:
            return np.frombuffer(self.data, dtype, prod(shape), begin).reshape(shape)
        if not self.records:
            return np.empty(shape, dtype)
        strides = self.layout.record_bytes, dtype.itemsize
        rows = np.ndarray((self.records, prod(shape[1:])), dtype, self.data, begin, strides)
        return rows.reshape(self.records, *shape[1:])


class _Hdf5File:
    """NetCDF-4. `h5py.File` takes three times as long to open, look into and close."""

    _access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    _access.set_file_locking(False, False)  # cluster file systems often refuse locks
    _access.set_cache(0, 0, 0, 0)  # or a whole chunk would be read for one of its values

    def __init__(self, path: Path) -> None:
        self._id = h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY, self._access)

    def __contains__(self, name: str) -> bool:
        return bool(self._id.links.exists(name.encode()))

    def __getitem__(self, name: str) -> h5py.Dataset:
        return h5py.Dataset(h5py.h5d.open(self._id, name.encode()), readonly=True)


@contextmanager
def open_values(path: Path, like: ClassicLayout | None = None) -> Iterator[Any]:
    """Name -> what slices like an array, with only the records that the file really holds.

    A NetCDF-3 file has a `layout`, which spares parsing the header of another `like` it.
    """
    with _naming_faults(path), path.open("rb", buffering=0) as stream:
        if stream.read(3) == b"CDF":
            yield _ClassicFile(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ), like)
        else:
            yield _Hdf5File(path)

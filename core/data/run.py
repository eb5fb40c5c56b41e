"""One simulation, or one prediction."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.frames import CACHE_BYTES, Frames, cache, frame_blocks, size_in_bytes
from modescope.core.data.mesh import Location
from modescope.core.errors import FaultyRun

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")


@dataclass(frozen=True)
class FieldInfo:
    """What a field is. `components` is 0 for a scalar, which has no component axis.

    `source_name` and `transform` record what an import did, so that an export can undo it.
    """

    units: str = ""
    components: int = 0
    location: Location = "cell"
    dims: str = ""
    source_name: str = ""
    transform: str = ""


@dataclass(frozen=True, eq=False)
class Run:
    """The frames of each field at `times` (T,), for one set of parameters.

    fields and std: (T, N) or (T, N, components); on a toroidal mesh (T, planes, N).
    mean and fluctuation: (N,), averaged over more frames than are stored.
    attributes: provenance. notes: what a reader should be told, such as a dropped time.
    """

    name: str
    parameters: Mapping[str, float]
    times: Array
    fields: Mapping[str, Frames]
    info: Mapping[str, FieldInfo] = field(default_factory=dict)
    split: Split | None = None
    std: Mapping[str, Frames] = field(default_factory=dict)
    mean: Mapping[str, Frames] = field(default_factory=dict)
    fluctuation: Mapping[str, Frames] = field(default_factory=dict)
    attributes: Mapping[str, str | float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    path: Path | None = None
    time_units: str = ""

    def read(self, name: str, frames: slice = slice(None)) -> Array:
        """Frames of one field as floats, checked to be finite. Do not write to the result."""
        source = self.fields[name]
        if (cached := cache.get(source)) is not None:
            return cached[frames]
        values = source[frames]
        if values.dtype not in (np.float32, np.float64):
            values = values.astype(np.result_type(values.dtype, np.float32))
        finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
        if not finite.all():
            raise FaultyRun(
                f"{self.path or self.name}: field {name} of run {self.name} holds NaN or infinite "
                f"values at time {self.times[frames][finite.argmin()]:g}. "
                "Import or `convert` the data without that run, field or time.",
                self.name,
            )
        return values

    def frame(self, name: str, index: int) -> Array:
        """One frame of one field; a negative index counts from the end."""
        index = range(len(self.times))[index]
        values: Array = self.read(name, slice(index, index + 1))[0]
        return values

    def load(self, name: str) -> Array:
        """All frames of one field, kept in memory for later reads while there is room."""
        values = self.read(name).view()
        values.flags.writeable = False
        if not isinstance(self.fields[name], np.ndarray):
            cache.put(self.fields[name], values)
        return values

    def entries(self, name: str, entries: Array) -> Array:
        """(T, n): the values at the flat indices `entries` (n,) of every frame of one field."""
        source = self.fields[name]
        if hasattr(source, "entries") and not self.in_memory(name):
            picked: Array | None = source.entries(entries)
            if picked is not None and np.isfinite(picked).all():
                return picked
        if size_in_bytes(source) <= CACHE_BYTES // 2:
            self.load(name)
        blocks = (self.read(name, part) for part in frame_blocks(source))
        return np.concatenate([block.reshape(len(block), -1)[:, entries] for block in blocks])

    def in_memory(self, name: str) -> bool:
        """Whether reading this field touches no file."""
        source = self.fields[name]
        return isinstance(source, np.ndarray) or cache.get(source) is not None

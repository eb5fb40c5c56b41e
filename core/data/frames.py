"""Sequences of frames that are read only when asked for."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Protocol

import numpy as np

from modescope.core.arrays import Array

CACHE_BYTES = 600_000_000
BLOCK_BYTES = 64_000_000


class Frames(Protocol):
    """Anything shaped (T, ...) that can be sliced along T. A numpy array is one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, frames: slice, /) -> Array: ...


@dataclass(frozen=True, eq=False)
class LazyFrames:
    """Frames that `frame(index)` reads or computes one at a time."""

    shape: tuple[int, ...]
    frame: Callable[[int], Array]

    def __getitem__(self, frames: slice, /) -> Array:
        indices = range(self.shape[0])[frames]
        if len(indices) == 1:
            return self.frame(indices[0])[None]
        return np.stack([self.frame(i) for i in indices])


def size_in_bytes(*all_frames: Frames) -> int:
    """Their size in single precision, uncompressed."""
    return 4 * sum(prod(frames.shape) for frames in all_frames)


def frame_blocks(frames: Frames) -> list[slice]:
    """Slices that cover `frames` in blocks of about `BLOCK_BYTES`, and of one frame at least."""
    count = frames.shape[0]
    step = max(1, BLOCK_BYTES // (4 * max(1, prod(frames.shape[1:]))))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


class FrameCache:
    """The whole arrays read most recently, up to `CACHE_BYTES`; shared between threads."""

    def __init__(self) -> None:
        # An entry holds on to its source, so that the id is not given to another.
        self._entries: OrderedDict[int, tuple[Frames, Array]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, source: Frames) -> Array | None:
        with self._lock:
            if id(source) not in self._entries:
                return None
            self._entries.move_to_end(id(source))
            return self._entries[id(source)][1]

    def put(self, source: Frames, values: Array) -> None:
        with self._lock:
            self._entries[id(source)] = source, values
        self.trim(CACHE_BYTES)

    def trim(self, n_bytes: int) -> None:
        """Forget the arrays unused for longest, until the rest take `n_bytes` at most."""
        with self._lock:
            while sum(kept.nbytes for _, kept in self._entries.values()) > n_bytes:
                self._entries.popitem(last=False)


cache = FrameCache()

"""The numbers of a list in ASCII.

With commas for blanks, what OpenFOAM writes is JSON, which simdjson reads several times as fast
as numpy reads text.
"""

import threading
from contextlib import suppress
from typing import Any

import numpy as np
import simdjson

from modescope.core.arrays import Array

_PIECE_BYTES = 200_000  # stays in the cache, and bounds the parser's memory
_NO_BRACKETS = bytes.maketrans(b"()", b"  ")
_local = threading.local()


def parse_numbers(data: bytes, start: int, stop: int, dtype: type[np.generic]) -> Array:
    """All numbers between `start` and `stop`, whatever brackets group them, or a ValueError."""
    pieces = [np.empty(0, dtype)]
    while start < stop:
        end = data.find(b"\n", start + _PIECE_BYTES, stop)
        end = stop if end < 0 else end
        pieces.append(_parse(data[start:end].strip(), dtype))
        start = end
    return np.concatenate(pieces)


def _parse(text: bytes, dtype: type[np.generic]) -> Array:
    codes = np.frombuffer(b"[%b]" % text, np.uint8)
    # Arithmetic on all bytes at once is quicker than `bytes.translate`.
    json = codes + (codes <= ord(" ")).view(np.uint8) * (ord(",") - codes)
    if b"(" in text or b")" in text:
        json -= (codes | 1 == ord(")")).view(np.uint8) * (codes - ord(" "))
    with suppress(ValueError, TypeError, RuntimeError):
        if not hasattr(_local, "parser"):
            _local.parser = simdjson.Parser()
        listed: Any = _local.parser.parse(json.data)
        return np.frombuffer(listed.as_buffer(of_type="i" if dtype is np.int64 else "d"), dtype)
    # What is not JSON: nan, or a list typed by hand.
    text = text.translate(_NO_BRACKETS)
    return np.fromstring(text, dtype, sep=" ") if text.strip() else np.empty(0, dtype)

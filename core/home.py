"""Where Modescope keeps its own files."""

import os
from pathlib import Path
from typing import Literal

import platformdirs


def folder(kind: Literal["cache", "config", "state"]) -> Path:
    """The system's usual place, or a subfolder of `MODESCOPE_HOME` if that is set."""
    if home := os.environ.get("MODESCOPE_HOME"):
        return Path(home, kind)
    return Path(getattr(platformdirs, f"user_{kind}_dir")("modescope", appauthor=False))

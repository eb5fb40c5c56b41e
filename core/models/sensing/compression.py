"""Fewer outputs for a regression to learn."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modescope.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Leading:
    """The first `count` modes of each field, which POD puts in order of importance."""

    columns: dict[str, slice]
    count: int

    @cached_property
    def index(self) -> Array:
        """Their columns in a state."""
        return np.concatenate([np.r_[part][: self.count] for part in self.columns.values()])

    @cached_property
    def field(self) -> Array:
        """The number of the field of each."""
        return np.searchsorted([part.stop for part in self.columns.values()], self.index, "right")

"""Finding the cells of a large mesh near a position, without looking at them all."""

import numpy as np

from modescope.core.arrays import Array

_BATCH = 256


class Boxes:
    """Boxes from `low` to `high` (N, dimension); a point is a box of no size.

    Meshes number their cells so that neighbours are mostly near each other. So each batch of
    consecutive boxes gets one around it, and a search opens only the batches that could matter.
    Unlike a tree, that takes milliseconds to set up. Any other numbering is only slower.
    """

    def __init__(self, low: Array, high: Array) -> None:
        self._low, self._high = low, high
        starts = np.arange(0, len(low), _BATCH)
        self._batches = np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)

    def within(self, position: Array, reach: float) -> Array:
        """The numbers of the boxes no further than `reach` from `position`, in order."""
        members = self._members(_distances(*self._batches, position) <= reach)
        return np.asarray(members[self._distances(members, position) <= reach])

    def nearest(self, position: Array) -> int:
        """The number of the nearest box; of several, the first."""
        apart = _distances(*self._batches, position)
        reach = self._distances(self._members(apart == apart.min()), position).min()
        members = self._members(apart <= reach)
        return int(members[self._distances(members, position).argmin()])

    def _members(self, batches: Array) -> Array:
        members = (_BATCH * np.flatnonzero(batches)[:, None] + np.arange(_BATCH)).ravel()
        return np.asarray(members[members < len(self._low)])

    def _distances(self, members: Array, position: Array) -> Array:
        return _distances(self._low.take(members, 0), self._high.take(members, 0), position)


def _distances(low: Array, high: Array, position: Array) -> Array:
    gaps = position - np.clip(position, low, high)
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", gaps, gaps)))

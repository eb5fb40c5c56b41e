"""Finding readings that no training run could have given, one sensor at a time."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from modescope.core.arrays import Array
from modescope.core.models.sensing.probes import RESOLUTION, Probes
from modescope.core.models.sensing.tracks import Tracks
from modescope.core.models.storage import Tree

_COARSEST = 0.01  # A logger resolves at least this share of a field's range.
_STUCK_ROWS, _STUCK_FRAMES = 5, 6


@dataclass(frozen=True, eq=False)
class Screen:
    """The training `readings` (N, S) at `times` (N,); `first` (N,) marks where runs begin."""

    readings: Array
    times: Array
    first: Array
    spans: Array
    margin: Array
    step: float

    @classmethod
    def fit(cls, tracks: Tracks, probes: Probes) -> Self:
        readings = probes.readings[tracks.source]
        margin = 6 * probes.noise + 0.4 * np.ptp(readings, axis=0) + 0.04 * probes.spans
        first = np.diff(tracks.owner, prepend=-1) > 0
        return cls(readings, tracks.times, first, probes.spans, margin, tracks.step)

    def patience(self, sensor: int, level: float, resolution: float) -> float:
        """How long a sensor may show `level`: somewhat longer than any training run does."""
        values = self.readings[:, sensor]
        near = np.abs(values - level) <= resolution
        longest = self._longest(near[1:] & near[:-1])
        if not near[self.first].all():
            # A run between the training runs settles at a level between theirs.
            alike = np.abs(values[1:] - level) <= 0.15 * np.ptp(values)
            shown = np.round(values / resolution)
            longest = max(longest, self._longest((shown[1:] == shown[:-1]) & alike))
        if longest >= 0.99 * self._longest(np.ones(len(values) - 1, bool)):
            return np.inf
        return 1.3 * longest + _STUCK_FRAMES * self.step

    def _longest(self, steady: Array) -> float:
        """The longest time spent in consecutive steps marked `steady` (N - 1,)."""
        steady = steady & ~self.first[1:]
        elapsed = np.cumsum(np.diff(self.times) * steady)
        return float((elapsed - np.maximum.accumulate(elapsed * ~steady)).max(initial=0))

    def to_tree(self) -> Tree:
        return {item.name: getattr(self, item.name) for item in fields(self)}


class Watch:
    """One pass of a `Screen` over one log. It judges each row by the rows up to it."""

    def __init__(self, screen: Screen) -> None:
        self.screen = screen
        self.low = screen.readings.min(axis=0) - screen.margin
        self.high = screen.readings.max(axis=0) + screen.margin
        self.value = np.full(len(screen.spans), np.nan)
        self.since, self.repeats = np.zeros(len(screen.spans)), np.zeros(len(screen.spans), int)
        self.resolution = _COARSEST * screen.spans
        self.patience: dict[tuple[int, float, float], float] = {}

    def feed(self, times: Array, readings: Array) -> dict[str, Array]:
        """Masks (n, S) of the readings that are out of "range", and that are "stuck"."""
        outside = (readings < self.low) | (readings > self.high)
        stuck = np.zeros(readings.shape, bool)
        for sensor, column in enumerate(readings.T):
            rows = np.flatnonzero(np.isfinite(column) & ~outside[:, sensor])
            if rows.size:
                stuck[rows, sensor] = self._stuck(sensor, times[rows], column[rows])
        return {"range": outside, "stuck": stuck}

    def _stuck(self, sensor: int, times: Array, values: Array) -> Array:
        jumps = np.abs(values - np.append(self.value[sensor], values[:-1]))
        moved = jumps != 0
        finest = np.minimum.accumulate(np.where(jumps > 0, jumps, self.resolution[sensor]))
        finest = np.minimum(finest, self.resolution[sensor])
        rows = np.arange(len(values))
        began = np.maximum.accumulate(np.where(moved, rows, -1))
        since = np.where(began < 0, self.since[sensor], times[began])
        repeats = np.where(began < 0, self.repeats[sensor] + 1 + rows, rows - began)
        self.value[sensor], self.resolution[sensor] = values[-1], finest[-1]
        self.since[sensor], self.repeats[sensor] = since[-1], repeats[-1]

        stuck: Array = (repeats >= _STUCK_ROWS) & (times - since > _STUCK_FRAMES * self.screen.step)
        for start in np.unique(began[stuck]) if stuck.any() else ():
            mine = np.flatnonzero(stuck & (began == start))
            resolution = max(float(finest[mine[0]]), RESOLUTION * self.screen.spans[sensor])
            key = sensor, float(values[mine[0]]), resolution
            if key not in self.patience:
                self.patience[key] = self.screen.patience(*key)
            stuck[mine] = (times - since)[mine] > self.patience[key]
        return stuck

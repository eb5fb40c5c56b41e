"""Batches of whole logs for SHRED to learn from, with the faults of real ones."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from modescope.core.arrays import Array
from modescope.core.models.sensing.probes import Probes
from modescope.core.models.sensing.tracks import Tracks, between
from modescope.core.models.sensing.trajectory import TrajectoryFilter

MAX_LENGTH = 160
_MIDFLOW, _OUTAGE, _GAPS = 0.15, 0.2, 0.05  # shares of the logs
_FAULTY_WEIGHT = 0.5
_WOBBLE = 0.6


@dataclass(frozen=True, eq=False)
class Lesson:
    """B logs of L steps: `readings` (B, L, S) and `parameters` (B, P).

    The loss is taken at M of their steps, `at` (M,) counting through B x L, against `targets`
    (M, columns). `weights` (M, fields) make the errors relative.
    """

    readings: Array
    parameters: Array
    at: Array
    targets: Array
    weights: Array


class Source(Protocol):
    def draw(self, random: np.random.Generator, logs: int, picks: int, whole: bool) -> Lesson:
        """Clean logs with `picks` steps to learn: all columns if `whole`, else the leading."""


class Interpolated:
    """Members of the family of runs, with readings as far off as a real run's would be."""

    def __init__(self, model: TrajectoryFilter, leading: Array) -> None:
        self.model, self.family = model, model.family
        frames = len(self.family.clock)
        self.whole = np.hstack(list(self.family.anchors.values()))
        self.whole = self.whole.reshape(frames, -1, self.whole.shape[1])
        self.leading = np.ascontiguousarray(self.whole[:, :, leading])
        self.chances = np.cumsum(np.exp(self.family.log_prior.astype(float)))
        # The network steps evenly, which the runs' clock need not.
        clock = self.family.clock
        self.times = clock[0] + self.family.step * np.arange(
            round(np.ptp(clock) / self.family.step) + 1
        )
        self.position = np.interp(self.times, clock, np.arange(frames)).round(2)

    def draw(self, random: np.random.Generator, logs: int, picks: int, whole: bool) -> Lesson:
        model, family, total = self.model, self.family, len(self.times)
        length = min(total, MAX_LENGTH)
        first = int(np.clip(random.integers(-length // 2, total - length // 2), 0, total - length))
        position = self.position[first : first + length]
        members = np.searchsorted(self.chances, _spread(random, logs) * self.chances[-1])
        readings = between(model.expected[:, :, members], position)
        # Another run's interpolation error, from a slightly different time.
        mixes = random.standard_normal(family.doubt[members].shape) * np.sqrt(family.doubt[members])
        frames = (position * random.uniform(0.85, 1.15)).clip(0, len(family.clock) - 1)
        readings += _WOBBLE * between(model.residuals.transpose(1, 0, 2), frames) @ mixes.T
        readings = readings.transpose(2, 0, 1) * model.spans + model.centre

        late = random.random(logs) < _MIDFLOW
        starts = late * random.integers(max(1, length * 5 // 6), size=logs)
        steps = np.minimum(np.arange(length) + starts[:, None], length - 1)
        chosen = (_spread(random, min(picks, length)) * length).astype(int)
        anchors = between(self.whole if whole else self.leading, position[chosen])
        sizes = family.sizes[:, position[chosen].round().astype(int)][:, :, members]
        # Frames before a log starts stay, without weight: torch caches work for each batch size.
        weights = (chosen[:, None] >= starts) * np.where(late, _FAULTY_WEIGHT, 1) / sizes
        return Lesson(
            np.take_along_axis(readings, steps[..., None], axis=1),
            family.parameters[members],
            (np.arange(logs) * length + np.maximum(chosen[:, None] - starts, 0)).ravel(),
            (family.mixing[members] @ anchors).reshape(-1, anchors.shape[2]),
            weights.reshape(len(weights), -1).T,
        )


class Recorded:
    """Stretches of the runs themselves."""

    def __init__(self, tracks: Tracks, probes: Probes, leading: Array, step: float) -> None:
        self.tracks, self.readings, self.step = tracks, probes.readings[tracks.source], step
        self.leading = np.ascontiguousarray(tracks.states[:, leading])
        spans = tracks.times[tracks.starts[1:] - 1] - tracks.times[tracks.starts[:-1]]
        self.lengths = (spans / step + 0.02).astype(int) + 1

    def draw(self, random: np.random.Generator, logs: int, picks: int, whole: bool) -> Lesson:
        chances = np.cumsum(self.lengths)
        chosen = np.searchsorted(chances, _spread(random, logs) * chances[-1])
        lengths, length = self.lengths[chosen], min(self.lengths.max(), MAX_LENGTH)
        late = random.random(logs) < np.where(lengths > length, 0.85, 0.4)
        starts = late * (random.random(logs) * (lengths * 5 // 6)).astype(int)
        available = np.minimum(lengths - starts, length)
        steps = (_spread(random, min(picks, length)) * available[:, None]).astype(int)
        return self._lesson(chosen, starts, length, steps, whole)

    def everything(self, logs: int, picks: int) -> Lesson:
        """About `logs` logs from the start of the tracks, each as often as the others."""
        count, length = len(self.tracks), min(self.lengths.max(), 4 * MAX_LENGTH)
        chosen = np.tile(np.arange(count), max(1, logs // count))
        chosen = chosen[:: max(1, len(chosen) * length // (logs * MAX_LENGTH))]
        available = np.minimum(self.lengths[chosen], length)
        steps = np.linspace(0, available - 1, min(picks, length), axis=1).round().astype(int)
        return self._lesson(chosen, 0 * chosen, length, steps, False)

    def rows(self, track: int, steps: Array) -> Array:
        """The fractional rows of a track at whole steps from its start."""
        times = self.tracks.times[self.tracks.starts[track]] + steps * self.step
        return self.tracks.position(track, times).round(2)

    def _lesson(
        self, chosen: Array, starts: Array, length: int, steps: Array, whole: bool
    ) -> Lesson:
        pairs = zip(chosen, starts, strict=True)
        rows = np.array([self.rows(track, start + np.arange(length)) for track, start in pairs])
        at = (np.arange(len(chosen))[:, None] * length + steps).ravel()
        return Lesson(
            between(self.readings, rows),
            self.tracks.parameters[chosen],
            at,
            between(self.tracks.states if whole else self.leading, rows.ravel()[at]),
            1 / between(self.tracks.sizes, rows.ravel()[at]),
        )


def with_noise(lesson: Lesson, probes: Probes, random: np.random.Generator) -> Lesson:
    """Each log gets one of the sensors' noise levels."""
    levels = probes.noise_levels
    noise = levels[random.integers(len(levels), size=len(lesson.readings)), None]
    readings = lesson.readings + noise * random.standard_normal(lesson.readings.shape)
    return replace(lesson, readings=readings)


def with_faults(lesson: Lesson, random: np.random.Generator) -> Lesson:
    """Some logs lose sensors for good or for a while, and some lose single readings."""
    logs, length, sensors = lesson.readings.shape
    readings, weights, luck = lesson.readings.copy(), np.ones(logs), random.random(logs)
    for log in np.flatnonzero(luck < _OUTAGE):
        lost: Array = random.random(int(sensors)) < 0.15
        lost[random.integers(sensors)] = True
        start = random.integers(length) * (random.random() < 0.5)
        stop = start + 1 + random.integers(length) if random.random() < 0.4 else length
        readings[log, start:stop, lost], weights[log] = np.nan, _FAULTY_WEIGHT
    for log in np.flatnonzero(luck > 1 - _GAPS):
        readings[log, random.random((length, sensors)) < 0.3 * random.random()] = np.nan
    weighted = lesson.weights * weights[lesson.at // length, None]
    return replace(lesson, readings=readings, weights=weighted)


def _spread(random: np.random.Generator, count: int) -> Array:
    """Random numbers from 0 to 1, one in each of `count` equal parts: a steadier batch."""
    return (np.arange(count) + random.random(count)) / count

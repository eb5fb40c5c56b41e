"""Kernel ridge regression on delayed readings, for runs that follow no common course.

The features of a frame are each sensor's means over windows that reach ever further back. The
estimate is a linear regression on them, corrected by a kernel ridge regression of its residuals
over the nearest training frames. Those carry noise, and some have their history cut short as in a
log's first rows. Nothing is solved in advance but the linear part, so any sensor may drop out.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Self

import numpy as np

from modescope.core.arrays import Array
from modescope.core.models.sensing.belief import Belief
from modescope.core.models.sensing.interpolation import distances
from modescope.core.models.sensing.tracks import Tracks, between, sparse_rows
from modescope.core.models.storage import Tree

_LAGS = np.array([0.0, 1, 2, 4, 8, 16, 32, 64])  # frames
_MAX_SAMPLES, _MAX_INPUTS, _QUERIES = 2400, 48, 480
_NEAREST, _SIMILAR = 24, 32
_HOLD = 3.0  # frames for which a missing reading is bridged by the last one
_AGE = 4.0  # the weight of a log's age among the features


@dataclass(frozen=True, eq=False)
class Samples:
    """The M training frames of a regression, whatever the sensors.

    rows: (M,) in the tracks. windows: (M, lags) fractional rows, and `oldest` (M,) the first row
    that each may see. folds: (M,). ages: (M, 1). targets: (M, rank + P), the states and parameters.
    """

    rows: Array
    windows: Array
    oldest: Array
    folds: Array
    ages: Array
    targets: Array
    rank: int
    step: float
    steady: bool

    @classmethod
    def of(cls, tracks: Tracks) -> Self:
        random, total = np.random.default_rng(0), len(tracks.times)
        # Few frames are used several times, each time with other noise.
        count = min(_MAX_SAMPLES, 3 * total)
        rows = np.resize(random.permutation(total), count)
        owner, steady = tracks.owner[rows], total == len(tracks)
        lags = _LAGS[:2] if steady else _LAGS
        windows = np.empty((count, len(lags)))
        for track in np.unique(owner):
            times = tracks.times[rows[owner == track], None] - lags * tracks.step
            windows[owner == track] = tracks.position(track, times)
        cut = rows - (_LAGS[-1] * random.random(count) ** 2).astype(int)
        cut[: min(total, count * 3 // 4)] = 0
        oldest = np.maximum(cut, tracks.starts[owner])
        return cls(
            rows,
            windows,
            oldest,
            tracks.folds()[rows],
            _ages(tracks.times[rows] - tracks.times[oldest], tracks.step),
            np.hstack([tracks.states[rows], tracks.parameters[owner]], dtype=np.float32),
            tracks.states.shape[1],
            tracks.step,
            steady,
        )


def window_means(readings: Array, windows: Array, oldest: Array) -> Array:
    """(M, windows, S) means of `readings` (N, S) between fractional rows (M, windows + 1).

    A window that ends before the row `oldest` (M,) holds the reading there.
    """
    totals = np.cumsum(np.vstack([np.zeros_like(readings[:1]), readings]), axis=0)
    newer = np.maximum(windows[:, :-1], oldest[:, None]) + 1
    older = np.where(windows[:, 1:] > oldest[:, None], windows[:, 1:] + 1, oldest[:, None])
    older = np.minimum(older, newer - 1)
    return np.asarray(
        (between(totals, newer) - between(totals, older)) / (newer - older)[..., None]
    )


def _ages(elapsed: Array, step: float) -> Array:
    """(M, 1) how much of the windows holds a real history, so that padding is no reading."""
    return np.asarray(_AGE * np.sqrt((elapsed / step / _LAGS[-1]).clip(0, 1))[:, None])


@dataclass(frozen=True, eq=False)
class DelayRidge:
    """`features` (M, windows, S) of the samples, as (noisy reading - `centre`) / `scale`."""

    samples: Samples
    features: Array
    centre: Array
    scale: Array
    width: float
    penalty: float
    _solved: dict[tuple[bytes, tuple[int, ...]], "_Solution"] = field(default_factory=dict)
    name = "ridge"
    description = "kernel ridge regression on delayed readings"

    @classmethod
    def fit(
        cls, samples: Samples, readings: Array, noise: Array, width: float, penalty: float
    ) -> Self:
        """From the sensors' `readings` (N, S) in the tracks, and their `noise` (levels, S)."""
        centre, scale = readings.mean(axis=0), np.hypot(readings.std(axis=0), 4 * noise[-1])
        features = window_means((readings - centre) / scale, samples.windows, samples.oldest)
        random = np.random.default_rng(0)
        level = (noise / scale)[random.integers(len(noise), size=len(features)), None]
        averaged = np.maximum(-np.diff(np.maximum(samples.windows, samples.oldest[:, None])), 1)
        features += random.standard_normal(features.shape, np.float32) * (
            level / np.sqrt(averaged)[..., None]
        )
        return cls(samples, features.astype(np.float32), centre, scale, width, penalty)

    def solution(self, working: Array, known: tuple[int, ...] = ()) -> "_Solution":
        """The regression for the `working` sensors (S,) and the `known` parameter columns."""
        key = working.tobytes(), known
        if key not in self._solved:
            if len(self._solved) > 32:
                self._solved.clear()
            self._solved[key] = _Solution(self, working, list(known))
        return self._solved[key]

    def follow(self, known: Mapping[int, float], on_clock: bool) -> "_Follower":
        return _Follower(self, known)

    def to_tree(self) -> Tree:
        tree = {item.name: getattr(self, item.name) for item in fields(self)[1:-1]}
        return {"samples": {f.name: getattr(self.samples, f.name) for f in fields(Samples)}, **tree}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(**{**tree, "samples": Samples(**tree["samples"])})


class _Solution:
    def __init__(self, model: DelayRidge, working: Array, known: list[int]) -> None:
        self.model, self.samples, self.working = model, model.samples, working
        given = self.samples.targets[:, self.samples.rank :][:, known].astype(float)
        self.middle, self.reach = given.mean(axis=0), given.std(axis=0) + 1e-300
        self.axes: Array | None = None
        self.inputs = self.describe(model.features, self.samples.ages, given)
        if self.inputs.shape[1] > _MAX_INPUTS:
            self.axes = np.linalg.eigh(self.inputs.T @ self.inputs)[1][:, -_MAX_INPUTS:]
            self.inputs = self.inputs @ self.axes
        self.size = float(np.sqrt(self.inputs.var(axis=0).sum())) + 1e-6
        self.everything = self._among(slice(None))

    def describe(self, features: Array, ages: Array, given: Array) -> Array:
        flat = features[:, :, self.working].reshape(len(features), -1)
        # A known parameter weighs as much as all the readings together.
        scaled = (given - self.middle) / self.reach * np.sqrt(max(1, flat.shape[1]))
        inputs = np.hstack([flat, ages, scaled], dtype=np.float32)
        return inputs if self.axes is None else inputs @ self.axes

    def _among(self, rows: Array | slice) -> "_Regression":
        return _Regression(self.inputs[rows], self.samples.targets[rows], self.model, self.size)

    @cached_property
    def held_out(self) -> tuple[Array, Array, float]:
        """The inputs and the errors in the targets of some frames whose fold was left out.

        Last comes the distance from the others that such a frame hardly ever exceeds.
        """
        samples, inputs, errors, remote = self.samples, [], [], []
        tested = np.flatnonzero(samples.folds >= 0)
        tested = tested[:: -(-len(tested) // _QUERIES)]
        for fold in np.unique(samples.folds[tested]):
            out, others = tested[samples.folds[tested] == fold], samples.folds != fold
            guesses, nearest = self._among(others if others.any() else ~others)(self.inputs[out])
            inputs.append(self.inputs[out])
            errors.append(guesses - samples.targets[out])
            remote += list(nearest)
        return np.vstack(inputs), np.vstack(errors), float(np.quantile(remote, 0.99))


class _Regression:
    def __init__(self, inputs: Array, targets: Array, model: DelayRidge, size: float) -> None:
        self.targets, self.model, self.size = targets, model, size
        self.mean = inputs.mean(axis=0)
        self.inputs = inputs - self.mean
        self.halves = 0.5 * np.vecdot(self.inputs, self.inputs)
        gram = (self.inputs.T @ self.inputs).astype(float)
        gram += (model.penalty * len(inputs) * size**2 / len(gram)) * np.eye(len(gram))
        self.slopes = np.linalg.solve(gram, self.inputs.T @ targets).astype(np.float32)

    def __call__(self, inputs: Array) -> tuple[Array, Array]:
        """The targets at `inputs`, and each one's distance from the nearest training frame."""
        parts = [
            self._block(inputs[at : at + 256] - self.mean) for at in range(0, len(inputs), 256)
        ]
        return np.vstack([part[0] for part in parts]), np.hstack([part[1] for part in parts])

    def _block(self, queries: Array) -> tuple[Array, Array]:
        count = min(_NEAREST, len(self.inputs))
        scores = queries @ self.inputs.T
        np.subtract(self.halves, scores, out=scores)
        nearest = np.argpartition(scores, count - 1, axis=1)[:, :count]
        offsets = (self.inputs[nearest] - queries[:, None]).astype(float)
        squares = np.vecdot(offsets, offsets)
        between_them = squares[:, :, None] + squares[:, None] - 2 * offsets @ offsets.mT
        # The kernel 1 / (1 + r^2 / l^2), wide where training frames are sparse.
        lengths = (
            self.model.width**2 * squares.mean(axis=1, keepdims=True) + (1e-3 * self.size) ** 2
        )
        kernel = 1 / (1 + between_them / lengths[..., None]) + self.model.penalty * np.eye(count)
        sides = np.stack([1 / (1 + squares / lengths), np.ones_like(squares)], axis=2)
        weights, level = np.linalg.solve(kernel, sides).transpose(2, 0, 1)
        # Weights that sum to one, so that the estimate falls back on the neighbours' mean.
        weights += level * ((1 - weights.sum(axis=1)) / level.sum(axis=1))[:, None]
        mixer = sparse_rows(weights.astype(np.float32), nearest, len(self.inputs))
        guesses = mixer @ self.targets + (queries - mixer @ self.inputs) @ self.slopes
        return guesses, np.sqrt(squares.min(axis=1))


class _Follower:
    """Holds the recent rows, with each missing reading replaced by the one before."""

    def __init__(self, model: DelayRidge, known: Mapping[int, float]) -> None:
        self.model, self.known = model, known
        self.times = np.zeros(0)
        self.readings = np.zeros((0, len(model.centre)))
        self.seen = np.full(len(model.centre), -np.inf)

    def feed(self, times: Array, readings: Array) -> Belief:
        model, samples = self.model, self.model.samples
        seen = np.where(np.isfinite(readings), times[:, None], self.seen)
        seen = np.maximum.accumulate(seen, axis=0)
        working = times[:, None] - seen <= (0 if samples.steady else _HOLD * samples.step)
        history = _fill(np.vstack([self.readings, (readings - model.centre) / model.scale]))
        clock = np.append(self.times, times)
        rows = np.arange(len(clock))
        lags = _LAGS[: samples.windows.shape[1]] * samples.step
        windows = np.interp(times[:, None] - lags, clock, rows)
        oldest = rows[-len(times) :] if samples.steady else np.zeros(len(times), int)
        features = window_means(np.nan_to_num(history), windows, oldest)
        age = _ages(times - clock[oldest], samples.step)
        recent = max(0, int(windows[-1, -1]) - 1)
        self.times, self.readings, self.seen = clock[recent:], history[recent:], seen[-1]

        given = np.tile(list(self.known.values()), (len(times), 1))
        patterns, pattern = np.unique(working, axis=0, return_inverse=True)
        guesses = np.empty((len(times), samples.targets.shape[1]), np.float32)
        unlike, queries = np.zeros(len(times), bool), {}
        for number, sensors in enumerate(patterns):
            solution = model.solution(sensors, tuple(self.known))
            mine = np.flatnonzero(pattern.ravel() == number)
            inputs = solution.describe(features[mine], age[mine], given[mine])
            guesses[mine], remote = solution.everything(inputs)
            queries.update({r: (solution, x) for r, x in zip(mine.tolist(), inputs, strict=True)})
            if remote.max() > 0.5 * solution.size:
                unlike[mine] = remote > max(0.5 * solution.size, 1.5 * solution.held_out[2])
        states, parameters = np.split(guesses, [samples.rank], axis=1)
        spread = _Neighbours(queries, parameters.astype(float), self.known)
        return Belief(states, spread, {"unlike": unlike})


def _fill(values: Array) -> Array:
    """Gaps take the reading before them; a gap at the start takes the one after."""
    present = np.isfinite(values)
    rows = np.where(present, np.arange(len(values))[:, None], present.argmax(axis=0))
    return np.take_along_axis(values, np.maximum.accumulate(rows, axis=0), axis=0)


@dataclass(frozen=True, eq=False)
class _Neighbours:
    """Each row may be as wrong as left-out frames with similar readings were."""

    queries: dict[int, tuple[_Solution, Array]]
    estimates: Array
    known: Mapping[int, float]

    def scatter(self, row: int, estimate: Array) -> Array:
        errors = self._similar(row)[0]
        return np.asarray(errors / np.float32(np.sqrt(len(errors))))

    def parameters(self) -> Array:
        rows = range(len(self.estimates))
        reach = 1.645 * np.sqrt([(self._similar(row)[1] ** 2).mean(axis=0) for row in rows])
        result = np.array([self.estimates, self.estimates - reach, self.estimates + reach])
        for column, value in self.known.items():
            result[:, :, column] = value
        return result

    def _similar(self, row: int) -> tuple[Array, Array]:
        solution, query = self.queries[row]
        inputs, errors, _ = solution.held_out
        nearest = np.argsort(distances(query[None], inputs)[0])[:_SIMILAR]
        return errors[nearest, : solution.samples.rank], errors[nearest, solution.samples.rank :]

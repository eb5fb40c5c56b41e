"""Kernel ridge regression on delayed readings, for runs that follow no common course.

The features of a frame are each sensor's means over windows that reach ever further back. The
regression is linear in them and in Gaussian bumps around a few training frames (Nystroem's
method), and is trained on readings with noise, and with histories cut short as a log's first rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Self

import numpy as np

from modescope.core.arrays import Array
from modescope.core.models.sensing.belief import Belief
from modescope.core.models.sensing.compression import Leading
from modescope.core.models.sensing.interpolation import distances
from modescope.core.models.sensing.tracks import Tracks, between
from modescope.core.models.storage import Tree

_LAGS = np.array([0.0, 1, 2, 4, 8, 16, 32])  # frames
_MAX_SAMPLES, _LANDMARKS, _MODES = 1800, 160, 48
_NEIGHBOURS = 40
_HOLD = 3.0  # frames for which a missing reading is bridged by the last one
_MAX_LINEAR = 64


@dataclass(frozen=True, eq=False)
class Samples:
    """The M training frames of a regression, whatever the sensors.

    rows: (M,) in the tracks. windows: (M, lags) fractional rows, and `oldest` (M,) the first row
    that each may see. folds: (M,). states: (M, K). parameters: (M, P). kept: the columns learnt.
    """

    rows: Array
    windows: Array
    oldest: Array
    folds: Array
    states: Array
    parameters: Array
    kept: Array
    step: float
    steady: bool

    @classmethod
    def of(cls, tracks: Tracks, columns: dict[str, slice]) -> Self:
        random, total = np.random.default_rng(0), len(tracks.times)
        # Few frames are used several times, each time with other noise.
        count = min(_MAX_SAMPLES, 4 * total)
        rows = np.sort(np.resize(random.permutation(total), count))
        owner, steady = tracks.owner[rows], total == len(tracks)
        lags = _LAGS[:2] if steady else _LAGS
        windows = np.empty((count, len(lags)))
        for track in np.unique(owner):
            times = tracks.times[rows[owner == track], None] - lags * tracks.step
            windows[owner == track] = tracks.position(track, times)
        cut = rows - (_LAGS[-1] * random.random(count) ** 2).astype(int)
        oldest = np.maximum(np.where(random.random(count) < 0.15, cut, 0), tracks.starts[owner])
        return cls(
            rows,
            windows,
            oldest,
            tracks.folds()[rows],
            tracks.states[rows],
            tracks.parameters[owner],
            Leading(columns, _MODES).index,
            tracks.step,
            steady,
        )

    @cached_property
    def targets(self) -> Array:
        """(M, kept + P): what the regression learns."""
        return np.hstack([self.states[:, self.kept], self.parameters], dtype=np.float32)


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


def _age(windows: Array, oldest: Array) -> Array:
    """(M, 1) the share of the windows that hold a real history, so that padding is no reading."""
    return np.asarray((windows[:, 1:] > oldest[:, None]).mean(axis=1, keepdims=True))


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
        self.samples, self.working, self.known = model.samples, working, known
        given = self.samples.parameters[:, known]
        self.middle, self.reach = given.mean(axis=0), given.std(axis=0) + 1e-300
        self.axes: Array | None = None
        age = _age(self.samples.windows, self.samples.oldest)
        self.inputs = self.describe(model.features, age, given)
        if self.inputs.shape[1] > _MAX_LINEAR:
            self.axes = np.linalg.eigh(self.inputs.T @ self.inputs)[1][:, -_MAX_LINEAR:]
            self.inputs = self.inputs @ self.axes
        self.landmarks = self.inputs[np.random.default_rng(0).permutation(len(age))[:_LANDMARKS]]
        self.length = model.width * float(np.sqrt(self.inputs.var(axis=0).sum())) + 1e-6
        self.basis = self.expand(self.inputs)
        self.penalty = model.penalty * len(age) * np.eye(self.basis.shape[1])
        self.penalty[-1, -1] = 1e-6
        self.offset = self.samples.targets.mean(axis=0)
        self.weights = self._solve(slice(None))

    def describe(self, features: Array, age: Array, given: Array) -> Array:
        flat = features[:, :, self.working].reshape(len(features), -1)
        # A known parameter weighs as much as all the readings together.
        scaled = (given - self.middle) / self.reach * np.sqrt(max(1, flat.shape[1]))
        inputs = np.hstack([flat, age, scaled], dtype=np.float32)
        return inputs if self.axes is None else inputs @ self.axes

    def expand(self, inputs: Array) -> Array:
        these, those = inputs / self.length, self.landmarks / self.length
        exponent = these @ those.T
        exponent -= 0.5 * np.vecdot(those, those)
        exponent -= 0.5 * np.vecdot(these, these)[:, None]
        bumps = np.exp(np.maximum(exponent, -30, out=exponent), out=exponent)
        return np.hstack([bumps, these, np.ones((len(inputs), 1), np.float32)])

    def predict(self, inputs: Array) -> Array:
        return np.asarray(self.expand(inputs) @ self.weights + self.offset)

    def _solve(self, rows: Array | slice) -> Array:
        basis, targets = self.basis[rows], self.samples.targets[rows] - self.offset
        gram = (basis.T @ basis).astype(float) + self.penalty
        return np.linalg.solve(gram, basis.T @ targets).astype(np.float32)

    @cached_property
    def held_out(self) -> tuple[Array, Array, Array, float]:
        """Inputs, state errors and parameter errors of frames whose fold was left out.

        Last comes the distance from the others that such a frame hardly ever exceeds.
        """
        samples, kept = self.samples, self.samples.kept
        states, parameters = -samples.states, -samples.parameters
        remote = np.zeros(len(states))
        for fold in np.unique(samples.folds[samples.folds >= 0]):
            out = samples.folds == fold
            others = out if out.all() else ~out
            guess = self.basis[out] @ self._solve(others) + self.offset
            states[np.ix_(out, kept)] += guess[:, : len(kept)]
            parameters[out] += guess[:, len(kept) :]
            remote[out] = distances(self.inputs[out], self.inputs[others]).min(axis=1)
        tested = samples.folds >= 0
        limit = float(np.quantile(remote[tested], 0.99))
        return self.inputs[tested], states[tested], parameters[tested], limit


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
        features, age = window_means(np.nan_to_num(history), windows, oldest), _age(windows, oldest)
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
            guesses[mine] = solution.predict(inputs)
            queries.update({r: (solution, x) for r, x in zip(mine.tolist(), inputs, strict=True)})
            for start in range(0, len(mine), 2000):
                part = slice(start, start + 2000)
                remote = distances(inputs[part], solution.inputs[::3]).min(axis=1)
                if remote.max() > 0.5 * solution.inputs.std() * np.sqrt(inputs.shape[1]):
                    usual = max(solution.held_out[3], 0.25 * solution.length / model.width)
                    unlike[mine[part]] = remote > 2 * usual
        states = np.zeros((len(times), samples.states.shape[1]), np.float32)
        states[:, samples.kept] = guesses[:, : len(samples.kept)]
        spread = _Neighbours(queries, guesses[:, len(samples.kept) :].astype(float), self.known)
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
        inputs, states, parameters, _ = solution.held_out
        nearest = np.argsort(distances(query[None], inputs)[0])[:_NEIGHBOURS]
        return states[nearest], parameters[nearest]

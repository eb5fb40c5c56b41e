"""The trajectory filter: which member of the family of runs is being watched, and since when?

Each hypothesis is a member g, an offset of the log's clock and a noise level. A reading y adds

    log p(y | g) = -(nu + 1) / 2 log(1 + (y - y_g)^2 / (nu v)) - log(v) / 2,   v = noise^2 + e_g^2

to its weight, where e_g is the interpolation error to expect in that reading. That error persists
from frame to frame, so where it outweighs the noise a reading counts for less.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from modescope.core.arrays import Array
from modescope.core.models.sensing.belief import Belief
from modescope.core.models.sensing.family import Family
from modescope.core.models.sensing.tracks import between, smooth
from modescope.core.models.storage import Tree

_DEGREES = 6.0
_PERSISTENCE = 8.0  # frames
_PARTICLES = 48
_MAX_OFFSETS = 128
# Log odds against a log that starts with the run on a clock of its own, or anywhere later.
_ODDS_REZEROED, _ODDS_MIDFLOW = 5.0, 6.0
_HOPELESS, _REVIEW_EVERY = 60.0, 4
_BLOCK_VALUES = 400_000
_MISFIT_MEMORY, _MISFIT_CAP, _MISFIT_LIMIT = 8.0, 8.0, 4.0
_SMALL_ERROR = 0.004


@dataclass(frozen=True, eq=False)
class TrajectoryFilter:
    """The family with what S sensors read in it, as (reading - `centre`) / `spans`.

    readings: (S, T, A) at the anchors. residuals: (S, T, R) their interpolation errors.
    noise: (levels, S) in the same units.
    """

    family: Family
    centre: Array
    spans: Array
    readings: Array
    residuals: Array
    noise: Array
    name = "filter"
    description = "trajectory filter"

    @classmethod
    def fit(cls, family: Family, readings: Array, spans: Array, noise: Array) -> Self:
        """From the sensors' `readings` (N, S) in the family's training frames."""
        centre = readings.mean(axis=0)
        scaled = family.interpolate(((readings - centre) / spans).astype(np.float32))
        return cls(family, centre, spans, *scaled, (noise / spans).astype(np.float32))

    @cached_property
    def expected(self) -> Array:
        """(T, S, G) each member's readings."""
        return np.asarray(self.readings.transpose(1, 0, 2) @ self.family.mixing.T)

    @cached_property
    def variance(self) -> Array:
        """(T, S, G) the squared interpolation errors to expect in `expected`."""
        squares = smooth(self.residuals.transpose(1, 0, 2) ** 2, 3)
        variance: Array = squares @ self.family.doubt.T
        # A member stands for all runs up to half-way to its neighbours.
        for neighbour in self.family.neighbours.T:
            variance += 0.3 * (self.expected[..., neighbour] - self.expected) ** 2
        return variance

    @cached_property
    def timing_variance(self) -> Array:
        """(T, S, G) the same where the time is known only to the nearest offset tried."""
        spacing = max(1.0, len(self.family.clock) / _MAX_OFFSETS)
        return np.asarray(self.variance + np.gradient(self.expected, axis=0) ** 2 * spacing**2 / 12)

    def follow(self, known: Mapping[int, float], on_clock: bool) -> "_Follower":
        return _Follower(self, known, on_clock)

    def to_tree(self) -> Tree:
        names = ("centre", "spans", "readings", "residuals", "noise")
        return {"family": self.family.to_tree(), **{name: getattr(self, name) for name in names}}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(**{**tree, "family": Family(**tree["family"])})


def log_likelihood(misses: Array, variance: Array, noise: Array) -> Array:
    """The evidence of readings that miss by `misses`, but for a constant."""
    total = variance + noise**2
    evidence = misses * misses
    evidence /= total
    evidence += _DEGREES
    np.log(evidence, out=evidence)
    evidence *= -(_DEGREES + 1) / 2
    evidence -= 0.5 * np.log(total, out=total)
    return np.asarray(evidence)


def novelty(variance: Array, noise: Array, rate: Array | float = 1) -> Array:
    """How much a reading counts, from 0 to 1, when they come `rate` to a frame.

    It is one factor for all members (the last axis), or it would favour some.
    """
    typical = variance.mean(axis=-1)
    repeats = np.maximum(_PERSISTENCE * rate - 1, 0) * typical / (typical + noise**2)
    return np.asarray(1 / (1 + repeats), np.float32)


class _Follower:
    """Holds the log weights (offsets, levels, G) of the hypotheses."""

    def __init__(self, model: TrajectoryFilter, known: Mapping[int, float], on_clock: bool) -> None:
        self.model, self.family, self.on_clock = model, model.family, on_clock
        self.prior = self.family.log_prior.copy()
        self.outside = False
        for column, value in known.items():
            values = self.family.parameters[:, column]
            trained = values[~self.family.beyond]
            self.outside |= not trained.min() - 1e-9 <= value <= trained.max() + 1e-9
            away = np.abs(values - np.clip(value, values.min(), values.max()))
            # As narrow as the spacing of the members allows.
            neighbours = 2 if np.all(np.diff(values) >= 0) else 16
            width = np.sort(away)[neighbours - 1] / 1.5
            self.prior -= 0.5 * np.minimum(away / (width or 1), 1e3) ** 2
        self.known = known
        self.rows, self.last_time = 0, -np.inf
        self.misfit = np.zeros(len(model.spans))

    def feed(self, times: Array, readings: Array) -> Belief:
        if not self.rows:
            self._begin(float(times[0]))
        scaled = ((readings - self.model.centre) / self.model.spans).astype(np.float32)
        parts, done = [], 0
        while done < len(times):
            count = max(1, _BLOCK_VALUES // (self.weights.size * scaled.shape[1]))
            if len(self.offsets) > 1:
                count = min(count, _REVIEW_EVERY - self.rows % _REVIEW_EVERY)
            parts.append(self._block(times[done : done + count], scaled[done : done + count]))
            done += count
        states, members, positions, clock, misfit, beyond, late = map(
            np.concatenate, zip(*parts, strict=True)
        )
        family = self.family
        doubts = {
            "unlike": misfit > _MISFIT_LIMIT,
            "beyond": (beyond > 0.9) | self.outside,
            "late": late > 0.9,
        }
        spread = _Posterior(family, members, positions, self._outside(clock), self.known)
        return Belief(states, spread, doubts, clock)

    def _outside(self, clock: Array) -> Array:
        """Frames past the end of the training runs, or if negative, before their start."""
        family = self.family
        return np.asarray((clock - clock.clip(family.clock[0], family.clock[-1])) / family.step)

    def _begin(self, first: float) -> None:
        clock, step = self.family.clock, self.family.step
        given = clock[0] if self.family.elapsed else first
        self.offsets, odds = np.array([given - first]), np.zeros(1)
        self.trusted = self.on_clock or clock[0] - 2 * step <= given <= clock[-1]
        if not self.on_clock:
            picks = np.linspace(0, len(clock) - 1, min(len(clock), _MAX_OFFSETS)).round()
            starts = clock[picks.astype(int)]
            odds = np.full(len(starts), _ODDS_MIDFLOW + np.log(len(starts)))
            odds[0] = _ODDS_REZEROED
            if self.trusted:
                other = np.abs(starts - given) > 0.25 * step
                starts, odds = np.append(given, starts[other]), np.append(0, odds[other])
            self.offsets = starts - first
        levels = np.zeros((len(self.model.noise), 1))
        self.weights = self.prior + levels - odds[:, None, None]

    def _block(self, times: Array, scaled: Array) -> tuple[Array, ...]:
        model, family = self.model, self.family
        clock = times[:, None] + self.offsets
        position = np.interp(clock, family.clock, np.arange(len(family.clock))).round(3)
        misses = between(model.expected, position)
        misses -= np.nan_to_num(scaled)[:, None, :, None]
        frames = position.round().astype(int)
        variance = np.empty_like(misses)
        given = int(self.trusted)
        variance[:, :given] = model.variance[frames[:, :given]]
        if given < len(self.offsets):
            variance[:, given:] = model.timing_variance[frames[:, given:]]
        # Past the end of the runs, the last frame is an ever poorer guide.
        outside = self._outside(clock)
        overdue = np.maximum(outside, 0)
        if overdue.any():
            drift = model.timing_variance[-1] - model.variance[-1] + 1e-7
            variance += (12 * np.minimum(overdue, 20) ** 2)[..., None, None] * drift
        steps = np.diff(times, prepend=self.last_time) / family.step
        rate = np.where(np.isfinite(steps), 1 / steps, 1)[:, None]
        present = np.isfinite(scaled)
        counts = present * novelty(variance[:, 0], model.noise[len(model.noise) // 2], rate)
        levels = [log_likelihood(misses, variance, noise[:, None]) for noise in model.noise]
        evidence = np.concatenate([counts[:, None, None] @ level for level in levels], axis=2)
        history = self.weights + np.cumsum(evidence, axis=0, dtype=float)
        history -= history.max(axis=(1, 2, 3), keepdims=True)
        posterior = np.exp(np.maximum(history, -60).astype(np.float32)).sum(axis=2)
        posterior /= posterior.sum(axis=(1, 2), keepdims=True)

        rows = np.arange(len(times))
        offset, member = np.divmod(posterior.reshape(len(rows), -1).argmax(1), posterior.shape[2])
        tolerated = variance[rows, offset, :, member] + model.noise[-1] ** 2 + _SMALL_ERROR**2
        surprise = np.abs(misses[rows, offset, :, member]) / np.sqrt(tolerated)
        misfit = self._remember(surprise.clip(0, _MISFIT_CAP) * present, steps)
        drawn_offsets, members = np.divmod(_draw(posterior), posterior.shape[2])
        likeliest = posterior.sum(axis=2).argmax(axis=1)

        self.weights, self.last_time = history[-1], float(times[-1])
        self.rows += len(times)
        if self.rows % _REVIEW_EVERY == 0:
            alive = self.weights.max(axis=(1, 2)) > -_HOPELESS
            alive[:given] = True
            self.offsets, self.weights = self.offsets[alive], self.weights[alive]
        return (
            self._mean(posterior, position, frames),
            members,
            position[rows[:, None], drawn_offsets],
            clock[rows, likeliest],
            misfit,
            (posterior @ family.beyond.astype(np.float32)).sum(axis=1),
            np.vecdot(posterior.sum(axis=2), abs(outside) > 1.01),
        )

    def _remember(self, surprise: Array, steps: Array) -> Array:
        """(n, S) a fading mean of `surprise`, over a few frames and never less than three rows."""
        gains = np.minimum(steps / _MISFIT_MEMORY, 0.3)
        misfit = np.empty(surprise.shape)
        for row, gain in enumerate(gains.tolist()):
            misfit[row] = self.misfit = self.misfit + gain * (surprise[row] - self.misfit)
        return misfit

    def _mean(self, posterior: Array, position: Array, frames: Array) -> Array:
        """(n, K) posterior means. Weak members count for more: errors are judged relatively."""
        shares = posterior.sum(axis=2)
        rows, offsets = np.nonzero(shares >= 1e-3 * shares.max(axis=1, keepdims=True))
        first = np.searchsorted(rows, np.arange(len(posterior)))
        means = []
        for name, sizes in zip(self.family.anchors, self.family.sizes, strict=True):
            weights = posterior[rows, offsets] / sizes[frames[rows, offsets]]
            weights /= np.add.reduceat(weights.sum(axis=1), first)[rows, None]
            parts = self.family.mix(name, weights, position[rows, offsets])
            means.append(np.add.reduceat(parts, first) if len(rows) > len(first) else parts)
        return np.hstack(means)


def _draw(posterior: Array) -> Array:
    """(n, particles) flat indices at even quantiles of each row's posterior."""
    rows = np.arange(len(posterior))[:, None]
    totals = np.cumsum(posterior.reshape(len(rows), -1), axis=1, dtype=float)
    stacked = totals / totals[:, -1:] + rows
    found = np.searchsorted(stacked.ravel(), rows + (np.arange(_PARTICLES) + 0.5) / _PARTICLES)
    return np.asarray(found % totals.shape[1])


@dataclass(frozen=True, eq=False)
class _Posterior:
    """Equally likely `members` (n, particles) at fractional frames; `outside` (n,) in frames."""

    family: Family
    members: Array
    positions: Array
    outside: Array
    known: Mapping[int, float]

    def scatter(self, row: int, estimate: Array) -> Array:
        family, last = self.family, len(self.family.clock) - 1
        drawn = self.members[row] + 1j * self.positions[row]
        distinct, counts = np.unique(drawn, return_counts=True)
        members, positions = distinct.real.astype(int), distinct.imag
        states = family.states(members, positions)
        parts = [(states - estimate) * np.sqrt(counts / _PARTICLES)[:, None]]

        doubt = family.doubt[self.members[row]].mean(axis=0)
        runs = np.argsort(-doubt)[:6]
        runs = runs[doubt[runs] > 0.02 * doubt.max()]
        frame = np.median(self.positions[row])
        reach = min(8.0, frame / 4)
        frames = (frame + reach * np.linspace(-1, 1, 7)).round().astype(int).clip(0, last)
        shares = doubt[runs] * doubt.sum() / doubt[runs].sum() / len(frames)
        parts += list(family.residuals[frames[:, None], runs] * np.sqrt(shares)[:, None])
        if outside := self.outside[row]:
            # The flow may change as much beyond either end as it does within it.
            inwards = min(abs(outside), last) * np.linspace(0.5, 1, 8)
            within = last - inwards if outside > 0 else inwards
            member = members[counts.argmax()]
            past = family.states(np.full(len(within), member), within)
            parts.append((past - states[counts.argmax()]) / np.sqrt(len(within)))
        return np.vstack(parts, dtype=np.float32)

    def parameters(self) -> Array:
        values = self.family.parameters
        # Members are points on a grid: each stands for the values half-way to the next.
        ordered = np.all(np.diff(values, axis=0) >= 0)
        cell = np.gradient(values, axis=0) if ordered else np.ptp(values, axis=0) / 25 + 0 * values
        drawn, half = values[self.members], cell[self.members].mean(axis=1) / 2
        low, high = np.quantile(drawn, [0.05, 0.95], axis=1)
        result = np.array([np.median(drawn, axis=1), low - half, high + half])
        for column, value in self.known.items():
            result[:, :, column] = value
        return result

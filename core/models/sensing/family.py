"""The training runs, interpolated into a dense family of possible runs."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from modescope.core.arrays import Array
from modescope.core.models.sensing.plans import Plan, along_a_line, in_a_box
from modescope.core.models.sensing.tracks import (
    Tracks,
    between,
    field_sums,
    smooth,
    sparse,
)
from modescope.core.models.storage import Tree

_MAX_FRAMES, _MAX_RUNS = 2000, 400
_ANCHOR_BYTES, _MAX_BYTES = 40_000_000, 150_000_000


@dataclass(frozen=True, eq=False)
class Family:
    """G members on one `clock` (T,), each a mix (`mixing`, (G, A)) of A anchor runs.

    anchors: per field (T x A, rank), time slowest. sizes: (fields, T, G) reference norms.
    parameters: (G, P). log_prior: (G,). beyond: (G,) members outside the range of the runs.
    residuals: (T, R, K) what interpolation gets wrong at R runs that are left out in turn.
    doubt: (G, R) how much of each squared residual to expect in each member.
    neighbours: (G, 2) the nearest members where they fill a box coarsely; on a line, (G, 0).
    elapsed: the clock counts from each run's first frame, not from a time that they share.
    to_anchors, to_residuals: sparse operators that make the same from any quantity known in the
    training frames. They are not saved.
    """

    clock: Array
    anchors: dict[str, Array]
    mixing: Array
    sizes: Array
    parameters: Array
    log_prior: Array
    beyond: Array
    residuals: Array
    doubt: Array
    neighbours: Array
    elapsed: bool = False
    to_anchors: Any = field(default=None, repr=False)
    to_residuals: Any = field(default=None, repr=False)

    def interpolate(self, values: Array) -> tuple[Array, Array]:
        """Training `values` (N, S) at the anchors (S, T, A), and their residuals (S, T, R)."""
        at_anchors, residuals = (
            (operator @ values).T.reshape(values.shape[1], len(self.clock), -1)
            for operator in (self.to_anchors, self.to_residuals)
        )
        return np.ascontiguousarray(at_anchors), np.ascontiguousarray(residuals)

    def mix(self, name: str, weights: Array, position: Array) -> Array:
        """(M, rank) coefficients of members mixed by `weights` (M, G) at fractional frames (M,)."""
        shares = weights @ self.mixing
        shares[np.abs(shares) < 1e-5 * weights.sum(axis=1, keepdims=True)] = 0
        count = shares.shape[1]
        before = position.astype(int)
        later = (position - before).astype(np.float32)[:, None]
        both = np.hstack([shares * (1 - later), shares * later])
        rows, columns = np.nonzero(both)
        starts = np.searchsorted(rows, np.arange(len(both) + 1))
        anchors = self.anchors[name]
        picker = sparse(both[rows, columns], before[rows] * count + columns, starts, len(anchors))
        return np.asarray(picker @ anchors)

    def states(self, members: Array, position: Array) -> Array:
        """(M, K) states of single `members` (M,) at fractional frames (M,)."""
        weights = np.zeros((len(members), len(self.mixing)), np.float32)
        weights[np.arange(len(members)), members] = 1
        return np.hstack([self.mix(name, weights, position) for name in self.anchors])

    @property
    def coarse(self) -> bool:
        """Whether the members are too far apart to stand for the runs between them."""
        return bool(self.neighbours.size)

    @cached_property
    def step(self) -> float:
        return float(np.median(np.diff(self.clock)))

    def to_tree(self) -> Tree:
        return {item.name: getattr(self, item.name) for item in fields(self) if item.repr}

    @classmethod
    def fit(cls, tracks: Tracks, columns: dict[str, slice], elapsed: bool) -> Self | None:
        """The family of `tracks`; None if they share no stretch of time, or are too large."""
        clock = _common_clock(tracks)
        if clock is None or len(clock) * len(tracks) * tracks.states[0].nbytes > _MAX_BYTES:
            return None
        positions = np.column_stack([tracks.position(r, clock) for r in range(len(tracks))])
        # In units of each field's usual size, so that all fields have a say.
        scaled = tracks.states / np.repeat(tracks.sizes.mean(axis=0), _ranks(columns))
        runs = between(scaled.astype(np.float32), positions)
        varying = tracks.parameters[:, np.ptp(tracks.parameters, axis=0) > 0]
        fineness = min(4, 1 + 100 // len(tracks), _ANCHOR_BYTES // runs.nbytes)
        if varying.shape[1] == 1 and (np.diff(varying[:, 0]) > 0).all() and fineness > 0:
            plan = along_a_line(tracks, varying[:, 0], positions, runs, fineness)
        else:
            plan = in_a_box(tracks, varying, positions, runs)
        states, residuals = _blend(plan, tracks, columns, len(clock))
        sizes = (plan.to_anchors[0] @ np.log(tracks.sizes)).T.reshape(len(columns), len(clock), -1)
        return cls(
            clock,
            {name: np.ascontiguousarray(states[:, part]) for name, part in columns.items()},
            plan.mixing.astype(np.float32),
            np.exp(sizes @ plan.mixing.T).astype(np.float32),
            plan.parameters,
            np.log(plan.prior / plan.prior.sum()).astype(np.float32),
            plan.beyond,
            residuals,
            plan.doubt.astype(np.float32),
            plan.neighbours,
            elapsed,
            # Readings take the cubic on the even axis, where there is a choice.
            *(operators[:2][-1] for operators in (plan.to_anchors, plan.to_residuals)),
        )

    def skill(self, tracks: Tracks, columns: dict[str, slice]) -> float:
        """Interpolation error over the runs' own variation in time. Near 1, it tells nothing."""
        means = np.add.reduceat(tracks.states, tracks.starts[:-1]) / np.diff(tracks.starts)[:, None]
        departures = np.square(tracks.states - means[tracks.owner], dtype=float)
        moving = field_sums(departures.mean(axis=0), columns)
        by_run = field_sums((self.residuals.astype(float) ** 2).mean(axis=0), columns)
        alive = moving > 1e-10 * tracks.sizes.mean(axis=0) ** 2
        ratios = np.median(by_run, axis=0)[alive] / moving[alive]
        return float(np.sqrt(np.median(ratios))) if alive.any() else 0.0


def _common_clock(tracks: Tracks) -> Array | None:
    first, last = tracks.times[tracks.starts[:-1]], tracks.times[tracks.starts[1:] - 1]
    if not 2 <= len(tracks) <= _MAX_RUNS or last.min() <= first.max():
        return None
    # The best-sampled run lends its times, so that runs on one clock are not resampled.
    inside = (tracks.times >= first.max()) & (tracks.times <= last.min())
    clock = tracks.times[inside & (tracks.owner == np.bincount(tracks.owner[inside]).argmax())]
    return clock if 4 <= len(clock) <= _MAX_FRAMES else None


def _blend(
    plan: Plan, tracks: Tracks, columns: dict[str, slice], frames: int
) -> tuple[Array, Array]:
    """Anchor states and residuals. Each mode, at each time, favours the way that suits it."""
    width = tracks.states.shape[1]
    residuals = [(way @ tracks.states).reshape(frames, -1, width) for way in plan.to_residuals]
    sizes = np.repeat(between(tracks.sizes, plan.tested).astype(np.float32), _ranks(columns), -1)
    errors = np.array([smooth((abs(part) / sizes).mean(axis=1), frames // 9) for part in residuals])
    shares = ((errors.min(axis=0) + 1e-30) / (errors + 1e-30))[:, :, None] ** 4
    shares /= shares.sum(axis=0)
    anchors = [(way @ tracks.states).reshape(frames, -1, width) for way in plan.to_anchors]
    for parts in (anchors, residuals):
        parts[0] *= shares[0]
        for part, share in zip(parts[1:], shares[1:], strict=True):
            part *= share
            parts[0] += part
    return anchors[0].reshape(-1, width), residuals[0]


def _ranks(columns: dict[str, slice]) -> list[int]:
    return [part.stop - part.start for part in columns.values()]

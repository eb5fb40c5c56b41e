"""The training runs, interpolated into a dense family of possible runs."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from modescope.core.arrays import Array
from modescope.core.models.sensing.interpolation import (
    Axis,
    Spline,
    distances,
    stencils,
    time_shift,
)
from modescope.core.models.sensing.tracks import (
    Tracks,
    between,
    field_sums,
    smooth,
    sparse,
    sparse_rows,
)
from modescope.core.models.storage import Tree

_MEMBERS_ON_A_LINE, _MEMBERS_IN_A_BOX = 224, 768
_MAX_FRAMES, _MAX_RUNS, _ANCHOR_BYTES = 2000, 400, 40_000_000
_MAX_BYTES, _MAX_COORDINATES = 150_000_000, 3
_PRIOR_BEYOND = 0.05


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
            plan = _along_a_line(tracks, varying[:, 0], positions, runs, fineness)
        else:
            plan = _in_a_box(tracks, varying, positions, runs)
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


@dataclass(frozen=True)
class _Plan:
    """As in `Family`, with one operator for each way to interpolate; `tested` (T, R) rows."""

    to_anchors: list[Any]
    to_residuals: list[Any]
    tested: Array
    mixing: Array
    parameters: Array
    prior: Array
    beyond: Array
    doubt: Array
    neighbours: Array


@dataclass(frozen=True)
class _AcrossRuns:
    """An operator: resample the R runs onto the clock, then mix them by `mixes` (R, R)."""

    resample: Any
    mixes: Array

    def __matmul__(self, values: Array) -> Array:
        runs = (self.resample @ values).reshape(-1, len(self.mixes), values.shape[1])
        return np.asarray(self.mixes @ runs).reshape(-1, values.shape[1])


def _common_clock(tracks: Tracks) -> Array | None:
    first, last = tracks.times[tracks.starts[:-1]], tracks.times[tracks.starts[1:] - 1]
    if not 2 <= len(tracks) <= _MAX_RUNS or last.min() <= first.max():
        return None
    # The best-sampled run lends its times, so that runs on one clock are not resampled.
    inside = (tracks.times >= first.max()) & (tracks.times <= last.min())
    clock = tracks.times[inside & (tracks.owner == np.bincount(tracks.owner[inside]).argmax())]
    return clock if 4 <= len(clock) <= _MAX_FRAMES else None


def _along_a_line(
    tracks: Tracks, values: Array, positions: Array, runs: Array, fineness: int
) -> _Plan:
    """One parameter: local interpolation between runs that are first brought into step."""
    count, axis, frames = len(values), Axis.even(values), np.arange(len(runs))
    shifts = [time_shift(runs[:, one], runs[:, other]) for one, other in pairwise(range(count))]
    delays = np.cumsum([np.zeros(len(runs)), *shifts], axis=0).T

    def operators(used: Array, weights: Array) -> list[Any]:
        own = (delays[:, used] * weights[0].clip(0, 1)).sum(axis=2, keepdims=True)
        own /= weights[0].clip(0, 1).sum(axis=1, keepdims=True)
        at = frames[:, None, None] + delays[:, used] - own
        # A run that ends before it reaches this phase goes on as the neighbour ahead of it did.
        excess = np.maximum(at - frames[-1], 0)
        ahead = np.where(weights[0] != 0, at, np.inf).argmin(axis=2, keepdims=True)
        sources = np.broadcast_to(used, at.shape)
        guide, then = (
            np.take_along_axis(a, ahead, 2).repeat(at.shape[2], 2) for a in (sources, at)
        )
        sources = np.concatenate([sources, guide, guide], axis=2)
        at = np.concatenate([at, then, then - excess], axis=2).clip(0, frames[-1])
        rows = np.empty(at.shape)
        for run in range(count):
            rows[sources == run] = np.interp(at[sources == run], frames, positions[:, run])
        signs = np.concatenate([np.ones(excess.shape), excess > 0, -1.0 * (excess > 0)], axis=2)
        return [_operator(rows, signs * np.tile(way, 3), len(tracks.times)) for way in weights]

    nodes = axis(values)
    margin = min(0.15, float(np.median(np.diff(nodes))))
    ranks = np.concatenate([[-1], np.linspace(0, count - 1, fineness * (count - 1) + 1), [count]])
    edges = np.concatenate([[-margin], nodes, [1 + margin]])
    anchors = np.interp(ranks, np.arange(-1, count + 1), edges)
    targets = axis.value(anchors)
    targets[1:-1:fineness] = values

    tested = np.arange(count)[1:-1] if count > 2 else np.arange(count)
    left_out = [stencils(np.delete(values, run), values[[run]], axis) for run in tested]
    used = np.vstack([u + (u >= run) for (u, _), run in zip(left_out, tested, strict=True)])
    themselves = _operator(positions[:, tested, None], np.ones((1, 1)), len(tracks.times))
    guesses = operators(used, np.concatenate([weights for _, weights in left_out], axis=1))

    members = np.linspace(-margin, 1 + margin, _MEMBERS_ON_A_LINE)
    mixing = np.column_stack([np.interp(members, anchors, one) for one in np.eye(len(anchors))])
    near = np.column_stack([np.interp(members, nodes[tested], one) for one in np.eye(len(tested))])
    beyond = np.abs(members - 0.5) > 0.5 + 0.3 * margin
    parameters = np.repeat(tracks.parameters[:1], len(members), axis=0)
    parameters[:, np.ptp(tracks.parameters, axis=0) > 0] = axis.value(members)[:, None]
    # Half even on the axis, half as dense as the scan.
    density = np.gradient(np.interp(members, edges, np.arange(count + 2)))
    return _Plan(
        operators(*stencils(values, targets, axis)),
        [themselves - guess for guess in guesses],
        positions[:, tested],
        mixing,
        parameters,
        (density + density.mean()) * np.where(beyond, _PRIOR_BEYOND, 1),
        beyond,
        near * _remoteness(members[:, None], nodes[:, None])[:, tested],
        np.zeros((len(members), 0), int),
    )


def _in_a_box(tracks: Tracks, varying: Array, positions: Array, runs: Array) -> _Plan:
    """Several parameters or none: the spline that predicts left-out runs best."""
    flat = runs.transpose(1, 0, 2).reshape(len(tracks), -1)
    flat = flat - flat.mean(axis=0)
    gram = (flat @ flat.T).astype(float)
    charts = []
    if 0 < varying.shape[1] <= min(_MAX_COORDINATES, len(tracks) - 2):
        charts.append([Axis.even(values) for values in varying.T])
        charts.append([Axis(1.0, axis.low, axis.high) for axis in charts[0]])
    places = [
        np.column_stack([axis(values) for axis, values in zip(chart, varying.T, strict=True)])
        for chart in charts
    ] or [_principal_coordinates(gram)]
    ways = [(1, 0), (1, 1), (3, 1), (3, 2), (5, 2)]
    splines = [
        (Spline(nodes, power, degree), chart)
        for nodes, chart in zip(places, charts or [[]], strict=True)
        for power, degree in ways
    ]

    def error(option: tuple[Spline, list[Axis]]) -> float:
        mixes = option[0].leave_one_out()
        return float(np.sqrt(np.abs(np.vecdot(mixes @ gram, mixes))).mean())

    spline, chart = min((option for option in splines if option[0].determined), key=error)
    members = _even_points(spline.nodes.shape[1]) * 1.16 - 0.08
    apart = distances(members, spline.nodes)
    spacing = np.sort(distances(spline.nodes, spline.nodes), axis=1)[:, 1]
    # A scan need not fill its box: keep to where there are runs.
    close = apart.min(axis=1) <= max(1.5 * spacing.max(), np.quantile(apart.min(axis=1), 0.2))
    members, apart = members[close], apart[close]
    mixing, near = spline.weights(members), 1 / (apart + 0.25 * spacing.mean() + 1e-9) ** 4
    parameters = mixing @ tracks.parameters
    for column, axis, values in zip(
        np.flatnonzero(np.ptp(tracks.parameters, axis=0)), chart, members.T, strict=False
    ):
        parameters[:, column] = axis.value(values)
    beyond = (np.abs(members - 0.5) > 0.54).any(axis=1)
    themselves = _operator(positions[:, :, None], np.ones((1, 1)), len(tracks.times))
    return _Plan(
        [themselves],
        [_AcrossRuns(themselves, spline.leave_one_out().astype(np.float32))],
        positions,
        mixing,
        parameters,
        np.where(beyond, _PRIOR_BEYOND, 1),
        beyond,
        near / near.sum(axis=1, keepdims=True) * _remoteness(members, spline.nodes),
        np.argsort(distances(members, members), axis=1)[:, 1 : 3 if members.shape[1] > 1 else 1],
    )


def _principal_coordinates(gram: Array) -> Array:
    """(R, D) coordinates from 0 to 1 for runs that no parameter tells apart."""
    energies, vectors = (part[..., ::-1] for part in np.linalg.eigh(gram))
    needed = int(np.searchsorted(np.cumsum(energies), 0.9 * energies.sum())) + 1
    chosen = vectors[:, : max(1, min(needed, _MAX_COORDINATES, len(gram) // 4))]
    return np.asarray((chosen - chosen.min(axis=0)) / np.maximum(np.ptp(chosen, axis=0), 1e-12))


def _even_points(dimension: int) -> Array:
    """Points that fill the unit cube evenly, by an additive recurrence of irrational steps."""
    if dimension == 1:
        return np.linspace(0, 1, _MEMBERS_ON_A_LINE)[:, None]
    root = np.roots([1, *[0] * (dimension - 1), -1, -1]).real.max()
    points = np.arange(_MEMBERS_IN_A_BOX)[:, None] * root ** -np.arange(1.0, dimension + 1) % 1
    return np.asarray(points[np.argsort(points[:, 0])])


def _remoteness(members: Array, nodes: Array) -> Array:
    """(G, R) a member's squared distance from the runs, over that of each run from the others."""
    spacing = np.sort(distances(nodes, nodes), axis=1)[:, 1]
    nearest = distances(members, nodes).min(axis=1, keepdims=True)
    return np.asarray(0.8 * ((nearest / np.maximum(spacing, 1e-6)) ** 2).clip(0.05, 2))


def _blend(
    plan: _Plan, tracks: Tracks, columns: dict[str, slice], frames: int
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


def _operator(rows: Array, weights: Array, width: int) -> Any:
    """The sparse sum of `weights` (..., A, n) times the values at fractional `rows` (T, A, n)."""
    before = rows.astype(int)
    later = rows - before
    values = np.stack([weights * (1 - later), weights * later], axis=-1).astype(np.float32)
    columns = np.stack([before, np.minimum(before + 1, width - 1)], axis=-1)
    flat = -1, 2 * rows.shape[2]
    operator = sparse_rows(values.reshape(flat), columns.reshape(flat), width)
    operator.eliminate_zeros()
    return operator


def _ranks(columns: dict[str, slice]) -> list[int]:
    return [part.stop - part.start for part in columns.values()]

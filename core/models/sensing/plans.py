"""Where the members of a family of runs lie, and the operators that make them from the runs."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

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
    sparse_rows,
)

_MEMBERS_ON_A_LINE, _MEMBERS_IN_A_BOX = 224, 768
_MAX_COORDINATES = 3
_PRIOR_BEYOND = 0.05


@dataclass(frozen=True)
class Plan:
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


def along_a_line(
    tracks: Tracks, values: Array, positions: Array, runs: Array, fineness: int
) -> Plan:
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
    return Plan(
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


def in_a_box(tracks: Tracks, varying: Array, positions: Array, runs: Array) -> Plan:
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
    return Plan(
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

"""Weights that carry runs to the parameter values between them."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from modescope.core.arrays import Array
from modescope.core.models.sensing.tracks import smooth

STENCIL = 4


@dataclass(frozen=True)
class Axis:
    """A parameter's coordinate: 0 to 1 over the runs, after raising to `power` (0: logarithm)."""

    power: float
    low: float
    high: float

    @classmethod
    def even(cls, values: Array) -> "Axis":
        """The axis on which the runs are spaced most evenly: scans are dense where it matters."""
        distinct = np.unique(values)
        powers = [1.0, 0.5, 0.0] if distinct[0] > 0 else [1.0]
        axes = [cls(power, float(distinct[0]), float(distinct[-1])) for power in powers]
        ideal = np.linspace(0, 1, len(distinct))
        return min(axes, key=lambda axis: float(np.abs(axis(distinct) - ideal).mean().round(2)))

    def __call__(self, values: Array) -> Array:
        low, high = self._warp(np.array([self.low, self.high]))
        return np.asarray((self._warp(values) - low) / (high - low))

    def value(self, coordinates: Array) -> Array:
        low, high = self._warp(np.array([self.low, self.high]))
        warped = low + coordinates * (high - low)
        if self.power == 0.5:
            return np.asarray(np.maximum(warped, 0) ** 2)
        return np.asarray(warped if self.power else np.exp(warped))

    def _warp(self, values: Array) -> Array:
        return np.asarray(values**self.power if self.power else np.log(values))


def stencils(nodes: Array, targets: Array, axis: Axis) -> tuple[Array, Array]:
    """Local interpolation along one parameter, from sorted `nodes` (R,) to `targets` (A,).

    Returns the nodes used (A, n) and three sets of weights (3, A, n): linear, cubic on `axis`,
    and cubic in the parameter itself. Beyond the ends the cubics drop to linear and quadratic.
    """
    count = min(STENCIL, len(nodes))
    after = np.searchsorted(nodes, targets).clip(1, max(1, len(nodes) - 1))
    used = (after - count // 2).clip(0, len(nodes) - count)[:, None] + np.arange(count)
    away = np.abs(used - after[:, None] + 0.5)
    outside = ((targets < nodes[0]) | (targets > nodes[-1]))[:, None]
    warped = axis(nodes)[used], axis(targets)
    weights = [
        _lagrange(*warped, away < 1),
        _lagrange(*warped, ~outside | (away < 1)),
        _lagrange(nodes[used], targets, ~outside | (away < 2)),
    ]
    return used, np.array(weights)


def _lagrange(nodes: Array, targets: Array, active: Array) -> Array:
    others = active[:, None, :] & ~np.eye(nodes.shape[1], dtype=bool)
    gaps = np.where(others, nodes[:, :, None] - nodes[:, None, :], 1)
    ratios = np.where(others, (targets[:, None] - nodes)[:, None, :] / gaps, 1)
    return np.asarray(ratios.prod(axis=2) * active)


def time_shift(first: Array, second: Array) -> Array:
    """(T,) how many frames later `second` (T, K) does what `first` does.

    Neighbouring runs shed the same vortices a little out of step. Averaging them as they are
    would cancel the vortices; averaging them in step moves them.
    """
    count = len(first)
    reach = min(count // 4, 24)
    shifts = np.arange(-reach, reach + 1)
    frames = np.arange(count)[:, None]
    # At the ends a pair of frames moves inwards together, and keeps its distance.
    mine = (frames - shifts // 2).clip(np.maximum(-shifts, 0), count - 1 - np.maximum(shifts, 0))
    theirs = mine + shifts
    first, second = first.astype(float), second.astype(float)
    distance = np.vecdot(first, first)[mine] + np.vecdot(second, second)[theirs]
    distance -= 2 * (first @ second.T)[mine, theirs]
    window = max(1, min(count // 16, 12))
    cost = smooth(smooth(distance, window), window) * (1 + 0.025 * np.abs(shifts))
    # Runs that start together need time to drift apart.
    cost[np.abs(shifts) > frames / 4] = np.inf
    order = np.argsort(np.abs(shifts), kind="stable")
    return smooth(shifts[order][cost[:, order].argmin(axis=1)].astype(float), window)


@dataclass(frozen=True, eq=False)
class Spline:
    """A polyharmonic spline, kernel r^`power` plus a polynomial of `degree`, on `nodes` (R, D)."""

    nodes: Array
    power: int
    degree: int

    def weights(self, targets: Array) -> Array:
        """(G, R): the value at each target as a mix of the values at the nodes."""
        return np.asarray(self._basis(targets) @ self._inverse()[:, : len(self.nodes)])

    def leave_one_out(self) -> Array:
        """(R, R): the mix that gives each node's value minus its prediction from the others."""
        inverse = self._inverse()[: len(self.nodes), : len(self.nodes)]
        return np.asarray(inverse / np.maximum(np.diag(inverse), 1e-9)[:, None])

    @property
    def determined(self) -> bool:
        """Whether the polynomial is still fixed when any one node is left out."""
        terms = self._basis(self.nodes)[:, len(self.nodes) :]
        if np.linalg.matrix_rank(terms) < terms.shape[1]:
            return False
        return bool(np.vecdot(terms, np.linalg.pinv(terms).T).max() < 0.999)

    def _basis(self, targets: Array) -> Array:
        kernel = distances(targets, self.nodes) ** self.power * (-1 if self.power == 1 else 1)
        terms = [
            targets[:, list(factors)].prod(axis=1)
            for degree in range(self.degree + 1)
            for factors in combinations_with_replacement(range(targets.shape[1]), degree)
        ]
        return np.column_stack([kernel, *terms])

    def _inverse(self) -> Array:
        top, count = self._basis(self.nodes), len(self.nodes)
        system = np.zeros((top.shape[1],) * 2)
        system[:count], system[count:, :count] = top, top[:, count:].T
        # The small diagonal averages repeats of one parameter set.
        system[:count, :count] += 1e-7 * np.eye(count)
        return np.linalg.pinv(system, hermitian=True)


def distances(these: Array, those: Array) -> Array:
    """(n, m) Euclidean distances between rows (n, D) and (m, D)."""
    squares = np.vecdot(these, these)[:, None] + np.vecdot(those, those) - 2 * these @ those.T
    return np.asarray(np.sqrt(np.maximum(squares, 0)))

"""The kernels that predict a left-out run best.

Each smoothness gets its own search over lengths, warps, direction, trend and noise, by the
cross-entropy method. A broad prior decides where the runs cannot, and the best kernels are mixed
rather than one picked, since a few dozen runs cannot rank them reliably.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from modescope.core.arrays import Array
from modescope.core.models.parametric.kriging import SMOOTHNESS, Kernels, Kriging, merge_repeats
from modescope.core.models.parametric.space import spread_out, warp

_MAX_SITES = 80
_POPULATION, _ELITE, _MOST_GENERATIONS = 32, 6, 30
_DIRECTION_WIDTH = 1.5
_KEPT_PER_FAMILY = 3
_MEMBER_BYTES = 100_000_000
_FEWEST_SITES, _SAFE_SITES_PER_PARAMETER, _FOLDS = 4, 5, 4


def tune(inputs: Array, bends: Array, targets: Sequence[Array]) -> Kernels:
    """Kernels for runs at `inputs` (R, d), judged on each of `targets` (R, any) with equal say.

    `bends` (d,) are the warps under which the runs are spread evenly.
    """
    sites, _, averaging = merge_repeats(inputs)
    members = max(1, _MEMBER_BYTES // (8 * len(sites) ** 2))
    chosen = np.sort(spread_out(warp(sites, bends), _MAX_SITES))
    sites = sites[chosen]
    centred = [(rows := averaging[chosen] @ target) - rows.mean(axis=0) for target in targets]
    # Only inner products between runs matter, and a square factor keeps them all.
    factors = [np.asarray(np.linalg.qr(rows.T, mode="r")).T for rows in centred if rows.any()]
    prior = _Prior(bends)
    if len(sites) < _FEWEST_SITES or not factors:
        return prior.fallback()
    random = np.random.default_rng(0)
    found = [_search(prior, order, sites, factors, random) for order in SMOOTHNESS]
    orders = np.repeat(SMOOTHNESS, _KEPT_PER_FAMILY)
    points, costs = (np.concatenate(column) for column in zip(*found, strict=True))
    share = np.exp(costs.min() - costs)
    kept = np.argsort(costs)[:members]
    kept = kept[share[kept] > 0.02]
    return replace(prior.kernels(points[kept], orders[kept]), share=share[kept] / share[kept].sum())


def optimism(
    inputs: Array, bends: Array, targets: Sequence[Array], kernels: Sequence[Kernels]
) -> list[float]:
    """By how much the left-out errors of each target, under its `kernels`, are too small.

    With few runs for each parameter, the search finds kernels that suit just those runs. So each
    run is predicted again, with kernels that were chosen without it. With more runs this gives 1.
    """
    sites, _, averaging = merge_repeats(inputs)
    if not _FEWEST_SITES < len(sites) < _SAFE_SITES_PER_PARAMETER * len(bends):
        return [1.0] * len(targets)
    targets = [averaging @ target for target in targets]
    folds, unbiased = np.arange(len(sites)) % _FOLDS, np.eye(len(sites))
    for fold in range(_FOLDS):
        known = folds != fold
        blind = tune(sites[known], bends, [target[known] for target in targets])
        unbiased[~known] = Kriging(sites, blind).left_out_weights()[~known]
    ratios = []
    for target, chosen in zip(targets, kernels, strict=True):
        honest, flattering = (
            np.linalg.norm(weights @ target - target, axis=1).mean()
            for weights in (unbiased, Kriging(sites, chosen).left_out_weights())
        )
        ratios.append(float(honest / flattering) if flattering else 1.0)
    return ratios


class _Prior:
    """Independent normal priors: on ln of lengths, bends, trend and noise, then on direction."""

    def __init__(self, bends: Array) -> None:
        self.bends, ones = bends, np.ones(len(bends))
        self.centre = np.log([*ones * np.sqrt(len(bends)), *np.minimum(bends, 0.5), 1.0, 1e-4])
        self.width = np.array([*1.2 * ones, *1.8 * ones, 2.5, 7.0])
        self.size = len(self.centre) + len(bends) * (len(bends) > 1)
        self.low = np.log([*0.02 * ones, *1e-9 * ones, 1e-4, 1e-12])
        self.high = np.log([*50 * ones, *1e3 * ones, 1e3, 10.0])

    def kernels(self, points: Array, orders: Array) -> Kernels:
        """Kernels from `points` (M, size), counted in widths from the centre."""
        scales, tilts = np.split(points, [len(self.centre)], axis=1)
        values = np.exp(np.clip(self.centre + self.width * scales, self.low, self.high))
        lengths, bends = np.split(values[:, :-2], 2, axis=1)
        share = np.full(len(points), 1 / len(points))
        direction = _DIRECTION_WIDTH * tilts if tilts.size else np.zeros_like(bends)
        return Kernels(orders, lengths, bends, direction, values[:, -2], values[:, -1], share)

    def fallback(self) -> Kernels:
        """For runs too few to judge by: a smooth curve through them with a straight trend."""
        one, bends = np.ones(1), np.where(self.bends < 0.2, self.bends, 1e3)[None]
        lengths = np.full_like(bends, 2.0)
        return Kernels(2.5 * one, lengths, bends, 0 * bends, 100 * one, 1e-10 * one, one)


def _search(
    prior: _Prior, order: float, sites: Array, factors: list[Array], random: np.random.Generator
) -> tuple[Array, Array]:
    """The best points found for one smoothness, and their costs."""
    size = prior.size
    centre, spread = np.zeros(size), np.ones(size)
    elite, elite_costs = np.empty((0, size)), np.empty(0)
    for _ in range(min(5 + size, _MOST_GENERATIONS)):
        points = centre + spread * random.standard_normal((_POPULATION, size))
        kernels = prior.kernels(points, np.full(_POPULATION, order))
        costs = _cost(Kriging(sites, kernels), factors) + np.vecdot(points, points) / 2
        points, costs = np.concatenate([elite, points]), np.concatenate([elite_costs, costs])
        best = np.argsort(costs)[:_ELITE]
        elite, elite_costs = points[best], costs[best]
        spread = np.sqrt(0.3 * spread**2 + 0.7 * ((elite - centre) ** 2).mean(axis=0))
        centre = elite.mean(axis=0)
    return elite[:_KEPT_PER_FAMILY], elite_costs[:_KEPT_PER_FAMILY]


def _cost(kriging: Kriging, factors: list[Array]) -> Array:
    """(M,) runs x ln(mean leave-one-out error): a likelihood, so that it adds to the prior."""
    operators = kriging.left_out_operators()
    errors = [
        np.linalg.norm(operators @ factor, axis=2).mean(axis=1) + 1e-9 * np.abs(factor).max()
        for factor in factors
    ]
    return np.asarray(len(kriging.sites) * np.log(errors).mean(axis=0))

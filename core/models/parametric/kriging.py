"""Gaussian-process regression written as weights on the training runs.

A prediction is sum_r w_r(parameters) y_r with sum_r w_r = 1, whatever y is: a number, a field or
a history. So one small solve serves every cell, and every linear relation that all runs obey, such
as zero divergence or a boundary value, holds in the prediction too.
"""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Self

import numpy as np

from modescope.core.arrays import Array
from modescope.core.models.parametric.space import squared_distances, warp
from modescope.core.models.storage import Tree

SMOOTHNESS = (0.5, 1.5, 2.5, np.inf)
"""Matérn orders; the last is the squared exponential."""


@dataclass(frozen=True)
class Kernels:
    """M covariances k(u, v) = Matérn(r) + trend (x - 1/2).(y - 1/2) + noise.

    x and y are u and v under `warp` with `bends`, and r^2 = |(x - y) / lengths|^2 + (direction .
    (x - y))^2. Where the warps are logarithms, `direction` is a product of powers: a dimensionless
    group, along which the physics changes regime. lengths, bends, direction: (M, d). smoothness,
    trend, noise and share, each one's part in the mixture: (M,).
    """

    smoothness: Array
    lengths: Array
    bends: Array
    direction: Array
    trend: Array
    noise: Array
    share: Array

    def __call__(self, first: Array, second: Array) -> Array:
        """(M, A, B) between inputs (A, d) and (B, d), without the noise."""
        x, y = (warp(inputs, self.bends[:, None]) - 0.5 for inputs in (first, second))
        lengths = self.lengths[:, None]
        covariance = squared_distances(x / lengths, y / lengths)
        if self.direction.any():
            covariance += squared_distances(*(z @ self.direction[..., None] for z in (x, y)))
        for order in set(self.smoothness.tolist()):
            chosen = self.smoothness == order
            covariance[chosen] = _matern(covariance[chosen], order)
        return np.asarray(covariance + self.trend[:, None, None] * (x @ y.mT))

    def to_tree(self) -> Tree:
        return asdict(self)

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(**tree)


def _matern(squared: Array, order: float) -> Array:
    if order == np.inf:
        return np.asarray(np.exp(-squared / 2))
    r = np.sqrt(2 * order * squared)
    polynomial = 1.0 if order == 0.5 else 1 + r if order == 1.5 else 1 + r + r * r / 3
    return np.asarray(polynomial * np.exp(-r))


def merge_repeats(inputs: Array) -> tuple[Array, Array, Array]:
    """The distinct inputs (U, d), the one that each run has (R,), and their averaging (U, R)."""
    _, first, site = np.unique(inputs.round(9), axis=0, return_index=True, return_inverse=True)
    members = site.ravel() == np.arange(len(first))[:, None]
    return inputs[first], site.ravel(), members / members.sum(axis=1, keepdims=True)


class Kriging:
    """A mixture of ordinary-kriging predictors for runs at `inputs` (R, d) in the unit box.

    Runs with the same parameters are averaged, and are left out together.
    """

    def __init__(self, inputs: Array, kernels: Kernels) -> None:
        self.inputs, self.kernels = inputs, kernels
        self.sites, self._site_of_run, self._averaging = merge_repeats(inputs)
        # The floor stays above rounding, so that the factorisation cannot fail.
        self._noise = np.maximum(kernels.noise, 1e-14 * len(self.sites)) * (1 + kernels.trend)
        covariance = kernels(self.sites, self.sites)
        covariance += self._noise[:, None, None] * np.eye(len(self.sites))
        # Applying the inverse factor twice keeps the digits that the inverse itself would lose.
        self._whiten = np.linalg.inv(np.linalg.cholesky(covariance))
        self._ones = self._whiten.sum(axis=2)
        self._ones_norm = np.vecdot(self._ones, self._ones)

    def weights(self, query: Array) -> Array:
        """(R,) for one query (d,)."""
        whitened, shortfall = self._project(query[None])
        combined = whitened[..., 0] + shortfall / self._ones_norm[:, None] * self._ones
        by_site = self.kernels.share @ (combined[:, None] @ self._whiten)[:, 0]
        return np.asarray(by_site @ self._averaging)

    def covariance(self, queries: Array) -> Array:
        """(M, Q, Q): what each kernel leaves uncertain at `queries` (Q, d), noise included."""
        whitened, shortfall = self._project(queries)
        level = shortfall[:, :, None] * shortfall[:, None] / self._ones_norm[:, None, None]
        noise = self._noise[:, None, None] * np.eye(len(queries))
        return np.asarray(self.kernels(queries, queries) - whitened.mT @ whitened + level + noise)

    def difficulty(self, query: Array) -> Array:
        """(R,) the variance at `query`, over that at each run when it is left out."""
        variance = np.maximum(self.covariance(query[None])[:, 0, 0], self._noise)
        ratios = variance[:, None] * self._left_out_precision
        return np.asarray(np.exp(self.kernels.share @ np.log(ratios))[self._site_of_run])

    def left_out_variance(self) -> Array:
        """(R,) the variance at each run when it is left out, in the kernels' own scale."""
        logarithms = self.kernels.share @ np.log(self._left_out_precision)
        return np.asarray(np.exp(-logarithms)[self._site_of_run])

    def left_out_operators(self) -> Array:
        """(M, U, U): for each kernel, the map from values at the sites to leave-one-out errors."""
        level = (self._ones[:, None] @ self._whiten) / np.sqrt(self._ones_norm)[:, None, None]
        precision = self._whiten.mT @ self._whiten - level.mT * level
        return np.asarray(precision / self._left_out_precision[:, :, None])

    def left_out_weights(self) -> Array:
        """(R, R): row r holds the weights that predict run r from the others."""
        errors = np.tensordot(self.kernels.share, self.left_out_operators(), 1)
        return np.asarray((np.eye(len(errors)) - errors)[self._site_of_run] @ self._averaging)

    def information(self, candidates: Array, importance: Array) -> Array:
        """(Q,) the share of the variance over `candidates` (Q, d) that a run at each removes.

        `importance` (Q,) weights the variance at each candidate.
        """
        covariance = self.covariance(candidates)
        variance = np.maximum(np.diagonal(covariance, axis1=1, axis2=2), self._noise[:, None])
        latent = covariance - self._noise[:, None, None] * np.eye(len(candidates))
        removed = importance @ latent**2 / variance
        return np.asarray(self.kernels.share @ (removed / (variance @ importance)[:, None]))

    @cached_property
    def _left_out_precision(self) -> Array:
        """(M, U) the diagonal of the inverse covariance, with the unknown level projected out."""
        direction = (self._ones / np.sqrt(self._ones_norm)[:, None])[:, None]
        projected = self._whiten - direction.mT * (direction @ self._whiten)
        return np.asarray((projected**2).sum(axis=1))

    def _project(self, queries: Array) -> tuple[Array, Array]:
        """Whitened covariances (M, U, Q), and what their weights lack of summing to 1 (M, Q)."""
        whitened = self._whiten @ self.kernels(self.sites, queries)
        return whitened, 1 - (self._ones[:, None] @ whitened)[:, 0]

"""The weights on the training runs at a query, and on their errors when left out."""

from functools import cached_property

import numpy as np

from modescope.core.arrays import Array
from modescope.core.models.parametric.kriging import Kernels, Kriging
from modescope.core.models.parametric.space import ParameterSpace, squared_distances

_NEIGHBOURS = 24


class Regression:
    """The regression over the `runs` that have data at some time.

    With `size_kernels`, runs are divided by their norms `sizes`, whose logarithm is regressed
    apart. That suits a field that grows as a power of a parameter.
    """

    def __init__(
        self,
        space: ParameterSpace,
        runs: Array,
        sizes: Array,
        kernels: Kernels,
        size_kernels: Kernels | None,
    ) -> None:
        inputs = space.inputs[runs]
        self.runs, self.sizes = runs, sizes[runs] if size_kernels else np.ones(len(runs))
        self.kriging = Kriging(inputs, kernels)
        self.positions = space.even(inputs)
        self._sizing = size_kernels and Kriging(inputs, size_kernels)
        self._space = space

    def weights(self, query: Array) -> tuple[Array, float]:
        """The weights (R,) on the runs, and the predicted size."""
        size = np.exp(self._sizing.weights(query) @ np.log(self.sizes)) if self._sizing else 1.0
        return self.kriging.weights(query) * size / self.sizes, float(size)

    @cached_property
    def errors(self) -> Array:
        """(R, R): the map from the runs to their leave-one-out errors."""
        sizes = self.sizes
        if self._sizing:
            sizes = np.exp(self._sizing.left_out_weights() @ np.log(sizes))
        weights = self.kriging.left_out_weights() * sizes[:, None] / self.sizes
        return np.asarray(np.eye(len(weights)) - weights)

    def closeness(self, query: Array, locality: float, others: bool = False) -> Array:
        """(R,) weights of sum 1 on the nearest runs; with `others`, on none at `query` itself."""
        squared = squared_distances(self._space.even(query)[None], self.positions)[0]
        usable = squared > 1e-18 if others else np.ones(len(squared), bool)
        weights = usable * (squared + self._spacing**2) ** -locality
        weights[np.argsort(np.where(usable, squared, np.inf))[_NEIGHBOURS:]] = 0
        return np.asarray(weights / weights.sum())

    def shares(self, query: Array, locality: float) -> Array:
        """(R,) how much each run's squared error, over its squared size, adds to the variance."""
        return np.asarray(self.closeness(query, locality) * self.kriging.difficulty(query))

    def left_out_shares(self, run: int, locality: float) -> Array:
        """`shares` at one of the runs, as if it were not there."""
        closeness = self.closeness(self.kriging.inputs[run], locality, others=True)
        return np.asarray(closeness * self._variance[run] / self._variance)

    @cached_property
    def _variance(self) -> Array:
        return self.kriging.left_out_variance()

    @cached_property
    def _spacing(self) -> float:
        return float(0.5 * len(self.kriging.sites) ** (-1 / self.positions.shape[1]))

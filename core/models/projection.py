"""Snapshots in the coordinates of a basis, with all that their errors can be computed from."""

from dataclasses import dataclass

import numpy as np

from modescope.core.arrays import Array
from modescope.core.models.pod import POD
from modescope.core.models.pod.blocks import Block, rows_of, squared_norms


@dataclass(frozen=True)
class Projection:
    """The S snapshots x of one run and field (S = times x planes), in the field's basis.

    coefficients: (S, rank). residual: (S,) squared weighted norm of what the basis misses.
    average: (S,) the weighted mean of the entries of x. square: (S,) the weighted mean of
    (x - average)^2. low, high: (S,) the extremes of x.
    """

    coefficients: Array
    residual: Array
    average: Array
    square: Array
    low: Array
    high: Array


def project(block: Block, pod: POD) -> Projection:
    """Project snapshots (S, N) on a basis whose weights have mean 1."""
    rows = rows_of(block)
    dtype, width = pod.modes_.dtype, rows.shape[1]
    if not 1e-15 < pod.singular_values_[0] < 1e15:  # Squares would leave single precision's range.
        dtype = np.dtype(np.float64)
    centring = pod.centring(dtype)
    roots = np.ones(width, dtype) if centring.root_weights is None else centring.root_weights
    centred = centring(rows)
    weighted = centred if centring.root_weights is None else centred * roots
    coefficients = weighted @ pod.modes_.T
    total = squared_norms(centred)
    residual = total - squared_norms(coefficients.astype(np.float64))
    # Where the basis holds nearly everything, the difference above is only rounding.
    if (close := residual < 1e-4 * total).any():
        residual[close] = squared_norms(centred[close] - coefficients[close] @ pod.modes_ * roots)
    # Moments of x follow from those of x - mean, which carry no large offset.
    level = np.average(pod.mean_, weights=roots.astype(np.float64) ** 2)
    shape = ((pod.mean_ - level) * roots).astype(dtype)
    shift = (centred @ roots).astype(np.float64) / width
    square = (total + 2 * (centred @ shape) + squared_norms(shape)) / width - shift**2
    return Projection(
        coefficients.astype(pod.modes_.dtype),
        residual,
        level + shift,
        square.clip(0),
        rows.min(axis=1),
        rows.max(axis=1),
    )

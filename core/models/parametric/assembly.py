"""A donor's fluctuations, rescaled and laid on a predicted equilibrium.

Every function returns a state (planes, N) whose mean over the planes is exactly `mean`. Gains are
real and positive, so the phases between fields, which carry the transport, are the donor's.
"""

from collections.abc import Callable

import numpy as np

from modescope.core.analysis.moments import plane_moments
from modescope.core.arrays import Array

Smooth = Callable[[Array], Array]

_MAX_LOCAL_GAIN = 3.0
_MAX_EXPONENT = 30.0


def overall_gain(wanted: Array, present: Array) -> float:
    """The one factor that takes the amplitudes `present` (N,) to `wanted`, on average."""
    total = present.sum(dtype=float)
    return float(wanted.sum(dtype=float) / total) if total > 0 else 0.0


def local_gain(wanted: Array, present: Array, smooth: Smooth) -> Array:
    """A smooth factor (N,) that does so everywhere, within three times the overall one."""
    overall = overall_gain(wanted, present)
    if not overall:
        return np.zeros(wanted.shape, np.float32)
    pair = np.stack([wanted / wanted.mean(dtype=float), present / present.mean(dtype=float)], -1)
    # The small constant leaves cells that are quiet in both alone.
    blurred = smooth(pair.astype(np.float32)) + 1e-3
    ratio = np.clip(blurred[..., 0] / blurred[..., 1], 1 / _MAX_LOCAL_GAIN, _MAX_LOCAL_GAIN)
    return np.asarray(overall * ratio, np.float32)


def add_fluctuations(mean: Array, snapshot: Array, gain: Array | float) -> Array:
    """mean + gain (f - <f>)."""
    state = snapshot - snapshot.mean(axis=0, dtype=float).astype(snapshot.dtype)
    state *= gain
    state += mean
    return np.asarray(state)


def multiply_fluctuations(mean: Array, amplitude: Array, snapshot: Array, smooth: Smooth) -> Array:
    """mean q^g / <q^g> with q = f / <f>, which is positive wherever `mean` is.

    The exponent g (N,) is such that sigma / mean is `amplitude` / `mean` once both are smoothed.
    """
    level = snapshot.mean(axis=0, dtype=float).astype(snapshot.dtype)
    ratio = snapshot / np.where(level > 0, level, 1)
    ratio[:, level <= 0] = 1
    # Solvers that evolve n and not ln n undershoot zero now and then.
    logarithm = np.log(np.maximum(ratio, 1e-3, out=ratio))
    wanted = np.divide(amplitude, mean, out=np.zeros_like(mean), where=mean > 0)
    exponent = np.ones(mean.shape, np.float32)
    for _ in range(2):
        exponent *= local_gain(wanted, plane_moments(ratio)[1], smooth)
        np.multiply(logarithm, exponent, out=ratio)
        np.exp(np.clip(ratio, -_MAX_EXPONENT, _MAX_EXPONENT, out=ratio), out=ratio)
        ratio /= ratio.mean(axis=0, dtype=float).astype(ratio.dtype)
    ratio *= mean
    return np.asarray(ratio)

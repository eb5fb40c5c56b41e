"""How well a parametric model predicts the equilibria and fluctuations of toroidal runs."""

from collections.abc import Callable, Mapping, Sequence
from math import prod

import numpy as np

from modescope.core.analysis.moments import Moments
from modescope.core.analysis.profiles import Line, decay_length
from modescope.core.arrays import Array
from modescope.core.data.mesh import Location, Mesh
from modescope.core.data.run import Run
from modescope.core.models.parametric import ParametricModel
from modescope.core.models.parametric.space import Parameters

SEPARATRIX_BAND = 0.1
"""Around the separatrix means within this of psi_n = 1."""


def rms_error(mesh: Mesh, estimate: Array, truth: Array, location: Location = "cell") -> float:
    """Between two maps (N,) or (N, components), weighted by volume, in their units."""
    return _rms(mesh, estimate - truth, location)


def relative_error(mesh: Mesh, estimate: Array, truth: Array, location: Location = "cell") -> float:
    """|estimate - truth| / |truth| in the same norm."""
    whole = _rms(mesh, truth, location)
    return rms_error(mesh, estimate, truth, location) / whole if whole else np.nan


def _rms(mesh: Mesh, values: Array, location: Location) -> float:
    weights = mesh.weights(location)
    squares = weights @ np.square(values, dtype=float).reshape(len(weights), -1)
    return float(np.sqrt(squares.sum() / len(weights)))


def separatrix_level(mesh: Mesh, mean: Array, fluctuation: Array) -> float:
    """sigma / <f> of a positive cell field, averaged over the band around the separatrix."""
    if mesh.psi_n is None:
        return np.nan
    band = (np.abs(mesh.psi_n - 1) <= SEPARATRIX_BAND) & (mean > 0)
    if not band.any():
        return np.nan
    return float(np.average(fluctuation[band] / mean[band], weights=mesh.volumes[band]))


def pressure_length(line: Line, factors: Sequence[str], at_sites: Callable[[str], Array]) -> float:
    """L_p of the product of the equilibria of `factors`, which `at_sites` gives at `line.sites`."""
    if not factors:
        return np.nan
    return decay_length(line, np.asarray(prod(line.blend(at_sites(name)) for name in factors)))


def true_length(line: Line, factors: Sequence[str], truth: Moments) -> float:
    return pressure_length(line, factors, lambda name: truth.mean[name][line.sites])


def predicted_length(
    line: Line, factors: Sequence[str], model: ParametricModel, parameters: Parameters
) -> float:
    return pressure_length(
        line, factors, lambda name: model.mean(name, parameters, line.sites, -1, False).value
    )


def length_pairs(
    line: Line,
    factors: Sequence[str],
    model: ParametricModel,
    runs: Sequence[Run],
    truths: Mapping[str, Moments],
) -> Array:
    """(runs, 2): the simulated and the predicted L_p."""
    pairs = [
        (
            true_length(line, factors, truths[run.name]),
            predicted_length(line, factors, model, run.parameters),
        )
        for run in runs
    ]
    return np.array(pairs).reshape(-1, 2)

"""The uncentred basis that the paper's network predicts in, by a quick route on large scans."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from math import prod
from typing import Self

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.dataset import Dataset
from modescope.core.data.frames import CACHE_BYTES
from modescope.core.models.reduction import Reduction
from modescope.core.parallel import map_here
from modescope.core.progress import Progress, Report

_EXACT_VALUES = 30_000_000
_OVERSAMPLING, _POWER_STEPS = 22, 2


@dataclass(frozen=True)
class PlaneBasis:
    """`modes` (k, N), each training run's `coefficients` (snapshots, k), and the `lowest` value."""

    modes: Array
    coefficients: list[Array]
    lowest: float

    @classmethod
    def of(cls, reduction: Reduction, name: str, rank: int) -> Self:
        runs = reduction.dataset.split("train")
        coefficients = [reduction.coefficients(run, name)[:, :rank] for run in runs]
        return cls(reduction.pods[name].modes_[:rank], coefficients, reduction.ranges[name][0])

    @classmethod
    def fit(cls, samples: Dataset, name: str, rank: int, progress: Report) -> Self:
        """From `samples`, which holds training runs alone."""
        size = sum(prod(run.fields[name].shape) for run in samples.runs)
        if size > _EXACT_VALUES and samples.mesh.toroidal:
            return cls(*_randomised(samples, name, rank, 4 * size < 2 * CACHE_BYTES, progress))
        reduction = Reduction.fit(samples, rank, fields=[name], centre=False, progress=progress)
        return cls.of(reduction, name, rank)


def _randomised(
    samples: Dataset, name: str, rank: int, hold: bool, progress: Report
) -> tuple[Array, list[Array], float]:
    """The randomised SVD of Halko, Martinsson and Tropp (2011), with a fixed number of steps.

    `POD` goes on until every singular value is known to 1%. On the flat spectrum of turbulence that
    takes many more, and they barely lower the projection error, which is all that counts here.
    """
    weights, runs = samples.weights(name), range(len(samples.runs))

    def read(run: int) -> Array:
        return samples.runs[run].read(name).reshape(-1, len(weights))

    rows: Callable[[int], Array] = cache(read) if hold else read
    edges = np.cumsum([len(run.times) * samples.planes for run in samples.runs])

    def combine(mixtures: Array, run: int) -> Array:
        block = rows(run)
        return np.asarray(np.split(mixtures, edges)[run].T.astype(block.dtype) @ block)

    def project(duals: Array, run: int) -> Array:
        return np.asarray(rows(run) @ duals.T)

    found = np.random.default_rng(0).standard_normal((edges[-1], rank + _OVERSAMPLING))
    for step in range(_POWER_STEPS):
        sketch: Array = np.zeros((), np.float32)
        for done, term in enumerate(map_here(partial(combine, np.linalg.qr(found)[0]), runs)):
            progress(Progress((step + done / len(runs)) / _POWER_STEPS, f"Basis of {name}"))
            sketch = sketch + term
        basis = _orthonormal(sketch, weights)
        duals = (basis * weights).astype(basis.dtype)
        found = np.concatenate(list(map_here(partial(project, duals), runs)), dtype=float)
    rotation = np.linalg.svd(found, full_matrices=False)[2][:rank]
    lowest = min(map_here(lambda run: float(rows(run).min()), runs))
    return rotation.astype(basis.dtype) @ basis, np.split(found @ rotation.T, edges[:-1]), lowest


def _orthonormal(rows: Array, weights: Array) -> Array:
    """Rows with the same span, less the directions that are only rounding."""
    scaled = rows * np.sqrt(weights)
    squares, mixtures = np.linalg.eigh(scaled @ scaled.T)
    kept = squares >= 1e-13 * squares[-1]
    mixing = mixtures.T[kept] / np.sqrt(np.maximum(squares[kept, None], 1e-300))
    return np.asarray(mixing @ rows, rows.dtype)

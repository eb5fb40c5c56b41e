"""A few training snapshots that lend their turbulence to predicted states."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Self

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.frames import Frames, LazyFrames
from modescope.core.data.run import Run
from modescope.core.errors import ModescopeError
from modescope.core.models.parametric.space import ParameterSpace, spread_out, squared_distances
from modescope.core.models.storage import Tree

DONOR_BYTES = 700_000_000
MAX_DONORS = 8
_RESIDENT_BYTES = 64_000_000
# A factor e in amplitude counts as much as half the width of the scan.
_LEVEL_WEIGHT = 0.5


@dataclass(frozen=True, eq=False)
class Donors:
    """The last frames of the training runs `names`, by field (D, planes, N), read on demand.

    `features` (D, varying parameters + 1) place them by parameters and strength of turbulence.
    """

    names: tuple[str, ...]
    features: Array
    snapshots: dict[str, Frames]

    @classmethod
    def choose(
        cls,
        space: ParameterSpace,
        runs: Sequence[Run],
        fields: Sequence[str],
        levels: Array,
        budget: int = DONOR_BYTES,
    ) -> Self:
        """The medoids of as many clusters as fit in `budget` bytes, and one at least.

        `levels` (R,) are the logarithms of the runs' fluctuation amplitudes.
        """
        size = _state_bytes(runs[0], fields)
        features = _features(space, space.inputs, levels)
        medoids = _medoids(features, min(MAX_DONORS, max(1, budget // size)))
        return cls.of([runs[number] for number in medoids], fields, features[medoids])

    @classmethod
    def of(cls, runs: Sequence[Run], fields: Sequence[str], features: Array) -> Self:
        resident = len(runs) * _state_bytes(runs[0], fields) <= _RESIDENT_BYTES
        snapshots: dict[str, Frames] = {}
        for name in fields:
            shape = (len(runs), *runs[0].fields[name].shape[1:])
            frames = LazyFrames(shape, partial(_last_frame, runs, name))
            snapshots[name] = frames[:] if resident else frames
        return cls(tuple(run.name for run in runs), features, snapshots)

    def nearest(self, space: ParameterSpace, query: Array, level: float) -> str:
        wanted = _features(space, query[None], np.array([level]))
        return self.names[int(squared_distances(wanted, self.features).argmin())]

    def number(self, name: str) -> int:
        if name not in self.names:
            raise ModescopeError(
                f"There is no donor {name!r}. Choose from {', '.join(self.names)}."
            )
        return self.names.index(name)

    def snapshot(self, number: int, field: str) -> Array:
        """(planes, N) or (planes, N, components). Do not write to it."""
        values: Array = self.snapshots[field][number : number + 1][0]
        return values

    def to_tree(self) -> Tree:
        return {"names": self.names, "features": self.features, "snapshots": self.snapshots}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(tuple(tree["names"]), tree["features"], tree["snapshots"])


def _features(space: ParameterSpace, inputs: Array, levels: Array) -> Array:
    return np.column_stack([space.even(inputs), _LEVEL_WEIGHT * levels])


def _state_bytes(run: Run, fields: Sequence[str]) -> int:
    return 4 * sum(prod(run.fields[name].shape[1:]) for name in fields)


def _last_frame(runs: Sequence[Run], name: str, number: int) -> Array:
    return runs[number].frame(name, -1).astype(np.float32, copy=False)


def _medoids(points: Array, count: int) -> Array:
    """k-medoids by alternation, from points spread as far apart as they go."""
    distances = np.sqrt(squared_distances(points, points))
    medoids = spread_out(points, min(count, len(np.unique(points, axis=0))))
    for _ in range(20):
        cluster = distances[medoids].argmin(axis=0)
        groups = [np.flatnonzero(cluster == number) for number in range(len(medoids))]
        medoids = np.array([g[distances[np.ix_(g, g)].sum(axis=1).argmin()] for g in groups])
    return np.sort(medoids)

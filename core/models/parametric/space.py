"""The parameters that a model was trained on, and how far a query lies from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.dataset import Dataset
from modescope.core.errors import ModescopeError
from modescope.core.models.storage import Tree

Parameters = Mapping[str, float]

MAX_RUNS = 3000
# Parameters that passed through single precision differ by this much and are still the same.
_ROUNDING = 3e-7
_OFF_THE_AXIS = 0.05
_BENDS = 10.0 ** np.arange(1, -8, -0.25)


@dataclass(frozen=True, eq=False)
class ParameterSpace:
    """The `values` (runs, parameters) of the parameters `names` in the training `runs`."""

    names: tuple[str, ...]
    runs: tuple[str, ...]
    values: Array

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        runs = dataset.split("train")
        space = cls(dataset.parameter_names, tuple(r.name for r in runs), dataset.parameters(runs))
        where = dataset.source or "The dataset"
        if not space.names:
            raise ModescopeError(
                f"{where}: the runs have no parameters to predict from. Give each run its values "
                "as attributes of its group `parameters`."
            )
        if not runs or not space.varying.any():
            raise ModescopeError(
                f"{where}: a parametric model needs two or more training runs with different "
                f"parameters, and {', '.join(space.names)} never changed in the {len(runs)} "
                "here. Add runs, or move some to the split 'train'."
            )
        if len(runs) > MAX_RUNS:
            raise ModescopeError(
                f"{where} has {len(runs)} training runs, and the limit is {MAX_RUNS}. "
                "Move some to the split 'test'."
            )
        return space

    @cached_property
    def low(self) -> Array:
        return np.asarray(self.values.min(axis=0))

    @cached_property
    def high(self) -> Array:
        return np.asarray(self.values.max(axis=0))

    @cached_property
    def varying(self) -> Array:
        """(parameters,) false for those that are the same in every training run."""
        return np.asarray(self.high - self.low > self._slack)

    @cached_property
    def inputs(self) -> Array:
        """(runs, varying parameters): the training runs in the unit box."""
        return self.unit(self.values)

    @cached_property
    def bends(self) -> Array:
        """(varying parameters,) the `warp` under which each is sampled most evenly."""
        bends = []
        for column in self.inputs.T:
            levels = np.unique(column)
            even = np.linspace(0, 1, len(levels))
            bends.append(_BENDS[np.abs(warp(levels, _BENDS[:, None]) - even).sum(axis=1).argmin()])
        return np.array(bends)

    @cached_property
    def logarithmic(self) -> Array:
        """(parameters,) true for those scanned in ratios rather than steps."""
        crowded = np.zeros(len(self.names), bool)
        crowded[self.varying] = self.bends < 0.2
        return np.asarray(crowded & (self.low > 0) & (self.high > 10 * self.low))

    def unit(self, values: Array) -> Array:
        """Varying parameters (..., parameters), with the training range mapped to 0..1."""
        low, high = self.low[self.varying], self.high[self.varying]
        return np.asarray((values[..., self.varying] - low) / (high - low))

    def from_unit(self, inputs: Array) -> dict[str, float]:
        values = self.low.astype(float)
        values[self.varying] += inputs * (self.high - self.low)[self.varying]
        return dict(zip(self.names, values.tolist(), strict=True))

    def even(self, inputs: Array) -> Array:
        """Coordinates in which the training runs are spread evenly, for measuring distance."""
        return warp(inputs, self.bends)

    def complete(self, parameters: Parameters) -> dict[str, float]:
        """Every parameter by its own name. Case is free; one that never varied may be left out."""
        given: dict[str, float] = {}
        for key, value in parameters.items():
            alike = [name for name in self.names if name.casefold() == key.casefold()]
            if key not in self.names and len(alike) != 1:
                raise ModescopeError(
                    f"The model has no parameter {key!r}. Choose from {', '.join(self.names)}."
                )
            name = key if key in self.names else alike[0]
            if name in given:
                raise ModescopeError(f"The parameter {name} is given twice. Give it once.")
            if not np.isfinite(value):
                raise ModescopeError(f"The parameter {name} is {value}. Give a finite number.")
            given[name] = float(value)
        missing = [
            f"{name} (trained from {low:g} to {high:g})"
            for name, low, high, varying in self._columns
            if varying and name not in given
        ]
        if missing:
            raise ModescopeError(f"No value was given for {', '.join(missing)}. Give NAME=VALUE.")
        return {name: given.get(name, low) for name, low, _, _ in self._columns}

    def vector(self, parameters: Parameters) -> Array:
        """(parameters,) in the order of `names`."""
        return np.array(list(self.complete(parameters).values()))

    def query(self, parameters: Parameters) -> Array:
        """(varying parameters,) in the unit box."""
        return self.unit(self.vector(parameters))

    def outside(self, parameters: Parameters) -> list[str]:
        """The parameters that lie outside their training ranges."""
        return [self.names[i] for i in np.flatnonzero(self._outside(self.vector(parameters)))]

    def inside(self, parameters: Parameters) -> bool:
        """Whether every parameter lies within its training range."""
        return not self.outside(parameters)

    def distances(self, parameters: Parameters) -> Array:
        """(runs,) from the query to each training run, in `even` coordinates."""
        offsets = self.even(self.inputs) - self.even(self.query(parameters))
        return np.asarray(np.linalg.norm(offsets, axis=1))

    def warnings(self, parameters: Parameters) -> list[str]:
        """Why a prediction here is an extrapolation; empty if it is not."""
        values = self.vector(parameters)
        found = [
            f"{name} = {value:g} is outside the training range {low:g} to {high:g}: "
            "this is an extrapolation."
            if varying
            else f"{name} = {value:g} is outside the training range: every run has {name} = "
            f"{low:g}, so the model cannot extrapolate in it and ignores it."
            for (name, low, high, varying), value, outside in zip(
                self._columns, values, self._outside(values), strict=True
            )
            if outside
        ]
        if not found and (pair := self._never_together(parameters)):
            found.append(f"No training run changes {pair} together: this is an extrapolation.")
        if not found and self.distances(parameters).min() > self._reach:
            found.append(
                "Each parameter is within its range, but no training run is near this "
                "combination: this is an extrapolation."
            )
        return found

    def to_tree(self) -> Tree:
        return {"names": self.names, "runs": self.runs, "values": self.values}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(tuple(tree["names"]), tuple(tree["runs"]), tree["values"])

    @cached_property
    def _slack(self) -> Array:
        return np.asarray(_ROUNDING * np.abs(self.values).max(axis=0))

    @cached_property
    def _columns(self) -> list[tuple[str, float, float, bool]]:
        columns = self.low.tolist(), self.high.tolist(), self.varying.tolist()
        return list(zip(self.names, *columns, strict=True))

    @cached_property
    def _reach(self) -> float:
        """The distance beyond which a query in the box is in a region that the scan left out."""
        points = np.unique(self.even(self.inputs), axis=0)
        if points.shape[1] == 1:
            return np.inf
        gaps = np.sqrt(squared_distances(points, points))
        np.fill_diagonal(gaps, np.inf)
        return max(1.5 * float(gaps.min(axis=1).max()), 0.3)

    def _never_together(self, parameters: Parameters) -> str:
        """Two parameters that the query moves from the base case, and the scan only one by one."""
        base = np.median(self.inputs, axis=0)
        scanned = np.abs(self.inputs - base) > 1e-6
        moved = np.flatnonzero(np.abs(self.query(parameters) - base) > _OFF_THE_AXIS)
        names = np.array(self.names)[self.varying]
        for first, second in combinations(moved, 2):
            if not (scanned[:, first] & scanned[:, second]).any():
                return f"{names[first]} and {names[second]}"
        return ""

    def _outside(self, values: Array) -> Array:
        return np.asarray((values < self.low - self._slack) | (values > self.high + self._slack))


def warp(inputs: Array, bend: Array) -> Array:
    """ln(1 + u / bend), scaled to map 0..1 onto itself, and continued straight far below 0.

    A large bend leaves u as it is; low / (high - low) gives the logarithm of the parameter. Unlike
    the logarithm, it takes zero and negative values.
    """
    argument = 1 + inputs / bend
    knee = 0.25
    curve = np.log(np.maximum(argument, knee)) + np.minimum(argument / knee - 1, 0)
    return np.asarray(curve / np.log1p(1 / bend))


def squared_distances(first: Array, second: Array) -> Array:
    """(..., A, B) between points (..., A, d) and (..., B, d)."""
    total = np.zeros(())
    for axis in range(first.shape[-1]):
        total = total + (first[..., :, None, axis] - second[..., None, :, axis]) ** 2
    return total


def spread_out(points: Array, count: int) -> Array:
    """The numbers of `count` points (n, d) that cover them all, by farthest-point traversal."""
    gaps = np.linalg.norm(points - points.mean(axis=0), axis=1)
    chosen: list[int] = []
    while len(chosen) < min(count, len(points)):
        latest = int(gaps.argmax())
        reach = np.linalg.norm(points - points[latest], axis=1)
        gaps = np.minimum(gaps, reach) if chosen else reach
        gaps[latest] = -1
        chosen.append(latest)
    return np.array(chosen)

"""The reduced space in which sensor models estimate: all fields' coefficients side by side."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.mesh import Mesh
from modescope.core.data.run import FieldInfo
from modescope.core.models.pod import POD
from modescope.core.models.reduction import Reduction
from modescope.core.models.storage import Tree

_TRUNCATION_FRAMES, _TRUNCATION_VALUES = 96, 20_000_000


@dataclass(frozen=True, eq=False)
class Space:
    """A state is one row (K,) that holds the coefficients of each field in `columns[field]`.

    `truncation[field]` (N x components,) is the mean square of what the basis misses in each cell.
    """

    mesh: Mesh
    fields: dict[str, FieldInfo]
    pods: dict[str, POD]
    truncation: dict[str, Array]
    parameter_names: tuple[str, ...]
    time_units: str = ""

    @classmethod
    def of(cls, reduction: Reduction) -> Self:
        dataset = reduction.dataset
        return cls(
            dataset.mesh,
            {name: dataset.fields[name] for name in reduction.pods},
            dict(reduction.pods),
            {name: _truncation(reduction, name) for name in reduction.pods},
            dataset.parameter_names,
            dataset.runs[0].time_units,
        )

    @cached_property
    def columns(self) -> dict[str, slice]:
        edges = accumulate((len(pod.modes_) for pod in self.pods.values()), initial=0)
        return {name: slice(*ends) for name, ends in zip(self.pods, pairwise(edges), strict=True)}

    def shape(self, name: str) -> tuple[int, ...]:
        """(N,) or (N, components): one frame of a field."""
        width, components = len(self.pods[name].mean_), self.fields[name].components
        return (width // components, components) if components else (width,)

    def expand(self, name: str, coefficients: Array) -> Array:
        """Frames (..., N) or (..., N, components) from their coefficients (..., rank)."""
        values = self.pods[name].inverse_transform(coefficients)
        return values.reshape(*coefficients.shape[:-1], *self.shape(name))

    def means(self, name: str, coefficients: Array) -> Array:
        """The volume averages (T,) or (T, components) of the frames with these coefficients."""
        of_mean, of_modes = self._averages[name]
        means: Array = of_mean + coefficients @ of_modes
        return means if self.fields[name].components else means[..., 0]

    @cached_property
    def _averages(self) -> dict[str, tuple[Array, Array]]:
        """The volume averages of each field's mean (components,) and modes (rank, components)."""
        averages = {}
        for name, pod in self.pods.items():
            weights = self.mesh.weights(self.fields[name].location)
            weights /= weights.sum()
            by_site = pod.modes_.reshape(len(pod.modes_), len(weights), -1)
            averages[name] = (
                weights @ pod.mean_.reshape(len(weights), -1),
                np.asarray(weights.astype(by_site.dtype) @ by_site, float),
            )
        return averages

    def restricted(self, entries: dict[str, Array]) -> "Space":
        """The fields in `entries`, expanded only at those entries."""
        pods = {name: copy(self.pods[name]) for name in entries}
        for name, pod in pods.items():
            pod.modes_, pod.mean_ = pod.modes_[:, entries[name]], pod.mean_[entries[name]]
        truncation = {name: self.truncation[name][entries[name]] for name in pods}
        return replace(self, pods=pods, truncation=truncation)

    def to_tree(self) -> Tree:
        return {
            "mesh": self.mesh,
            "fields": self.fields,
            "pods": {name: pod.to_tree() for name, pod in self.pods.items()},
            "truncation": self.truncation,
            "parameter_names": self.parameter_names,
            "time_units": self.time_units,
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        pods = {name: POD.from_tree(pod) for name, pod in tree["pods"].items()}
        names = tuple(tree["parameter_names"])
        units = tree["time_units"]
        return cls(tree["mesh"], tree["fields"], pods, tree["truncation"], names, units)


def _truncation(reduction: Reduction, name: str) -> Array:
    """Measured on frames that the basis has not seen, where there are validation runs."""
    dataset, pod = reduction.dataset, reduction.pods[name]
    runs = dataset.split("validation") or dataset.split("train")
    frames = [(run, index) for run in runs for index in range(len(run.times))]
    count = min(len(frames), _TRUNCATION_FRAMES, max(4, _TRUNCATION_VALUES // len(pod.mean_)))
    chosen = [frames[at] for at in np.linspace(0, len(frames) - 1, count).astype(int)]
    missed = pod.inverse_transform([reduction.coefficients(run, name)[at] for run, at in chosen])
    for row, (run, index) in zip(missed, chosen, strict=True):
        row -= run.frame(name, index).ravel()
    return np.asarray(np.einsum("ij,ij->j", missed, missed, dtype=float) / count)

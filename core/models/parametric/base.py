"""What the parametric models share: their description, their queries and the run they predict."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.dataset import Dataset
from modescope.core.data.frames import Frames
from modescope.core.data.mesh import Mesh
from modescope.core.data.run import FieldInfo, Run
from modescope.core.errors import ModescopeError
from modescope.core.models.parametric.space import Parameters, ParameterSpace
from modescope.core.models.storage import Tree

Sites = slice | Array
ALL = slice(None)


@dataclass(frozen=True)
class Estimate:
    """Values (N,) or (N, components), with one standard deviation if the model gives it."""

    value: Array
    std: Array | None = None


@dataclass(frozen=True, eq=False)
class Deferred:
    """An array that `make` computes when it is read."""

    shape: tuple[int, ...]
    make: Callable[[], Array]

    def __getitem__(self, frames: slice, /) -> Array:
        return np.broadcast_to(self.make(), self.shape)[frames]


@dataclass(frozen=True, eq=False)
class ParametricModel(ABC):
    """Fields on `mesh` at `times` as functions of the parameters in `space`.

    `positive` names the fields that the training data show to be above zero; so are predictions.
    """

    kind: ClassVar[str]
    mesh: Mesh
    fields: dict[str, FieldInfo]
    space: ParameterSpace
    times: Array
    time_units: str
    positive: tuple[str, ...]

    def mean(
        self,
        name: str,
        parameters: Parameters,
        sites: Sites = ALL,
        frame: int = -1,
        uncertainty: bool = True,
    ) -> Estimate:
        """A field at `sites`: its equilibrium on toroidal data, else one frame."""
        query = self.space.query(parameters)
        return self._mean(self._known(name), query, sites, frame, uncertainty)

    def fluctuation(
        self, name: str, parameters: Parameters, sites: Sites = ALL, uncertainty: bool = True
    ) -> Estimate:
        """The toroidal standard deviation of a field at `sites`."""
        if not self.mesh.toroidal:
            raise ModescopeError("Fluctuations are taken over toroidal planes, and this has none.")
        return self._fluctuation(
            self._known(name), self.space.query(parameters), sites, uncertainty
        )

    @abstractmethod
    def _mean(self, name: str, query: Array, sites: Sites, frame: int, std: bool) -> Estimate:
        """`mean` at a `query` in the unit box."""

    def _fluctuation(self, name: str, query: Array, sites: Sites, std: bool) -> Estimate:
        """`fluctuation` at a `query` in the unit box; models of toroidal data have one."""
        raise NotImplementedError

    @abstractmethod
    def predict(self, parameters: Parameters) -> Run:
        """The run at `parameters`, in physical units. Each field is computed when it is read."""

    def nearest_frame(self, time: float) -> int:
        return int(np.abs(self.times - time).argmin())

    def to_tree(self) -> Tree:
        return {
            "mesh": self.mesh,
            "fields": self.fields,
            "space": self.space.to_tree(),
            "times": self.times,
            "time_units": self.time_units,
            "positive": self.positive,
        }

    @staticmethod
    def _described_by(
        tree: Tree,
    ) -> tuple[Mesh, dict[str, FieldInfo], ParameterSpace, Array, str, tuple[str, ...]]:
        space = ParameterSpace.from_tree(tree["space"])
        times = tree["times"], tree["time_units"]
        return tree["mesh"], tree["fields"], space, *times, tuple(tree["positive"])

    def _shape(self, name: str) -> tuple[int, ...]:
        """The shape of all frames of a field."""
        info = self.fields[self._known(name)]
        planes = () if self.mesh.phi is None else (len(self.mesh.phi),)
        components = (info.components,) if info.components else ()
        return (len(self.times), *planes, len(self.mesh.sites(info.location)), *components)

    def _known(self, name: str) -> str:
        if name not in self.fields:
            raise ModescopeError(
                f"The model has no field {name!r}. Choose from {', '.join(self.fields)}."
            )
        return name

    def _checked(self, name: str, values: Array) -> Array:
        """`values`, unless a solver could not start from them."""
        low, high = values.min(), values.max()
        if not np.isfinite([low, high]).all() or (name in self.positive and low <= 0):
            fault = "positive" if np.isfinite([low, high]).all() else "finite"
            raise ModescopeError(
                f"The predicted {name} is not {fault} everywhere. Choose parameters nearer to the "
                "training runs."
            )
        return values

    def _run(
        self,
        parameters: Parameters,
        fields: Mapping[str, Frames],
        notes: Sequence[str] = (),
        provenance: Mapping[str, str] | None = None,
        **statistics: Any,
    ) -> Run:
        warnings = self.space.warnings(parameters)
        attributes = {"content": "prediction", "model": self.kind, **(provenance or {})}
        if warnings:
            attributes["warnings"] = " ".join(warnings)
        return Run(
            "prediction",
            self.space.complete(parameters),
            self.times,
            fields,
            self.fields,
            attributes=attributes,
            notes=(*warnings, *notes),
            time_units=self.time_units,
            **statistics,
        )


def chosen_fields(dataset: Dataset, names: Sequence[str] | None) -> dict[str, FieldInfo]:
    return {name: dataset.field(name) for name in names or dataset.fields}

"""Sensor models that estimate together: their mean, and the spread between them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import ArrayLike

from modescope.core.arrays import Array
from modescope.core.data.frames import LazyFrames
from modescope.core.data.mesh import Mesh
from modescope.core.data.run import FieldInfo, Run
from modescope.core.errors import ModescopeError
from modescope.core.models.sensing.estimate import Estimate, Expanded
from modescope.core.models.sensing.flags import Flag
from modescope.core.models.sensing.model import SensorModel
from modescope.core.models.sensing.sensor import Sensor, sensor_names
from modescope.core.models.sensing.space import Space
from modescope.core.models.sensing.study import SensorStudy
from modescope.core.models.storage import Tree

SHARED = ("family", "samples")
"""The parts of a live method that all members have in common, and that are saved once."""


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Models of one dataset. Its readings are those of all `sensors`, member after member."""

    members: tuple[SensorModel, ...]
    kind = "ensemble"

    @property
    def sensors(self) -> tuple[Sensor, ...]:
        return tuple(sensor for member in self.members for sensor in member.sensors)

    @property
    def description(self) -> str:
        kind = "SHRED" if self.members[0].kind == "shred" else "live"
        return (
            f"Mean of {len(self.members)} {kind} models, "
            f"which together read {len(self.sensors)} sensors"
        )

    @property
    def mesh(self) -> Mesh:
        return self.members[0].mesh

    @property
    def fields(self) -> dict[str, FieldInfo]:
        return self.members[0].fields

    def estimate(
        self, times: ArrayLike, readings: ArrayLike, parameters: Mapping[str, float] | None = None
    ) -> "EnsembleEstimate":
        """As `SensorModel.estimate`, with a column of `readings` for each of `sensors`."""
        values = np.asarray(readings, float)
        if values.shape[1:] != (len(self.sensors),):
            raise ModescopeError(
                f"The readings have shape {values.shape}. Give {len(self.sensors)} columns."
            )
        edges = pairwise(accumulate((len(member.sensors) for member in self.members), initial=0))
        estimates = [
            member.estimate(times, values[:, start:stop], parameters)
            for member, (start, stop) in zip(self.members, edges, strict=True)
        ]
        return EnsembleEstimate(self, tuple(estimates))

    def estimate_run(
        self, study: SensorStudy, run: Run, noisy: bool = False, seed: int = 0
    ) -> "EnsembleEstimate":
        """Every member's estimate of a simulated run."""
        estimates = [
            study.estimate(member, run, study.readings(run, member.sensors, noisy, seed + order))
            for order, member in enumerate(self.members)
        ]
        return EnsembleEstimate(self, tuple(estimates))

    def to_tree(self) -> Tree:
        members = {str(order): member.own_tree() for order, member in enumerate(self.members)}
        for member in members.values():
            shared = {key: member["method"].pop(key) for key in SHARED if key in member["method"]}
        return {"space": self.members[0].space.to_tree(), "shared": shared, "members": members}


@dataclass(frozen=True, eq=False)
class EnsembleEstimate:
    """The mean of the `members`' estimates, and the standard deviation between them.

    That spread shows how much the choice of sensors matters. It is no error bar: all members
    share the training runs, and so their mistakes. Each member's own `std` is one.
    """

    model: Ensemble
    members: tuple[Estimate, ...]

    @property
    def times(self) -> Array:
        return self.members[0].times

    @property
    def space(self) -> Space:
        return self.members[0].space

    @cached_property
    def coefficients(self) -> dict[str, Array]:
        return {
            name: np.mean([member.coefficients[name] for member in self.members], axis=0)
            for name in self.model.fields
        }

    def frame(self, name: str, index: int) -> Array:
        return self.space.expand(name, self.coefficients[name][index])

    def std(self, name: str, index: int) -> Array:
        """The standard deviation between the members in each cell."""
        space = self.space
        rows = np.array([member.coefficients[name][index] for member in self.members])
        apart = (rows - rows.mean(axis=0)) @ space.pods[name].modes_
        variance = np.einsum("ij,ij->j", apart, apart, dtype=float) / max(1, len(rows) - 1)
        return np.asarray(np.sqrt(variance).reshape(space.shape(name)), apart.dtype)

    def means(self, name: str) -> Array:
        """(n,) or (n, components): the volume average of the mean field."""
        return self.space.means(name, self.coefficients[name])

    @cached_property
    def flags(self) -> tuple[Flag, ...]:
        """The members' flags, with sensors numbered as in the ensemble."""
        names, flags, first = sensor_names(self.model.sensors), [], 0
        for order, member in enumerate(self.members, 1):
            own = sensor_names(member.model.sensors)
            for flag in member.flags:
                sensor, text = flag.sensor, flag.message
                if sensor is not None:
                    sensor, text = first + sensor, text.replace(own[sensor], names[first + sensor])
                flags.append(replace(flag, sensor=sensor, message=f"Member {order}: {text}"))
            first += len(own)
        return tuple(flags)

    def series(self) -> dict[str, Array]:
        return {
            "readings": np.hstack([member.readings for member in self.members]),
            "flags": np.bitwise_or.reduce([member.flag_bits for member in self.members]),
        }

    def to_run(self, name: str = "ensemble") -> Run:
        """The mean as a run, with the spread between the members as its `std`."""
        space, count = self.space, len(self.times)
        messages = [flag.message for flag in self.flags]
        attributes: dict[str, str | float] = {
            "content": "prediction",
            "model": self.model.description,
            "std_meaning": "standard deviation between the members, not a calibrated error",
            **({"flags": "\n".join(messages)} if messages else {}),
        }
        parameters = {
            key: float(np.median([member.parameters[key].value[-1] for member in self.members]))
            for key in space.parameter_names
        }
        return Run(
            name,
            parameters,
            self.times,
            {field: Expanded(space, field, self.coefficients[field]) for field in space.fields},
            space.fields,
            std={
                f: LazyFrames((count, *space.shape(f)), partial(self.std, f)) for f in space.fields
            },
            attributes=attributes,
            notes=tuple(messages),
            time_units=space.time_units,
        )

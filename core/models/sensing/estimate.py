"""What a sensor model makes of a log of readings."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.frames import LazyFrames
from modescope.core.data.run import Run
from modescope.core.models.sensing.belief import Spread
from modescope.core.models.sensing.flags import KINDS, Flag, describe
from modescope.core.models.sensing.sensor import sensor_names
from modescope.core.models.sensing.space import Space
from modescope.core.models.sensing.summaries import Summary, summarise

if TYPE_CHECKING:
    from modescope.core.models.sensing.model import SensorModel

Z_90 = 1.645
"""The truth should lie within this many standard deviations nine times in ten."""


@dataclass(frozen=True, eq=False)
class Interval:
    """An estimate at each time (n,), between the ends of its 90% interval."""

    value: Array
    low: Array
    high: Array


@dataclass(frozen=True, eq=False)
class Estimate:
    """The `states` (n, K) estimated from `readings` (n, S) at `times` (n,).

    clock: (n,) each row's time in the training runs, where these share a clock; else None.
    Everything else is computed when asked for.
    """

    model: "SensorModel"
    times: Array
    readings: Array
    states: Array
    spread: Spread
    doubts: dict[str, Array]
    clock: Array | None

    @property
    def space(self) -> Space:
        return self.model.space

    @cached_property
    def coefficients(self) -> dict[str, Array]:
        """(n, rank) POD coefficients of each field."""
        return {name: self.states[:, part] for name, part in self.space.columns.items()}

    def frame(self, name: str, index: int) -> Array:
        """(N,) or (N, components): one field at one time, in its units."""
        return self.space.expand(name, self.coefficients[name][index])

    def std(self, name: str, index: int) -> Array:
        """The calibrated standard deviation of `frame`'s error, truncation included."""
        space = self.space
        deviation = cell_deviation(space, name, self.scatter(index))
        return (self.model.std_scales[name] * deviation).reshape(space.shape(name))

    def scatter(self, index: int) -> Array:
        """(M, K) vectors whose summed squares are the expected squared error, uncalibrated."""
        return self.spread.scatter(range(len(self.times))[index], self.states[index])

    def means(self, name: str) -> Array:
        """(n,) or (n, components): the volume average of a field."""
        return self.space.means(name, self.coefficients[name])

    @cached_property
    def parameters(self) -> dict[str, Interval]:
        """Each parameter as the readings so far tell it."""
        names = self.space.parameter_names
        values = self.spread.parameters() if names else np.zeros((3, 0, 0))
        return {name: Interval(*values[:, :, column]) for column, name in enumerate(names)}

    @cached_property
    def summaries(self) -> tuple[Summary, ...]:
        """The drop of each pressure and the peak of each other scalar field, with their errors."""
        return summarise(self)

    @cached_property
    def flags(self) -> tuple[Flag, ...]:
        """Reasons to distrust some rows. Empty when the readings are like those in training."""
        return describe(self)

    @property
    def flag_bits(self) -> Array:
        """(n,) zero for a sound row; else bit i is set for a flag of kind `flags.KINDS[i]`."""
        bits = np.zeros(len(self.times), np.uint8)
        for flag in self.flags:
            bits[flag.rows] |= 1 << KINDS.index(flag.kind)
        return bits

    @property
    def remarks(self) -> list[str]:
        """What was handled, and is worth knowing: gaps, and a log that starts in mid-flow."""
        gaps = np.isnan(self.readings).sum(axis=0)
        remarks = [
            f"{name} has no reading in {count} of {len(self.times)} rows."
            for name, count in zip(sensor_names(self.model.sensors), gaps, strict=True)
            if count
        ]
        if remarks and self.model.network and not self.model.network.takes_gaps:
            remarks.append("The paper's recipe knows no gaps: the live estimator fills those rows.")
        if self.clock is not None:
            shift = self.clock[-1] - self.times[-1]
            if abs(shift) > 3 * self.model.screen.step:
                remarks.append(
                    f"The first row is best matched by t = {self.times[0] + shift:.4g} of the "
                    "training runs."
                )
        return remarks

    def to_run(self, name: str = "estimate") -> Run:
        """A run with one frame per row, each computed when it is read."""
        space = self.space
        frames = {field: Expanded(space, field, self.coefficients[field]) for field in space.fields}
        std = {field: LazyFrames(frames[field].shape, partial(self.std, field)) for field in frames}
        messages = [flag.message for flag in self.flags]
        attributes: dict[str, str | float] = {
            "content": "prediction",
            "model": self.model.description,
            "sensors": " ".join(map(str, self.model.sensors)),
        }
        if messages:
            attributes["flags"] = "\n".join(messages)
        parameters = {key: float(found.value[-1]) for key, found in self.parameters.items()}
        return Run(
            name,
            parameters,
            self.times,
            frames,
            space.fields,
            std=std,
            attributes=attributes,
            notes=(*messages, *self.remarks),
            time_units=space.time_units,
        )

    def series(self) -> dict[str, Array]:
        """What is known for each row beside the fields, by its name in a run file."""
        series = {"readings": self.readings, "flags": self.flag_bits}
        if self.clock is not None:
            series["training_time"] = self.clock
        for name, found in self.parameters.items():
            series |= {f"estimates/{name}/{key}": values for key, values in vars(found).items()}
        for summary in self.summaries:
            group = f"summaries/{summary.field}_{summary.kind}"
            series |= {f"{group}/value": summary.value, f"{group}/std": summary.std}
        return series


class Expanded:
    """Frames that are expanded a block at a time, which reads the modes once for all."""

    def __init__(self, space: Space, name: str, coefficients: Array) -> None:
        self.shape = (len(coefficients), *space.shape(name))
        self.space, self.name, self.coefficients = space, name, coefficients

    def __getitem__(self, frames: slice, /) -> Array:
        return self.space.expand(self.name, self.coefficients[frames])


def cell_deviation(space: Space, name: str, scatter: Array) -> Array:
    """The standard deviation that `scatter` (M, K) and truncation give to each entry of a frame."""
    modes = space.pods[name].modes_
    vectors = scatter[:, space.columns[name]].astype(modes.dtype)
    if len(vectors) > len(modes):
        vectors = np.asarray(np.linalg.qr(vectors, "r"))
    errors = vectors @ modes
    # Squares are in double precision: that of a density in m^-3 overflows single.
    variance = np.einsum("ij,ij->j", errors, errors, dtype=float) + space.truncation[name]
    return np.asarray(np.sqrt(variance), modes.dtype)

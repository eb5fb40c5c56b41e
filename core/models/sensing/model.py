"""A fitted sensor model, and its use on a whole log or one reading at a time."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from modescope.core.data.mesh import Mesh
from modescope.core.data.run import FieldInfo
from modescope.core.errors import ModescopeError
from modescope.core.models.sensing.belief import Method
from modescope.core.models.sensing.estimate import Estimate
from modescope.core.models.sensing.network import Network
from modescope.core.models.sensing.screening import Screen, Watch
from modescope.core.models.sensing.sensor import Sensor
from modescope.core.models.sensing.space import Space
from modescope.core.models.storage import Tree

MAX_ROWS = 200_000


@dataclass(frozen=True, eq=False)
class SensorModel:
    """From readings to fields: by a live `method`, or by a SHRED `network`.

    A SHRED model keeps the live method too, which checks the readings, estimates the parameters
    and says how far the network's answer may be from the truth.
    """

    space: Space
    sensors: tuple[Sensor, ...]
    screen: Screen
    method: Method
    network: Network | None
    calibrate: Callable[["SensorModel"], dict[str, float]]

    @property
    def kind(self) -> str:
        return "live" if self.network is None else "shred"

    @property
    def description(self) -> str:
        return self.network.description if self.network else f"Live: {self.method.description}"

    @property
    def mesh(self) -> Mesh:
        return self.space.mesh

    @property
    def fields(self) -> dict[str, FieldInfo]:
        return self.space.fields

    @cached_property
    def std_scales(self) -> dict[str, float]:
        """The factor on each field's standard deviation that makes it right on runs left out."""
        return self.calibrate(self)

    def estimate(
        self,
        times: ArrayLike,
        readings: ArrayLike,
        parameters: Mapping[str, float] | None = None,
        *,
        on_clock: bool = False,
    ) -> Estimate:
        """Estimate each row of `readings` (n, sensors) from it and the rows before it.

        times: (n,) increasing, at any rate. readings: NaN where missing or switched off.
        parameters: those that are known. on_clock: the times are certainly those of the training
        runs, so that no other start need be considered; this is several times faster.
        """
        return self.stream(parameters, on_clock=on_clock).feed(times, readings)

    def stream(
        self, parameters: Mapping[str, float] | None = None, *, on_clock: bool = False
    ) -> "Stream":
        """Begin a log that arrives a reading at a time."""
        return Stream(self, parameters or {}, on_clock)

    def to_tree(self) -> Tree:
        return {"space": self.space.to_tree(), **self.own_tree()}

    def own_tree(self) -> Tree:
        """All but the mesh and the bases."""
        return {
            "sensors": [asdict(sensor) for sensor in self.sensors],
            "screen": self.screen.to_tree(),
            "method_name": self.method.name,
            "method": self.method.to_tree(),
            "network": self.network and self.network.to_tree(),
            "std_scales": self.std_scales,
        }


class Stream:
    """One log in progress. Feeding it in any pieces gives what `estimate` gives at once."""

    def __init__(self, model: SensorModel, parameters: Mapping[str, float], on_clock: bool) -> None:
        self.model, self.last_time = model, -np.inf
        names = model.space.parameter_names
        for name, value in parameters.items():
            if name not in names or not np.isfinite(value):
                raise ModescopeError(
                    f"{name}={value} cannot be given. The model's parameters are: "
                    f"{', '.join(names) or 'none'}."
                )
        known = {names.index(name): float(value) for name, value in parameters.items()}
        self._watch = Watch(model.screen)
        self._follower = model.method.follow(known, on_clock)
        self._network = model.network.follow(parameters) if model.network else None

    def step(self, time: float, reading: ArrayLike) -> Estimate:
        """Take one reading of each sensor. The estimate has one row."""
        return self.feed([time], np.asarray(reading)[None])

    def feed(self, times: ArrayLike, readings: ArrayLike) -> Estimate:
        """Take the next rows."""
        clock, values = np.array(times, float), np.array(readings, float)
        expected = (clock.size, len(self.model.sensors))
        if clock.ndim != 1 or values.shape != expected or not 0 < clock.size <= MAX_ROWS:
            raise ModescopeError(
                f"The readings have shape {values.shape}, for {expected[0]} times and "
                f"{expected[1]} sensors. Give 1 to {MAX_ROWS} times, each with a row of readings."
            )
        if not (
            np.isfinite(clock[-1]) and clock[0] > self.last_time and all(clock[1:] > clock[:-1])
        ):
            raise ModescopeError("The times must be finite and increasing. Sort the readings.")
        self.last_time = clock[-1]
        doubts = self._watch.feed(clock, values)
        sound = np.where(doubts["range"] | doubts["stuck"], np.nan, values)
        belief = self._follower.feed(clock, sound)
        states = belief.states
        if self._network is not None:
            answers, usable = self._network.feed(clock, sound)
            # A network has never seen what comes after its runs.
            usable &= ~belief.doubts.get("late", np.False_)
            states = np.where(usable[:, None], answers, states)
        doubts |= belief.doubts
        return Estimate(self.model, clock, values, states, belief.spread, doubts, belief.clock)

"""A point sensor."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from modescope.core.errors import ModescopeError

MAX_SENSORS = 500


@dataclass(frozen=True)
class Sensor:
    """Reads `field` (its `component`, if a vector) in the cell nearest to `position`.

    The reading y follows the true value x as  response_time dy/dt = x + bias - y,  and carries
    white noise of standard deviation `noise`. `noise` and `bias` are in the field's units. A
    `noise` of None means unknown: about 0.5% of the field's training range, or less.
    """

    field: str
    position: tuple[float, ...]
    component: int | None = None
    noise: float | None = None
    bias: float = 0.0
    response_time: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "position", tuple(float(x) for x in self.position))
        if len(self.position) not in (2, 3) or not all(map(math.isfinite, self.position)):
            raise ModescopeError(
                f"A sensor's position must be two or three finite numbers, not {self.position}."
            )
        for what, value in (("noise", self.noise or 0.0), ("response time", self.response_time)):
            if not 0 <= value < math.inf:
                raise ModescopeError(f"A sensor's {what} must be zero or positive, not {value}.")
        if not math.isfinite(self.bias):
            raise ModescopeError(f"A sensor's bias must be a finite number, not {self.bias}.")

    def __str__(self) -> str:
        component = "" if self.component is None else f"[{self.component}]"
        return f"{self.field}{component}@{','.join(f'{x:g}' for x in self.position)}"


def sensor_names(sensors: Sequence[Sensor]) -> list[str]:
    """Names by field and order: T1, T2, U1, T3."""
    seen: Counter[str] = Counter()
    names = []
    for sensor in sensors:
        seen[sensor.field] += 1
        names.append(f"{sensor.field}{seen[sensor.field]}")
    return names

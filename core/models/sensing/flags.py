"""Saying why an estimate should not be trusted."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from modescope.core.arrays import Array
from modescope.core.models.sensing.sensor import sensor_names

if TYPE_CHECKING:
    from modescope.core.models.sensing.estimate import Estimate

KINDS = ("range", "stuck", "unlike", "beyond", "late")
_ZERO_CELSIUS = 273.15


@dataclass(frozen=True, eq=False)
class Flag:
    """One doubt, about the `rows` (n,) it marks, and about one `sensor` (by index) or all.

    kind: "range" (far outside the training readings), "stuck", "unlike" (no training run reads
    so), "beyond" (a parameter outside the scan) or "late" (outside the training runs' times).
    """

    kind: str
    sensor: int | None
    rows: Array
    message: str


def describe(estimate: "Estimate") -> tuple[Flag, ...]:
    """One flag for each kind and sensor that marks any row."""
    flags = []
    for kind in KINDS:
        marks = estimate.doubts.get(kind, np.zeros(0, bool))
        for sensor, rows in enumerate(marks.T) if marks.ndim == 2 else [(None, marks)]:
            if rows.any():
                flags.append(Flag(kind, sensor, rows, _message(estimate, kind, sensor, rows)))
    return tuple(flags)


def _message(estimate: "Estimate", kind: str, sensor: int | None, rows: Array) -> str:
    model, times = estimate.model, estimate.times[rows]
    when = f"from t = {times[0]:g} to {times[-1]:g}" if len(times) > 1 else f"at t = {times[0]:g}"
    when += f" ({len(times)} of {len(rows)} rows)"
    if kind == "late":
        return (
            f"The readings {when} lie past the end of the shortest training run, or before the "
            "latest start. The estimate there stays at the nearest state known from training."
        )
    if kind == "beyond":
        names = " or ".join(model.space.parameter_names) or "what sets the runs apart"
        return (
            f"The value of {names} seems to lie outside the range of the training runs {when}. "
            "The estimate is an extrapolation, and may be far off."
        )
    if sensor is None:
        return f"The readings are unlike any in training {when}. Check the sensors and their order."
    name = sensor_names(model.sensors)[sensor]
    units = model.fields[model.sensors[sensor].field].units
    value, trained = np.median(estimate.readings[rows, sensor]), model.screen.readings[:, sensor]
    if kind == "stuck":
        return (
            f"{name} looks stuck: it stays at {value:g} {units} for longer than any training run "
            f"does there. It is ignored {when}."
        )
    if kind == "unlike":
        return (
            f"{name} is unlike any training run {when}. Check its position, bias and noise, the "
            "order of the columns and the unit of time."
        )
    margin, advice = model.screen.margin[sensor], "Check its units and position."
    kelvin = value + _ZERO_CELSIUS
    if units in ("K", "") and trained.min() - margin < kelvin < trained.max() + margin:
        advice = f"It looks like Celsius for kelvin: if so, head its column '{name} [°C]'."
    return (
        f"{name} is out of range: it reads {value:g}, and the training runs {trained.min():g} to "
        f"{trained.max():g} {units}. It is ignored {when}. {advice}"
    )

"""The runs in parameter space, and the network's error against its rank."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from modescope.core.analysis.rank_sweep import RankSweep
from modescope.core.data.dataset import Dataset
from modescope.core.data.run import SPLITS
from modescope.core.figures.charts import Chart, Colour, Curve, with_units
from modescope.core.models.parametric import Surrogate
from modescope.core.models.parametric.space import ParameterSpace

_MARGIN = 0.15
_SPLIT_COLOURS: dict[str, Colour] = {"train": "faint", "validation": 2, "test": 1}


@dataclass(frozen=True)
class Dial:
    """The travel of one parameter's slider: all runs, and a little beyond."""

    name: str
    low: float
    high: float
    log: bool
    trained: tuple[float, float]

    @classmethod
    def all_of(cls, dataset: Dataset, space: ParameterSpace) -> list[Self]:
        """For the parameters that vary in training."""
        dials = []
        for number in np.flatnonzero(space.varying):
            values = dataset.parameters()[:, number]
            low, high = float(values.min()), float(values.max())
            trained = float(space.low[number]), float(space.high[number])
            # Ratios also keep a far test run from squeezing the training runs into a corner.
            squeezed = high > 10 * low and high > 2 * trained[1]
            if log := low > 0 and (bool(space.logarithmic[number]) or squeezed):
                factor = (high / low) ** (_MARGIN / 2)
                low, high = low / factor, high * factor
            else:
                step = _MARGIN * (high - low)
                low, high = max(low - step, low / 2 if low >= 0 else -np.inf), high + step
            dials.append(cls(space.names[number], low, high, log, trained))
        return dials

    def value(self, position: float) -> float:
        """At `position` from 0 to 1, with no more digits than a slider can tell apart."""
        position = min(max(position, 0), 1)
        if self.log:
            return float(f"{self.low * (self.high / self.low) ** position:.3g}")
        digits = 2 - int(np.floor(np.log10((self.high - self.low) / 2)))
        return round(self.low + position * (self.high - self.low), digits)

    def text(self, value: float) -> str:
        """With five digits, or more where the travel is short beside the values."""
        narrowness = max(-self.low, self.high) / (self.high - self.low)
        return f"{value:.{max(5, 4 + int(np.log10(narrowness)))}g}"

    def position(self, value: float) -> float:
        value = min(max(value, self.low), self.high)
        if self.log:
            return float(np.log(value / self.low) / np.log(self.high / self.low))
        return (value - self.low) / (self.high - self.low)

    def to_axis(self, value: float) -> float:
        """Where a plot draws `value`; one beyond the travel is drawn at its end."""
        value = min(max(value, self.low), self.high)
        return float(np.log10(value)) if self.log else value

    def from_axis(self, place: float) -> float:
        low, high = self.to_axis(self.low), self.to_axis(self.high)
        return self.value((place - low) / (high - low))


def runs_chart(
    dataset: Dataset,
    across: Dial,
    up: Dial | None,
    suggestion: Mapping[str, float] | None = None,
) -> Chart:
    """The runs by split in the plane of two parameters, or on the line of one."""
    x, y = (dataset.parameter_names.index(dial.name) for dial in (across, up or across))
    bottom, top = up.trained if up else (-0.6, 0.6)
    box_x = np.array(across.trained)[[0, 1, 1, 0, 0]]
    curves = [
        Curve(
            "training box",
            box_x,
            np.array([bottom, top])[[0, 0, 1, 1, 0]],
            "faint",
            "dashed",
            legend=False,
        )
    ]
    for split in SPLITS:
        if runs := dataset.split(split):
            values = dataset.parameters(runs)
            heights = values[:, y] if up else np.zeros(len(runs))
            curves.append(Curve(split, values[:, x], heights, _SPLIT_COLOURS[split], "points"))
    if suggestion:
        place = np.array([[suggestion[across.name]], [suggestion[up.name] if up else 0]])
        curves.append(Curve("suggested", place[0], place[1], 3, "points"))
    return Chart(
        "Runs, and the query: drag it",
        across.name,
        up.name if up else "",
        curves,
        log_x=across.log,
        log_y=bool(up and up.log),
        y_range=(up.low, up.high) if up else (-1, 1),
        x_range=(across.low, across.high),
    )


def with_errors(chart: Chart, model: Surrogate, field: str) -> Chart:
    """The `runs_chart` of a single parameter, with the error on each training run left out."""
    values, misses = (
        model.space.values[:, model.space.varying][:, 0],
        model.cross_validation[field].misses,
    )
    order, top = np.argsort(values), float(np.nanmax(misses))
    curves = [Curve("error if left out", values[order], misses[order]), *chart.curves[1:]]
    label = with_units(f"RMS error of {field}", model.fields[field].units)
    return replace(chart, y_label=label, curves=curves, y_range=(0, top or 1))


def sweep_chart(sweep: RankSweep, space: Literal["reduced", "full"]) -> Chart:
    """One side of the plasma paper's figure 5. In the full space, dashes are the projection."""
    curves = []
    for colour, (name, errors) in enumerate(getattr(sweep, space).items()):
        curves.append(Curve(name, sweep.ranks, 100 * errors, colour))
        if space == "full":
            floor = 100 * sweep.floor[name]
            curves.append(
                Curve(f"{name} floor", sweep.ranks, floor, colour, "dashed", legend=False)
            )
    title = f"{space.capitalize()} space, {sweep.split} runs"
    title += "; dashed: projection alone" * (space == "full")
    return Chart(title, "rank k", "error [% of the norm]", curves, log_x=True, log_y=True)

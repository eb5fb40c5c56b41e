"""Truth, estimate and error as three layers, and their figures as text."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from modescope.core.analysis.canvas import scalar_part
from modescope.core.analysis.scores import Errors
from modescope.core.arrays import Array
from modescope.core.data.run import FieldInfo, Run
from modescope.core.figures.charts import Layer, Scale, round_up, typeset, with_units
from modescope.gui.state.state import State
from modescope.gui.state.view import View


@dataclass(frozen=True)
class Comparison:
    """The view at one moment, so that a worker can go on making layers from it."""

    run: Run
    view: View
    info: FieldInfo
    scale: Scale
    error_scale: Scale
    toroidal: bool

    @classmethod
    def of(cls, state: State, errors: Errors | None = None) -> "Comparison":
        """`errors` are the estimate's over the whole run, if they are known."""
        scale, info = state.field_scale(), state.info
        # Tied to the field's range and not to the error, so that an error is seen to shrink.
        limit = round_up(0.08 * (scale.high - scale.low))
        if errors and (typical := errors.mean("physical")) > 0:
            # It falls by whole decades where the map would be blank.
            limit /= 10 ** min(5, max(0, math.ceil(math.log10(limit / (30 * typical)))))
        if info.components and state.view.component is None:
            label = with_units(f"|Δ{state.view.field}|", info.units)
            error_scale = Scale(label, label, 0, limit, "magma")
        else:
            label = with_units(f"Δ{state.quantity}", info.units)
            error_scale = Scale.signed(label, label, limit)
        return cls(state.run, state.view, info, scale, error_scale, state.dataset.mesh.toroidal)

    def layers(
        self, name: str, truth: Array | None, estimate: Array | None, frame: int
    ) -> list[Layer]:
        """`name` titles the estimate."""
        where = f"{self.run.name} ({self.run.split}), time "
        where += in_units(self.run.times[frame], self.run.time_units, digits=6)
        difference = None if truth is None or estimate is None else estimate - truth
        return [
            self.layer(f"Truth · {where if truth is not None else 'reading…'}", truth, self.scale),
            self.layer(name, estimate, self.scale),
            self.layer("Error · estimate minus truth", difference, self.error_scale),
        ]

    def layer(self, title: str, snapshot: Array | None, scale: Scale) -> Layer:
        if snapshot is not None:
            snapshot = scalar_part(snapshot, self.info.components, self.view.component)
        return Layer(title, snapshot, scale, self.info.location)

    def animation(
        self, name: str, estimate: Callable[[int], Array]
    ) -> Callable[[int], list[Layer]]:
        def layers_at(index: int) -> list[Layer]:
            frame = self.run.frame(self.view.field, index)
            truth = frame[self.view.plane] if self.toroidal else frame
            return self.layers(name, truth, estimate(index), index)

        return layers_at


def percent(value: float) -> str:
    if math.isnan(value):
        return "–"
    return "<0.01%" if value < 1e-4 else ">990%" if value > 9.9 else f"{100 * value:.3g}%"


def in_units(value: float, units: str, digits: int = 3) -> str:
    return f"{value:.{digits}g} {typeset(units)}".strip()


def describe_errors(errors: Errors, snapshot: int, units: str) -> str:
    return (
        f"{in_units(errors.physical[snapshot], units)} RMS, {percent(errors.relative[snapshot])} "
        f"relative L2, {percent(errors.fluctuation[snapshot])} of the fluctuation"
    )

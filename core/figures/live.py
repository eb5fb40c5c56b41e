"""What the Parameters and Restart panels show: a prediction that follows the sliders."""

from dataclasses import dataclass, replace

import numpy as np

from modescope.core.analysis import accuracy
from modescope.core.analysis.moments import Moments
from modescope.core.analysis.profiles import Line
from modescope.core.arrays import Array
from modescope.core.data.run import Run
from modescope.core.figures.charts import Chart, Layer, Scale
from modescope.core.figures.comparing import colour_limit, written
from modescope.core.figures.profiles import MODEL_NAMES, Quantity
from modescope.core.models.parametric import ParametricModel, Surrogate
from modescope.core.models.parametric.space import Parameters

_LARGEST = 1e35  # Beyond this, single precision cannot hold a value with its band.


@dataclass(frozen=True)
class Showing:
    layers: list[Layer]
    charts: list[Chart]
    captions: list[str]


class LivePrediction:
    """Predictions one after another, on colour scales that hold still while the values fit."""

    def __init__(self) -> None:
        self._held: dict[str, Array] = {}

    @staticmethod
    def blank(why: str) -> list[Layer]:
        return [Layer(title, None, Scale("", "", 0, 1)) for title in (why, "", "")]

    def picture(
        self,
        model: ParametricModel,
        parameters: Parameters,
        quantity: Quantity,
        line: Line | None,
        time: float,
        run: Run,
        reference: Moments | Array | None,
    ) -> Showing:
        """Three maps and the profiles, beside `reference`: the moments or a frame of `run`."""
        name, source, frame = quantity.field, MODEL_NAMES[model.kind], model.nearest_frame(time)
        estimate = model.mean(name, parameters, frame=frame)
        mean = quantity.scalar(estimate.value)
        if not np.abs(mean).max() < _LARGEST:
            return Showing(self.blank("Too far from the training runs"), [], ["", ""])
        limits = self._limits(quantity.mean_label, mean)
        std = None if estimate.std is None else quantity.scalar(estimate.std)
        spread = 1.0 if std is None else self._limit(f"± {quantity.mean_label}", std)
        layers = [quantity.mean_layer(source, mean, limits), quantity.std_layer(std, spread)]
        truth = reference.mean[name] if isinstance(reference, Moments) else reference
        if quantity.toroidal:
            amplitude = model.fluctuation(name, parameters, uncertainty=False).value
            level = quantity.level(mean, quantity.scalar(amplitude))
            limit = self._limit(quantity.level_label, level)
            layers.append(quantity.level_layer(source, level, limit))
        else:
            simulated = None if truth is None else quantity.scalar(truth)
            layers.append(quantity.mean_layer(f"Simulation {run.name}", simulated, limits))

        charts = []
        if line is not None:
            traces = [quantity.predicted(line, model, parameters, frame)]
            if isinstance(reference, Moments):
                traces.insert(0, quantity.simulated(line, reference, run.name))
            elif reference is not None:
                traces.insert(0, quantity.snapshot(line, reference, run.name))
            charts = [quantity.mean_chart(line, traces), quantity.level_chart(line, traces)]

        score = f"Time {model.times[frame]:.5g} {model.time_units}. " * (len(model.times) > 1)
        # A model of one time predicts averages, or else the last frame.
        shown = model.times[frame] if len(model.times) > 1 else run.times[-1]
        aligned = quantity.toroidal or np.isclose(shown, time, rtol=1e-3, atol=0)
        if truth is not None and run.parameters == parameters and aligned:
            compared = model.mesh, estimate.value, truth, quantity.info.location
            score += (
                f"Against {run.name}: {accuracy.rms_error(*compared):.3g} {quantity.info.units} RMS"
            )
            if np.isfinite(relative := accuracy.relative_error(*compared)):
                score += f", {written(100 * relative, '%')} of its norm"
        elif run.parameters == parameters and not aligned and len(model.times) == 1:
            score += f"This is a final state: go to the last frame of {run.name} to compare"
        expected = ""
        if isinstance(model, Surrogate):
            errors = model.cross_validation[name].describe(quantity.info.units)
            expected = f"A training run left out, on average: {errors}"
        return Showing(layers, charts, [" ".join(score.split()).replace(" .", "."), expected])

    def state_layer(self, quantity: Quantity, values: Array) -> Layer:
        """All planes of a state, or one frame."""
        plain = replace(quantity, toroidal=False)
        return plain.mean_layer("", values, self._limits(plain.mean_label, values))

    def _limits(self, key: str, values: Array) -> Array:
        low, high = float(values.min()), float(values.max())
        held = self._held.get(key)
        if held is None or low < held[0] or high > held[1] or high - low < 0.5 * np.ptp(held):
            room = 0.1 * (high - low)
            bottom = max(low - room, 0) if low >= 0 else low - room
            held = self._held[key] = np.array([bottom, high + room])
        return held

    def _limit(self, key: str, values: Array) -> float:
        return float(self._limits(key, np.array([0, colour_limit(values)]))[1])

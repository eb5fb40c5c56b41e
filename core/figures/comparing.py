"""What the Profiles and Parameters panels show: models beside a run, and a live prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from modescope.core.analysis import accuracy
from modescope.core.analysis.moments import Moments
from modescope.core.analysis.profiles import Line, pressure_factors
from modescope.core.arrays import Array
from modescope.core.data.dataset import Dataset
from modescope.core.data.run import Run
from modescope.core.figures.charts import Chart, Layer, Scale, round_up, with_units
from modescope.core.figures.profiles import MODEL_NAMES, Quantity, Trace, length_chart
from modescope.core.models.parametric import ParametricModel, Surrogate
from modescope.core.models.parametric.space import Parameters
from modescope.core.models.reduction import Reduction

_LARGEST = 1e35  # Beyond this, single precision cannot hold a value with its band.


class RunComparison:
    """One quantity of one toroidal run, beside its truncations and the models' predictions."""

    def __init__(self, run: Run, truth: Moments, quantity: Quantity) -> None:
        self.run, self.truth, self.quantity = run, truth, quantity
        self._errors: dict[ParametricModel, float] = {}
        self._projected: tuple[object, Array] | None = None
        self._traces: dict[ParametricModel, tuple[Line, Trace]] = {}

    def traces(self, line: Line, models: Sequence[ParametricModel]) -> list[Trace]:
        """The simulation, then each model."""
        for model in models:
            if model not in self._traces or self._traces[model][0] is not line:
                self._traces[model] = (
                    line,
                    self.quantity.predicted(line, model, self.run.parameters),
                )
        simulated = self.quantity.simulated(line, self.truth)
        return [simulated, *(self._traces[model][1] for model in models)]

    def truncated(
        self,
        line: Line,
        reduction: Reduction,
        ranks: Sequence[int],
        index: int,
        frame: Array | None,
    ) -> list[Trace]:
        """The run at each of `ranks`, and the `frame` whose fluctuations they approximate."""
        name = self.quantity.field
        pod = reduction.pods[name]
        if self._projected is None or self._projected[0] is not pod:
            self._projected = pod, pod.transform(self.truth.mean[name].ravel())
        by_frame = reduction.coefficients(self.run, name).reshape(
            len(self.run.times), -1, len(pod.modes_)
        )
        ranks = [ranks[0], *dict.fromkeys(min(k, len(pod.modes_)) for k in ranks[1:])]
        traces = self.quantity.truncated(line, pod, self._projected[1], by_frame[index], ranks)
        if frame is not None:
            stored = self.quantity.snapshot(line, frame, "this snapshot")
            traces.append(replace(stored, mean=self.quantity.simulated(line, self.truth).mean))
        return traces

    def table(
        self, line: Line, models: Sequence[ParametricModel]
    ) -> tuple[list[str], list[list[str]]]:
        """Headings and rows: the equilibrium's error, the level at the separatrix, and L_p."""
        quantity, lengths = self.quantity, _factors(self.run, line, self.quantity.field)
        rows = []
        for model, trace in zip((None, *models), self.traces(line, models), strict=True):
            assert trace.mean and trace.amplitude
            level = line.at_separatrix(quantity.level(trace.mean.value, trace.amplitude.value))
            if model is None:
                error, length = np.nan, accuracy.true_length(line, lengths, self.truth)
            else:
                error = 100 * self._error(model)
                length = accuracy.predicted_length(line, lengths, model, self.run.parameters)
            figures = _written(error, "%"), _written(level[-1] if level.size else np.nan)
            rows.append([trace.name, *figures, _written(length)])
        headings = [
            f"{self.run.split} run",
            f"Error of {quantity.mean_name}",
            f"{quantity.level_label} at the separatrix",
            with_units(f"L of {' '.join(lengths)}".strip(), line.mesh.units),
        ]
        return headings, rows

    def layers(self, model: ParametricModel | None, missing: str = "") -> list[Layer]:
        """The simulation's or the `model`'s two maps, on the simulation's scales."""
        quantity, name = self.quantity, self.quantity.field
        mean, level = quantity.maps(self.truth.mean[name], self.truth.fluctuation[name])
        limits, limit, source = np.array([mean.min(), mean.max()]), _upper(level), "Simulation"
        if missing:
            return [quantity.mean_layer(missing, None, limits), quantity.level_layer("", None, 1)]
        if model is not None:
            source = MODEL_NAMES[model.kind]
            mean, level = quantity.maps(
                model.mean(name, self.run.parameters, uncertainty=False).value,
                model.fluctuation(name, self.run.parameters, uncertainty=False).value,
            )
        return [
            quantity.mean_layer(source, mean, limits),
            quantity.level_layer(source, level, limit),
        ]

    def _error(self, model: ParametricModel) -> float:
        if model not in self._errors:
            name = self.quantity.field
            predicted = model.mean(name, self.run.parameters, uncertainty=False).value
            self._errors[model] = accuracy.relative_error(
                model.mesh, predicted, self.truth.mean[name], self.quantity.info.location
            )
        return self._errors[model]


@dataclass(frozen=True)
class Lengths:
    """Decay lengths along `line` of the electron pressure, or where that is unknown, of `field`."""

    dataset: Dataset
    line: Line
    field: str

    @cached_property
    def factors(self) -> tuple[str, ...]:
        return _factors(self.dataset.runs[0], self.line, self.field)

    def why_not(self) -> str:
        if self.dataset.mesh.psi_n is None:
            return "the mesh has no flux function psi_n"
        if not self.factors:
            return "choose a scalar field"
        return "" if self.line.crossings.size else "the line does not cross the separatrix"

    def chart(self, models: Sequence[ParametricModel], truths: Mapping[str, Moments]) -> Chart:
        held_out = self.dataset.split("test", "validation")
        runs = held_out or self.dataset.runs
        pairs = {
            model.kind: accuracy.length_pairs(self.line, self.factors, model, runs, truths)
            for model in models
        }
        inside = np.array([models[0].space.inside(run.parameters) for run in runs])
        split = "held-out" if held_out else "training"
        return length_chart(pairs, inside, " ".join(self.factors), self.line.mesh.units, split)


@dataclass(frozen=True)
class Picture:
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
    ) -> Picture:
        """Three maps and the profiles, beside `reference`: the moments or a frame of `run`."""
        name, source, frame = quantity.field, MODEL_NAMES[model.kind], model.nearest_frame(time)
        estimate = model.mean(name, parameters, frame=frame)
        mean = quantity.scalar(estimate.value)
        if not np.abs(mean).max() < _LARGEST:
            return Picture(self.blank("Too far from the training runs"), [], ["", ""])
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
        aligned = len(model.times) == 1 or np.isclose(model.times[frame], time, rtol=1e-3, atol=0)
        if truth is not None and run.parameters == parameters and aligned:
            compared = model.mesh, estimate.value, truth, quantity.info.location
            score += (
                f"Against {run.name}: {accuracy.rms_error(*compared):.3g} {quantity.info.units} "
                f"RMS, {_written(100 * accuracy.relative_error(*compared), '%')} of its norm"
            )
        expected = ""
        if isinstance(model, Surrogate):
            errors = model.cross_validation[name].describe(quantity.info.units)
            expected = f"A training run left out, on average: {errors}"
        return Picture(layers, charts, [" ".join(score.split()).replace(" .", "."), expected])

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
        return float(self._limits(key, np.array([0, _upper(values)]))[1])


def _factors(run: Run, line: Line, field: str) -> tuple[str, ...]:
    scalars = [
        name
        for name, info in run.info.items()
        if not info.components and info.location == line.location
    ]
    return pressure_factors(scalars) or (field,) * (field in scalars)


def _upper(values: Array) -> float:
    """A colour limit that a few extreme cells do not set."""
    sample = values.ravel()[:: 1 + values.size // 5000]
    sample = sample[np.isfinite(sample)]
    return float(np.quantile(sample, 0.995)) or round_up(sample.max()) if sample.size else 1.0


def _written(value: float, unit: str = "") -> str:
    return f"{value:.3g}{unit}" if np.isfinite(value) else "–"

"""What the Profiles panel shows: models and truncations beside a run."""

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
from modescope.core.figures.charts import Chart, Layer, round_up, with_units
from modescope.core.figures.profiles import MODEL_NAMES, Quantity, Trace, length_chart
from modescope.core.models.parametric import ParametricModel
from modescope.core.models.reduction import Reduction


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
            figures = written(error, "%"), written(level[-1] if level.size else np.nan)
            rows.append([trace.name, *figures, written(length)])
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
        limits, limit, source = (
            np.array([mean.min(), mean.max()]),
            colour_limit(level),
            "Simulation",
        )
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


def _factors(run: Run, line: Line, field: str) -> tuple[str, ...]:
    scalars = [
        name
        for name, info in run.info.items()
        if not info.components and info.location == line.location
    ]
    return pressure_factors(scalars) or (field,) * (field in scalars)


def colour_limit(values: Array) -> float:
    """A colour limit that a few extreme cells do not set."""
    sample = values.ravel()[:: 1 + values.size // 5000]
    sample = sample[np.isfinite(sample)]
    return float(np.quantile(sample, 0.995)) or round_up(sample.max()) if sample.size else 1.0


def written(value: float, unit: str = "") -> str:
    return f"{value:.3g}{unit}" if np.isfinite(value) else "–"

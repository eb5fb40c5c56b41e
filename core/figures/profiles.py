"""Profiles and maps of equilibria and fluctuations: the plasma paper's figures 1 and 6 to 10."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from modescope.core.analysis.canvas import scalar_part
from modescope.core.analysis.moments import Moments, plane_moments, relative_fluctuation
from modescope.core.analysis.profiles import Line
from modescope.core.arrays import Array
from modescope.core.data.run import FieldInfo
from modescope.core.figures.charts import Chart, Colour, Curve, Layer, Scale, Style, with_units
from modescope.core.models.parametric import Estimate, ParametricModel
from modescope.core.models.parametric.space import Parameters
from modescope.core.models.pod import POD

MODEL_NAMES = {"surrogate": "Surrogate", "mlp": "Paper's MLP"}
MODEL_COLOURS = {"surrogate": 0, "mlp": 1}
_OUTSIDE_COLOURS = {"surrogate": 5, "mlp": 4}
_RANK_COLOURS = (2, 3, 6, 7, 8)
BAND_DEVIATIONS = 2


@dataclass(frozen=True)
class Trace:
    """One source's equilibrium and amplitude along a line, each (M,). Either may be missing."""

    name: str
    colour: Colour
    style: Style
    mean: Estimate | None
    amplitude: Estimate | None = None


@dataclass(frozen=True)
class Quantity:
    """The scalar on show: `field`, or a `component` of it, under its `name`.

    `relative` shows its fluctuation as sigma / <f>, which suits a field that is never near zero.
    """

    field: str
    name: str
    info: FieldInfo
    component: int | None = None
    toroidal: bool = True
    relative: bool = False

    @property
    def mean_name(self) -> str:
        return f"⟨{self.name}⟩" if self.toroidal else self.name

    @property
    def mean_label(self) -> str:
        return with_units(self.mean_name, self.info.units)

    @property
    def level_label(self) -> str:
        sigma = f"σ({self.name})"
        return (
            f"{sigma} / {self.mean_name}" if self.relative else with_units(sigma, self.info.units)
        )

    def scalar(self, values: Array) -> Array:
        return scalar_part(values, self.info.components, self.component)

    def level(self, mean: Array, amplitude: Array) -> Array:
        return relative_fluctuation(mean, amplitude) if self.relative else amplitude

    def maps(self, mean: Array, amplitude: Array) -> tuple[Array, Array]:
        """The scalar equilibrium and fluctuation level, from those of the field."""
        return self.scalar(mean), self.level(self.scalar(mean), self.scalar(amplitude))

    def along(self, line: Line, at_sites: Estimate) -> Estimate:
        std = None if at_sites.std is None else line.blend(self.scalar(at_sites.std))
        return Estimate(line.blend(self.scalar(at_sites.value)), std)

    def simulated(self, line: Line, truth: Moments, name: str = "Simulation") -> Trace:
        mean, amplitude = (
            self.along(line, Estimate(maps[self.field][line.sites]))
            for maps in (truth.mean, truth.fluctuation)
        )
        return Trace(name, "ink", "solid", mean, amplitude)

    def predicted(
        self, line: Line, model: ParametricModel, parameters: Parameters, frame: int = -1
    ) -> Trace:
        mean = self.along(line, model.mean(self.field, parameters, line.sites, frame))
        amplitude = None
        if self.toroidal:
            amplitude = self.along(line, model.fluctuation(self.field, parameters, line.sites))
        return Trace(MODEL_NAMES[model.kind], MODEL_COLOURS[model.kind], "solid", mean, amplitude)

    def snapshot(self, line: Line, frame: Array, name: str) -> Trace:
        """Of one frame: its moments over the planes, or where there are none, its values."""
        if not self.toroidal:
            return Trace(name, "ink", "solid", self.along(line, Estimate(frame[line.sites])))
        moments = plane_moments(frame[:, line.sites])
        return Trace(name, "faint", "dotted", *(self.along(line, Estimate(m)) for m in moments))

    def truncated(
        self, line: Line, pod: POD, equilibrium: Array, planes: Array, ranks: Sequence[int]
    ) -> list[Trace]:
        """At each rank, from the coefficients of the `equilibrium` (K,) and of `planes` (P, K).

        The first rank is the slider's. Its name has no number, so that the legend holds still.
        """
        shape = (-1, self.info.components) if self.info.components else (-1,)
        modes = pod.modes_[: max(ranks)]
        modes = modes.reshape(len(modes), *shape)[:, line.sites]
        traces = []
        for order, k in enumerate(ranks):
            mean = (
                np.tensordot(equilibrium[:k], modes[:k], 1) + pod.mean_.reshape(shape)[line.sites]
            )
            amplitude = plane_moments(np.tensordot(planes[:, :k], modes[:k], 1))[1]
            parts = (self.along(line, Estimate(values)) for values in (mean, amplitude))
            colour = _RANK_COLOURS[order % len(_RANK_COLOURS)]
            traces.append(Trace(f"k = {k}" if order else "rank k", colour, "dashed", *parts))
        return traces

    def mean_chart(self, line: Line, traces: Sequence[Trace], log: bool = False) -> Chart:
        title = "Equilibrium" if self.toroidal else "Profile"
        parts = [(trace, trace.mean) for trace in traces if trace.style != "dotted"]
        floor = 0 if self.relative else -np.inf
        return replace(_chart(title, self.mean_label, line, parts, floor), log_y=log)

    def level_chart(self, line: Line, traces: Sequence[Trace]) -> Chart:
        parts: list[tuple[Trace, Estimate | None]] = []
        for trace in traces:
            if (mean := trace.mean) and (sigma := trace.amplitude):
                std = None if sigma.std is None else self.level(mean.value, sigma.std)
                parts.append((trace, Estimate(self.level(mean.value, sigma.value), std)))
        chart = _chart("Fluctuation", self.level_label, line, parts, 0)
        # A truncated mean can pass through zero, and the ratio there must not set the axis.
        peaks = [_peak(c.band[1] if c.band else c.y) for c in chart.curves if c.style != "dashed"]
        top = max(peaks, default=0.0)
        return replace(chart, y_range=(0, top) if top else None)

    def mean_layer(self, source: str, values: Array | None, limits: Array) -> Layer:
        """A map of an equilibrium or a frame, on a scale that spans `limits`."""
        key, label = self.mean_name, self.mean_label
        low, high = float(limits.min()), float(limits.max())
        signed = min(-low, high) > 0.3 * max(-low, high)
        scale = (
            Scale.signed(key, label, max(-low, high)) if signed else Scale(key, label, low, high)
        )
        return Layer(f"{source} · {self.mean_name}", values, scale, self.info.location)

    def level_layer(self, source: str, values: Array | None, limit: float) -> Layer:
        scale = Scale(self.level_label, self.level_label, 0, limit, "magma")
        return Layer(f"{source} · fluctuation", values, scale, self.info.location)

    def std_layer(self, values: Array | None, limit: float) -> Layer:
        label = with_units(f"± {self.mean_name}", self.info.units)
        title = "Uncertainty · 1σ" if values is not None else "No uncertainty from this model"
        return Layer(title, values, Scale(label, label, 0, limit, "cividis"), self.info.location)


def _peak(values: Array) -> float:
    return float(values[np.isfinite(values)].max(initial=0))


def _chart(
    title: str, label: str, line: Line, parts: Sequence[tuple[Trace, Estimate | None]], floor: float
) -> Chart:
    def broken(values: Array) -> Array:
        return np.insert(values, line.gaps, np.nan)

    curves, x = [], broken(line.coordinate)
    for trace, estimate in parts:
        if estimate is None:
            continue
        name, y, band = trace.name, broken(estimate.value), None
        if estimate.std is not None:
            spread = BAND_DEVIATIONS * broken(estimate.std)
            name, band = f"{name} ±2σ", (np.maximum(y - spread, floor), y + spread)
        curves.append(Curve(name, x, y, trace.colour, trace.style, band))
    marks = [(float(place), "separatrix") for place in line.at_separatrix(line.coordinate)]
    return Chart(title, line_label(line), label, curves, marks)


def line_label(line: Line) -> str:
    name = "distance along the line" if line.axis is None else line.mesh.axis_names[line.axis]
    return with_units(name, line.mesh.units)


def length_chart(
    pairs: Mapping[str, Array], inside: Array, of: str, units: str, split: str
) -> Chart:
    """Predicted against simulated decay lengths: `pairs` (runs, 2) by kind of model."""
    curves = []
    for kind, lengths in pairs.items():
        name = MODEL_NAMES[kind]
        for chosen, label, colour in (
            (inside, name, MODEL_COLOURS[kind]),
            (~inside, f"{name}, extrapolating", _OUTSIDE_COLOURS[kind]),
        ):
            if chosen.any():
                curves.append(
                    Curve(label, lengths[chosen, 0], lengths[chosen, 1], colour, "points")
                )
    simulated = np.concatenate([np.empty(0), *(lengths[:, 0] for lengths in pairs.values())])
    if (simulated := simulated[np.isfinite(simulated)]).size:
        span = np.array([simulated.min(), simulated.max()])
        curves.insert(0, Curve("exact", span, span, "faint", "dashed", legend=False))
    return Chart(
        f"Decay length of {of} in the near SOL, {split} runs",
        with_units("simulated", units),
        with_units("predicted", units),
        curves,
    )

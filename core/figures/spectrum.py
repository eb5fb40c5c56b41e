"""The charts that show how far a scan compresses."""

from typing import Literal

import numpy as np

from modescope.core.analysis import scores
from modescope.core.data.run import SPLITS, Run
from modescope.core.figures.charts import Chart, Curve, Style, with_units
from modescope.core.models.reduction import Reduction

Decay = Literal["values", "cumulative", "discarded"]
DECAY_LABELS = {
    "values": ("Singular values", "σₖ / σ₁"),
    "cumulative": ("Cumulative sum", "share of the computed Σσ"),
    "discarded": ("Discarded energy", "share of all Σσ²"),
}
MEASURE_NAMES = {
    "relative": "relative L2, min-max scaled",
    "physical": "RMS, in the field's units",
    "fluctuation": "relative to the fluctuation",
}


def error_axis(measure: scores.Measure, units: str) -> tuple[str, float]:
    """The axis label for a measure, and the factor from its values to that axis."""
    if measure == "physical":
        return with_units("RMS error", units), 1.0
    return ("error [%]" if measure == "relative" else "error [% of fluctuation]"), 100.0


def decay_chart(reduction: Reduction, kind: Decay) -> Chart:
    """One curve per field against k. Values that precision cannot support are dotted."""
    curves = []
    for colour, (name, pod) in enumerate(reduction.pods.items()):
        values = pod.singular_values_
        k = np.arange(1, len(values) + 1)
        y = {
            "values": values / (values[0] or 1),
            "cumulative": np.cumsum(values) / (values.sum() or 1),
            "discarded": pod.discarded_energy(),
        }[kind]
        sure = len(k) if pod.resolved_.all() else int(pod.resolved_.argmin())
        curves.append(Curve(name, k[:sure], y[:sure], colour, "solid" if sure > 1 else "points"))
        if sure < len(k):
            tail = slice(max(0, sure - 1), None)
            curves.append(
                Curve(f"{name}, unsure", k[tail], y[tail], colour, "dotted", legend=False)
            )
    title, label = DECAY_LABELS[kind]
    if any(pod.provisional_ for pod in reduction.pods.values()):
        title += " (dotted: provisional)"
    elif not all(pod.resolved_.all() for pod in reduction.pods.values()):
        title += " (dotted: beyond precision)"
    ranks = _telling_ranks(reduction)
    if kind == "cumulative":
        return Chart(title, "k", label, curves, x_range=ranks)
    levels = _without_last_plunge(curves)
    return Chart(title, "k", label, curves, log_y=True, x_range=ranks, y_range=levels)


def _telling_ranks(reduction: Reduction) -> tuple[float, float] | None:
    """The range of k, where data of low rank would otherwise leave most of a chart to rounding."""
    pods = reduction.pods.values()
    last = max(10, 2 * max(int(pod.resolved_.sum()) for pod in pods))
    whole = last >= max(len(pod.resolved_) for pod in pods) or any(p.provisional_ for p in pods)
    return None if whole else (1, last)


def _without_last_plunge(curves: list[Curve]) -> tuple[float, float] | None:
    """A log range that ignores the fall to rounding level at full rank."""
    values = np.concatenate([c.y[: -2 if len(c.y) > 4 else None] for c in curves if c.legend])
    if len(values := values[values > 1e-12 * values.max(initial=0)]) < 2:
        return None
    return float(values.min()), float(values.max())


def projection_chart(reduction: Reduction, name: str, measure: scores.Measure) -> Chart:
    """The mean projection error of each split against k."""
    label, factor = error_axis(measure, reduction.dataset.fields[name].units)
    curves = [
        Curve(split, np.arange(1, len(error) + 1), factor * error, colour)
        for split, colour in zip(SPLITS, (0, 2, 1), strict=True)
        if (error := scores.projection_curve(reduction, name, split, measure)) is not None
    ]
    return Chart(
        f"Projection error of {name}",
        "k",
        label,
        curves,
        log_y=True,
        x_range=_telling_ranks(reduction),
        y_range=_without_last_plunge(curves),
    )


def coefficient_history(reduction: Reduction, name: str, mode: int, run: Run, plane: int) -> Chart:
    """One mode's coefficient against time, or against the toroidal angle if there is one frame."""
    dataset = reduction.dataset
    by_angle = dataset.mesh.phi is not None and len(run.times) < 3
    others = [each for each in dataset.runs[:: 1 + len(dataset.runs) // 40] if each is not run]
    drawn = []
    for each in (*others, run):
        series = reduction.coefficients(each, name)[:, mode].reshape(len(each.times), -1)
        x, y = each.times, series[:, plane]
        if by_angle and dataset.mesh.phi is not None:
            x, y = dataset.mesh.phi, series[-1]
        style: Style = "solid" if len(x) > 1 else "points"
        chosen = each is run
        drawn.append(Curve(each.name, x, y, 1 if chosen else "faint", style, legend=chosen))
    label = with_units(f"a_{mode + 1}", dataset.fields[name].units)
    return Chart(
        "Coefficient in each run",
        "toroidal angle [rad]" if by_angle else with_units("time", run.time_units),
        label,
        drawn,
    )


def coefficient_scan(
    reduction: Reduction, name: str, mode: int, parameter: str, time: float
) -> Chart:
    """One mode's coefficient at the frame nearest `time`, mean over planes, against a parameter."""
    dataset, curves = reduction.dataset, []
    for split, colour in zip(SPLITS, (0, 2, 1), strict=True):
        if runs := dataset.split(split):
            x = np.array([run.parameters[parameter] for run in runs])
            y = [
                reduction.coefficients(run, name)[:, mode]
                .reshape(len(run.times), -1)[np.abs(run.times - time).argmin()]
                .mean()
                for run in runs
            ]
            curves.append(Curve(split, x, np.array(y), colour, "points"))
    label = with_units(f"a_{mode + 1}", dataset.fields[name].units)
    return Chart(f"Coefficient at time {time:g}", parameter, label, curves)

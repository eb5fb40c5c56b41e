"""The charts of a sensor estimate, of its training and of placement."""

from collections.abc import Mapping, Sequence

import numpy as np

from modescope.core.analysis.canvas import scalar_part
from modescope.core.analysis.scores import Measure
from modescope.core.analysis.sensor_views import Outcome
from modescope.core.arrays import Array
from modescope.core.figures.charts import Chart, Curve, Layer, Scale, typeset, with_units
from modescope.core.figures.spectrum import error_axis
from modescope.core.models.sensing.estimate import Z_90, Estimate, Interval
from modescope.core.models.sensing.placement import Placement, Placer
from modescope.core.models.sensing.sensor import Sensor, sensor_names
from modescope.core.models.sensing.summaries import Summary

_TRACES_SHOWN = 12


def _time_axis(outcome: Outcome) -> str:
    return with_units("time", outcome.estimate.space.time_units)


def readings_chart(outcome: Outcome, name: str) -> Chart:
    """The readings of the sensors on the field `name`, or if it has none, on the first one's."""
    estimate = (
        outcome.estimate if isinstance(outcome.estimate, Estimate) else outcome.estimate.members[0]
    )
    sensors = estimate.model.sensors
    name = name if any(sensor.field == name for sensor in sensors) else sensors[0].field
    curves = [
        Curve(label, outcome.times, estimate.readings[:, i], i)
        for i, label in enumerate(sensor_names(sensors))
        if sensors[i].field == name
    ]
    title = "Readings" if estimate is outcome.estimate else "Readings of the first member"
    label = with_units(name, estimate.model.fields[name].units)
    return Chart(title, _time_axis(outcome), label, curves[:_TRACES_SHOWN])


def mean_chart(outcome: Outcome, name: str, component: int | None, quantity: str) -> Chart:
    """The volume average; of a vector, one component, or the length of the average."""
    estimate = outcome.estimate
    info = estimate.space.fields[name]

    def scalar(values: Array) -> Array:
        return scalar_part(values, info.components, component)

    mean, band, label = scalar(estimate.means(name)), None, "estimate"
    if not isinstance(estimate, Estimate):
        spread = np.std([scalar(member.means(name)) for member in estimate.members], axis=0)
        band, label = (mean - spread, mean + spread), "mean ± sd of members"
    curves = [Curve(label, outcome.times, mean, 1, band=band)]
    if outcome.score:
        curves.append(
            Curve("truth", outcome.times, scalar(outcome.score[name].true_mean), "ink", "dashed")
        )
    title = f"Spatial mean of {quantity}"
    if info.components and component is None:
        title, quantity = f"Length of the mean of {name}", f"|⟨{name}⟩|"
    return Chart(title, _time_axis(outcome), with_units(quantity, info.units), curves)


def error_chart(
    outcome: Outcome, name: str, units: str, measure: Measure, members: Sequence[Array] = ()
) -> Chart:
    """The error beside its floor and the no-sensor guess, and the range of `members`' errors."""
    score, times = outcome.score[name], outcome.times
    label, factor = error_axis(measure, units)
    error, floor, baseline = (
        factor * getattr(errors, measure) for errors in (score.errors, score.floor, score.baseline)
    )
    curves = [
        Curve("estimate", times, error, 1),
        Curve("floor", times, floor, "ink", "dotted"),
        Curve("no sensors", times, baseline, "faint", "dashed"),
    ]
    if members:
        low, middle, high = factor * np.percentile(members, (0, 50, 100), axis=0)
        curves.insert(1, Curve("members", times, middle, 0, band=(low, high)))
    # The first frames, which all runs share, are matched to rounding level and would set the scale.
    later = np.concatenate([curve.y[len(times) // 10 :] for curve in curves])
    later = later[later > 0]
    limits = (
        (float(max(later.min(), 1e-3 * later.max())), float(later.max())) if later.size else None
    )
    return Chart(f"Error of {name}", _time_axis(outcome), label, curves, log_y=True, y_range=limits)


def parameter_chart(outcome: Outcome, name: str, row: int) -> Chart:
    found, times = outcome.parameters[name], outcome.times
    curves = [Curve("estimate, 90% interval", times, found.value, 1, band=(found.low, found.high))]
    if outcome.run:
        truth = np.full(len(times), outcome.run.parameters[name])
        curves.append(Curve("truth", times, truth, "ink", "dashed"))
    return Chart(_title(name, _parameter_text(found, row)), _time_axis(outcome), name, curves)


def summary_chart(outcome: Outcome, summary: Summary, truth: Array | None, row: int) -> Chart:
    margin, value = Z_90 * summary.std, summary.value
    band = value - margin, value + margin
    curves = [Curve("estimate, 90% interval", outcome.times, value, 1, band=band)]
    if truth is not None:
        curves.append(Curve("truth", outcome.times, truth, "ink", "dashed"))
    # An impulsive start would spend the whole axis on itself.
    later = np.array([*band, curves[-1].y])[:, len(value) // 12 :]
    label, limits = with_units(summary.label, summary.units), (later.min(), later.max())
    title = _title(summary.label, _summary_text(summary, row))
    return Chart(title, _time_axis(outcome), label, curves, y_range=limits)


def key_figures(
    outcome: Outcome, summaries: Sequence[tuple[Summary, Array | None]]
) -> list[list[str]]:
    """For a steady state, which has no history to plot: each figure's estimate and its truth."""
    truths = outcome.run.parameters if outcome.run else {}
    return [
        [f"{name} = {_parameter_text(found, 0)}", f"{truths[name]:.3g}" if truths else "–"]
        for name, found in outcome.parameters.items()
    ] + [
        [
            f"{summary.label} = {_summary_text(summary, 0)}",
            "–" if truth is None else f"{truth[0]:.5g} {typeset(summary.units)}",
        ]
        for summary, truth in summaries
    ]


def _title(name: str, figures: str) -> str:
    """A narrow chart has no room for a long name, which its axis gives anyway."""
    return f"{name} = {figures}" if len(name + figures) <= 25 else figures


def _parameter_text(found: Interval, row: int) -> str:
    return f"{found.value[row]:.3g} ({found.low[row]:.3g} to {found.high[row]:.3g})"


def _summary_text(summary: Summary, row: int) -> str:
    value, margin = summary.value[row], Z_90 * summary.std[row]
    # The value gets as many digits as its margin bears out.
    digits = np.log10(abs(value) / margin) + 2 if value and margin else 5
    shown = float(f"{value:.{int(np.clip(digits, 2, 7))}g}")
    return f"{shown:.7g} ± {float(f'{margin:.2g}'):g} {typeset(summary.units)}"


def loss_chart(losses: Mapping[str, Mapping[int, float]]) -> Chart:
    """`losses` holds the relative error at each step, for "training" and "validation"."""
    curves = [
        Curve(name, np.array(list(by_step)), 100 * np.array(list(by_step.values())), 2 * colour)
        for colour, (name, by_step) in enumerate(losses.items())
    ]
    return Chart("SHRED training", "step", "loss [%]", curves, log_y=True)


def count_chart(placements: Sequence[Placement]) -> Chart:
    counts = np.array([len(placement.sensors) for placement in placements])
    curves = []
    for colour, name in enumerate(placements[0].errors):
        errors = 100 * np.array([placement.errors[name] for placement in placements])
        curves.append(Curve(name, counts, errors, colour))
        curves.append(Curve(name, counts, errors, colour, "points", legend=False))
    return Chart("Error on runs left out", "sensors", "error [%]", curves, log_y=True)


def help_layer(placer: Placer, others: Sequence[Sensor]) -> Layer:
    """The map of where one more sensor would help."""
    share = 100 * placer.help_map(others)
    # Gaps around the other sensors would look like walls.
    share[placer.allowed] = np.nan_to_num(share[placer.allowed])
    return Layer(
        "Where this sensor helps · share of the error removed",
        share,
        Scale.over("help", "%", share, "inferno"),
        placer.study.dataset.fields[placer.like.field].location,
    )

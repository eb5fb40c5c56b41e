"""The sensor side of `fit`, `predict` and `export`."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modescope.core.cli.common import warn
from modescope.core.cli.sensor_options import parse_sensor
from modescope.core.progress import Report, stage

if TYPE_CHECKING:
    from modescope.core.data.dataset import Dataset
    from modescope.core.data.run import Run
    from modescope.core.models.sensing.model import SensorModel
    from modescope.core.models.sensing.study import SensorStudy


def prepare(dataset: "Dataset", rank: int | None, progress: Report) -> "SensorStudy":
    """Reduce the dataset, and make a study of it."""
    from modescope.core.models.reduction import Reduction
    from modescope.core.models.sensing.study import SensorStudy, require_plain

    require_plain(dataset)
    reduction = Reduction.fit(dataset, rank, progress=stage(progress, 0, 0.9))
    study = SensorStudy(reduction, stage(progress, 0.9, 1))
    warn(study.notes)
    return study


def fit(
    dataset: "Dataset",
    kind: str,
    texts: Sequence[str],
    *,
    noise: float | None,
    preset: str | None,
    known: Sequence[str],
    rank: int | None,
    seed: int,
    progress: Report,
) -> "SensorModel":
    """Fit a model, and say how it does on runs that it was not fitted to."""
    from modescope.core.models.sensing.course import check_choices
    from modescope.core.models.sensing.probes import locate
    from modescope.core.models.sensing.study import require_plain

    require_plain(dataset)
    preset = (preset or "default").lower()
    check_choices(preset, known, dataset.parameter_names)
    sensors = [parse_sensor(text, dataset, noise) for text in texts]
    for sensor in sensors:
        locate(dataset, sensor)
    study = prepare(dataset, rank, stage(progress, 0, 0.9 if kind == "live" else 0.2))
    if kind == "live":
        model = study.fit_live(sensors, exact=True)
    else:
        model = study.fit_shred(sensors, preset, seed, stage(progress, 0.2, 1), inputs=known)
    print(model.description, file=sys.stderr)
    for run in (dataset.split("validation") or dataset.split("test"))[:12]:
        estimate = study.estimate(model, run, study.readings(run, sensors, True, seed))
        parts = [
            f"{name} {100 * score.errors.mean('relative'):.2f}% "
            f"({score.errors.mean('physical'):.2g} {model.fields[name].units}".rstrip()
            + f"; {100 * score.baseline.mean('relative'):.1f}% without sensors)"
            if study.reduction.pods[name].energy_
            else f"{name} is constant"
            for name, score in study.score(run, estimate).items()
        ]
        print(f"  {run.split} run {run.name}: {', '.join(parts)}", file=sys.stderr)
    return model


def predict(
    model: Any, path: Path, parameters: Mapping[str, float], extras: dict[str, Any] | None = None
) -> "Run":
    """The run that a log of readings gives. With `extras`, also fill it, and print a summary."""
    from dataclasses import replace

    from modescope.core.formats.readings import read_readings
    from modescope.core.parallel import one_blas_thread

    log = read_readings(path, model.sensors, model.fields)
    with one_blas_thread():
        estimate = model.estimate(log.times, log.values, parameters)
        run: Run = estimate.to_run()
        if extras is not None:
            extras |= estimate.series()
            _print_summary(estimate)
    return replace(run, notes=tuple(f"{path}: {note}" for note in (*run.notes, *log.notes)))


def _print_summary(estimate: Any) -> None:
    print(f"{estimate.model.description}. At t = {estimate.times[-1]:g}:")
    for name, found in getattr(estimate, "parameters", {}).items():
        print(
            f"  {name} = {found.value[-1]:.3g} (90%: {found.low[-1]:.3g} to {found.high[-1]:.3g})"
        )
    for summary in getattr(estimate, "summaries", ()):
        value, std = summary.value[-1], summary.std[-1]
        print(f"  {summary.label} = {value:.5g} +/- {std:.2g} {summary.units}".rstrip())

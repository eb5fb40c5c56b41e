"""The sensor side of `fit`, `predict` and `export`, and what `place` and `ensemble` share."""

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from modescope.core.cli.common import ModelFile, Output, Overwrite, warn
from modescope.core.errors import ModescopeError
from modescope.core.numbers import parse_number
from modescope.core.progress import Report, stage

if TYPE_CHECKING:
    from modescope.core.data.dataset import Dataset
    from modescope.core.data.run import Run
    from modescope.core.models.sensing.model import SensorModel
    from modescope.core.models.sensing.region import Region
    from modescope.core.models.sensing.sensor import Sensor
    from modescope.core.models.sensing.study import SensorStudy

Sensors = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FIELD@X,Y",
        help="A sensor; repeat for each. In full: U.x@0.1,0.01:noise=0.002:bias=0:response=0.05",
    ),
]
Noise = Annotated[
    float | None,
    typer.Option(
        min=0,
        help="Standard deviation of the readings, in the field's units "
        "[default: unknown, up to about 0.5% of the field's range].",
    ),
]
Field = Annotated[
    str | None, typer.Option(help="What the sensors read, as T or U.x [default: a temperature].")
]
Zones = Annotated[
    list[str] | None,
    typer.Option(metavar="X0,Y0,X1,Y1", help="A box that sensors may go in; repeat for more."),
]
WallsOnly = Annotated[bool, typer.Option("--walls-only", help="Only cells beside a wall.")]
Spacing = Annotated[float, typer.Option(min=0, help="The least distance between two sensors.")]

_OPTIONS = {"noise": "noise", "bias": "bias", "response": "response_time", "tau": "response_time"}


def parse_field(text: str, dataset: "Dataset") -> tuple[str, int | None]:
    """A field and component, from T, U.x, Ux, U_x, U[0] or U.0, in any unambiguous case."""

    def named(name: str) -> str | None:
        alike = [field for field in dataset.fields if field.lower() == name.lower()]
        return name if name in alike else alike[0] if len(alike) == 1 else None

    text = text.strip()
    if name := named(text):
        return name, None
    found = re.fullmatch(r"(.+?)[._:\[]?([xyz]|\d+)]?", text, re.IGNORECASE)
    if found and (name := named(found[1])) and dataset.fields[name].components:
        return name, int(found[2]) if found[2].isdigit() else "xyz".index(found[2].lower())
    dataset.field(text)
    return text, None


def parse_sensor(text: str, dataset: "Dataset", noise: float | None) -> "Sensor":
    """FIELD@X,Y[,Z], then any of :noise=, :bias= and :response=."""
    from modescope.core.models.sensing.sensor import Sensor

    field, at, rest = text.rpartition("@")
    position, *extras = re.split(r"[:,](?=\s*[A-Za-z_]+\s*=)", rest)
    coordinates = _numbers(position, f"Sensor {text}") if at else ()
    if not (at and field) or len(coordinates) != dataset.mesh.dimension:
        form = ",".join(dataset.mesh.axis_names).upper()
        raise ModescopeError(f"Sensor {text}: write it as FIELD@{form}, with decimal points.")
    options: dict[str, Any] = {"noise": noise}
    for extra in extras:
        key, _, value = extra.lower().replace("_time", "").partition("=")
        if key.strip() not in _OPTIONS:
            raise ModescopeError(f"Sensor {text}: {key} is no option. Use noise, bias or response.")
        options[_OPTIONS[key.strip()]] = parse_number(value, f"Sensor {text}")
    name, component = parse_field(field, dataset)
    return Sensor(name, coordinates, component, **options)


def template(study: "SensorStudy", field: str | None, noise: float | None) -> "Sensor":
    """The sensor that --field and --noise describe, at no particular position."""
    from dataclasses import replace

    like = replace(study.default_sensor, noise=noise)
    if field is None:
        return like
    name, component = parse_field(field, study.dataset)
    return replace(like, field=name, component=component)


def parse_region(zones: list[str] | None, walls_only: bool, spacing: float) -> "Region":
    from modescope.core.models.sensing.region import Region

    boxes = []
    for zone in zones or ():
        corners = _numbers(zone, f"--zone {zone}")
        if len(corners) not in (4, 6):
            raise ModescopeError(f"--zone {zone}: give two opposite corners, as X0,Y0,X1,Y1.")
        boxes.append((corners[: len(corners) // 2], corners[len(corners) // 2 :]))
    return Region(boxes, (), walls_only, spacing)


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


def onnx(
    model: ModelFile,
    output: Output,
    fields: Annotated[
        bool, typer.Option(help="Output whole fields, not only coefficients.")
    ] = True,
    overwrite: Overwrite = False,
) -> None:
    """Write a SHRED model's network, with its scaling, for ONNX runtimes."""
    from modescope.core.files import check_output
    from modescope.core.formats.onnx import export_onnx
    from modescope.core.models.storage import load_model

    check_output(output, overwrite, [model])
    export_onnx(load_model(model), output, overwrite, fields)


def _print_summary(estimate: Any) -> None:
    print(f"{estimate.model.description}. At t = {estimate.times[-1]:g}:")
    for name, found in getattr(estimate, "parameters", {}).items():
        print(
            f"  {name} = {found.value[-1]:.3g} (90%: {found.low[-1]:.3g} to {found.high[-1]:.3g})"
        )
    for summary in getattr(estimate, "summaries", ()):
        value, std = summary.value[-1], summary.std[-1]
        print(f"  {summary.label} = {value:.5g} +/- {std:.2g} {summary.units}".rstrip())


def _numbers(text: str, what: str) -> tuple[float, ...]:
    parts = text.strip("()[] ").split(";" if ";" in text else ",")
    return tuple(parse_number(part, what) for part in parts)

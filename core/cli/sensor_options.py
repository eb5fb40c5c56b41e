"""Sensors and their allowed regions, as they are typed on the command line."""

import re
from typing import TYPE_CHECKING, Annotated, Any

import typer

from modescope.core.errors import ModescopeError
from modescope.core.numbers import parse_number

if TYPE_CHECKING:
    from modescope.core.data.dataset import Dataset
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


def _numbers(text: str, what: str) -> tuple[float, ...]:
    parts = text.strip("()[] ").split(";" if ";" in text else ",")
    return tuple(parse_number(part, what) for part in parts)

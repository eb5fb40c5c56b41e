"""A first look at data that are about to be imported."""

from dataclasses import dataclass

from modescope.core.analysis.canvas import Canvas, scalar_part
from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError
from modescope.core.figures.charts import Scale, with_units
from modescope.core.importing.survey import Survey


@dataclass(frozen=True)
class Preview:
    """`values` are on the cells of the canvas's plane."""

    canvas: Canvas
    values: Array
    scale: Scale
    caption: str


def preview(
    found: Survey, run_name: str | None, field: str | None, canvas: Canvas | None = None
) -> Preview:
    """The last frame of a field, else of the first: its first plane, or the middle of a volume."""
    if (mesh := found.mesh) is None or not found.runs:
        raise ModescopeError("No run could be opened.")
    run = next((run for run in found.runs if run.name == run_name), found.runs[0])
    name = field if field and field in run.fields else next(iter(run.fields))
    canvas = canvas if canvas is not None and canvas.mesh is mesh else Canvas.of(mesh)
    info, frame = found.offers[name], run.frame(name, -1)
    values = scalar_part(frame[0] if mesh.toroidal else frame, info.components, None)
    values = canvas.on_plane(values, info.location)
    scale = Scale.over(
        name, with_units(f"|{name}|" if info.components else name, info.units), values
    )
    when = f" at t = {run.times[-1]:g} {run.time_units}".rstrip() * (len(run.times) > 1)
    return Preview(
        canvas, values, scale, f"{scale.label}{when}: {scale.low:.4g} to {scale.high:.4g}"
    )

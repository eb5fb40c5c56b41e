"""A first look at data that are about to be imported."""

from dataclasses import dataclass

from modescope.core.analysis.canvas import Canvas, scalar_part
from modescope.core.arrays import Array
from modescope.core.data.mesh import Mesh
from modescope.core.data.run import Run
from modescope.core.figures.charts import Scale, with_units


@dataclass(frozen=True)
class Preview:
    """`values` are on the cells of the canvas's plane."""

    canvas: Canvas
    values: Array
    scale: Scale
    caption: str


def preview(mesh: Mesh, run: Run, name: str, canvas: Canvas | None = None) -> Preview:
    """The last frame of one field: its first plane, or the middle of a volume."""
    canvas = canvas if canvas is not None and canvas.mesh is mesh else Canvas.of(mesh)
    info, frame = run.info[name], run.frame(name, -1)
    values = scalar_part(frame[0] if mesh.toroidal else frame, info.components, None)
    values = canvas.on_plane(values, info.location)
    scale = Scale.over(
        name, with_units(f"|{name}|" if info.components else name, info.units), values
    )
    when = f" at t = {run.times[-1]:g} {run.time_units}".rstrip() * (len(run.times) > 1)
    return Preview(
        canvas, values, scale, f"{scale.label}{when}: {scale.low:.4g} to {scale.high:.4g}"
    )

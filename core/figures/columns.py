"""The numbers behind a chart or maps, as a table."""

import csv
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

import numpy as np

from modescope.core.arrays import Array
from modescope.core.figures.charts import (
    Chart,
    Maps,
)


def write_csv(path: Path, content: Chart | Maps) -> None:
    listed = list(_columns(content))
    with path.open("w", newline="", encoding="utf-8-sig") as stream:
        writer = csv.writer(stream)
        # A spreadsheet would run a heading that begins like a formula.
        writer.writerow("'" * (name.lstrip()[:1] in "=+-@") + name for name, _ in listed)
        writer.writerows(zip_longest(*(values for _, values in listed), fillvalue=""))


def _columns(content: Chart | Maps) -> Iterator[tuple[str, Array]]:
    if isinstance(content, Maps):
        canvas = content.canvas
        layers = [layer for layer in content.layers if layer.values is not None]
        on_points = canvas.cells is None and all(layer.location == "point" for layer in layers)
        sites = canvas.plane.sites("point" if on_points else "cell")
        yield from zip(canvas.axis_names, sites.T, strict=True)
        for layer in layers:
            assert layer.values is not None
            values = layer.values if on_points else canvas.on_plane(layer.values, layer.location)
            yield f"{layer.title}: {layer.scale.label}", values
        return
    last_x = None
    for curve in content.curves:
        if last_x is None or not np.array_equal(curve.x, last_x):
            yield content.x_label, (last_x := curve.x)
        yield f"{curve.name}: {content.y_label}", curve.y
        if curve.band:
            yield from zip((f"{curve.name}: low", f"{curve.name}: high"), curve.band, strict=True)

"""Charts and maps as files for a paper: PNG, SVG, PDF, animations, and their numbers as CSV."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.animation import FFMpegWriter, PillowWriter
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from modescope.core.analysis.raster import rasterise
from modescope.core.errors import ModescopeError
from modescope.core.figures.charts import (
    SERIES,
    Chart,
    Colour,
    Layer,
    Maps,
    Picture,
    Scale,
    with_units,
)
from modescope.core.figures.columns import write_csv
from modescope.core.files import PathLike, atomic_output
from modescope.core.progress import Progress, Report, ignore

_COLUMN_INCHES, _PAGE_INCHES = 3.5, 7.0
_STYLE: Any = {"font.size": 8, "pdf.fonttype": 42, "svg.fonttype": "none", "savefig.dpi": 300}
_LINES = {"solid": "-", "dashed": "--", "dotted": ":", "points": "o"}
# Matplotlib's settings are global, and figures are saved from several threads.
_lock = threading.Lock()


def save_figure(path: PathLike, content: Chart | Maps | Picture, overwrite: bool = False) -> None:
    """Save as .png, .svg or .pdf, or the plotted numbers as .csv, as the name asks."""
    suffix = _checked_suffix(path, (".png", ".svg", ".pdf", ".csv"))
    with atomic_output(path, overwrite) as draft:
        if suffix == ".csv":
            if isinstance(content, Picture):
                raise ModescopeError(f"{path}: a picture has no numbers. Export the state instead.")
            write_csv(draft, content)
            return
        with _new_figure() as figure:
            if isinstance(content, Chart):
                _draw_chart(figure, content)
            elif isinstance(content, Picture):
                _draw_picture(figure, content)
            else:
                _draw_maps(figure, content, 2000)
            figure.savefig(draft, bbox_inches="tight")


def save_animation(
    path: PathLike,
    maps: Maps,
    layers_at: Callable[[int], Sequence[Layer]],
    count: int,
    overwrite: bool = False,
    progress: Report = ignore,
) -> None:
    """Save `layers_at(0 ... count - 1)` as .gif, or as .mp4 where ffmpeg is installed."""
    movie = _checked_suffix(path, (".gif", ".mp4")) == ".mp4"
    if movie and not FFMpegWriter.isAvailable():
        raise ModescopeError(f"{path}: MP4 needs the program ffmpeg. Install it, or save a GIF.")
    writer = (FFMpegWriter if movie else PillowWriter)(fps=20)
    with atomic_output(path, overwrite) as draft, _new_figure() as figure:
        update = _draw_maps(figure, maps, 800)
        with writer.saving(figure, draft, dpi=120):
            for index in range(count):
                progress(Progress(index / count, "Drawing frames"))
                update(layers_at(index))
                writer.grab_frame()
                figure.set_layout_engine("none")  # Titles change; the axes must not jump.


def _checked_suffix(path: PathLike, allowed: Sequence[str]) -> str:
    if (suffix := Path(path).suffix.lower()) not in allowed:
        raise ModescopeError(f"{path}: end the name with one of {', '.join(allowed)}.")
    return suffix


@contextmanager
def _new_figure() -> Iterator[Figure]:
    with _lock, matplotlib.rc_context(_STYLE):
        yield Figure(layout="compressed")


def _plain(text: str) -> str:
    return text.replace("$", r"\$")


def _colour(colour: Colour) -> str:
    if isinstance(colour, int):
        return SERIES[colour % len(SERIES)]
    return {"ink": "black", "faint": "0.55"}[colour]


def _draw_chart(figure: Figure, chart: Chart) -> None:
    figure.set_size_inches(_COLUMN_INCHES, 3.1)
    axes, listed = figure.add_subplot(), {}
    for curve in chart.curves:
        colour = _colour(curve.colour)
        (line,) = axes.plot(curve.x, curve.y, _LINES[curve.style], color=colour, lw=1.2, ms=3)
        if curve.band:
            axes.fill_between(curve.x, *curve.band, color=colour, alpha=0.2, lw=0)
        if curve.legend:
            listed[_plain(curve.name)] = line
    for position, name in chart.marks:
        listed[_plain(name)] = axes.axvline(position, color="0.3", ls="-.", lw=0.8)
    axes.set(title=_plain(chart.title), xlabel=_plain(chart.x_label), ylabel=_plain(chart.y_label))
    axes.set(xscale="log" if chart.log_x else "linear", yscale="log" if chart.log_y else "linear")
    if chart.y_range:
        axes.set_ylim(chart.y_range)
    if chart.x_range:
        axes.set_xlim(chart.x_range)
    if listed:
        # Below the axes, where it can cover no curve.
        place: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2), "ncols": 3}
        axes.legend(listed.values(), listed, frameon=False, fontsize=7, **place)


def _norm(scale: Scale) -> Normalize:
    return (LogNorm if scale.log else Normalize)(*scale.limits)


def _draw_picture(figure: Figure, picture: Picture) -> None:
    figure.set_size_inches(_COLUMN_INCHES, 3)
    axes, scale = figure.add_subplot(), picture.scale
    axes.imshow(picture.pixels, interpolation="none")
    axes.set_axis_off()
    colours = ScalarMappable(_norm(scale), scale.colours)
    figure.colorbar(colours, ax=axes, location="bottom", shrink=0.7, label=_plain(scale.label))


def _draw_maps(figure: Figure, maps: Maps, pixels: int) -> Callable[[Sequence[Layer]], None]:
    """Draw the maps, and return a function that puts other layers in their place."""
    canvas, count = maps.canvas, len(maps.layers)
    bounds = canvas.plane.bounds if maps.bounds is None else maps.bounds
    size = bounds[1] - bounds[0]
    raster = rasterise(canvas.plane, bounds, *np.maximum(8, pixels * size / size.max()).astype(int))
    stacked, aspect = size[0] > 1.8 * size[1], float(size[1] / size[0])
    height = count * (5.6 * aspect + 0.45) if stacked else min(4.5, 5 / count * aspect) + 0.4
    figure.set_size_inches(_PAGE_INCHES, height + 0.4)
    shape = (count, 1) if stacked else (1, count)
    panels = figure.subplots(*shape, sharex=True, sharey=True, squeeze=False).ravel()
    images = []
    for axes, layer in zip(panels, maps.layers, strict=True):
        norm = _norm(layer.scale)
        image = axes.imshow([[np.nan]], layer.scale.colours, norm, origin="lower")
        image.set(extent=bounds.T.ravel(), interpolation="nearest")
        images.append(image)
        bar = figure.colorbar(image, ax=axes, aspect=6 if aspect < 0.25 else 20, pad=0.02)
        bar.set_label(_plain(layer.scale.label))
        if layer.scale.log:
            bar.minorformatter = LogFormatter(minor_thresholds=(0, 0))
        separatrix = (canvas.separatrix, "0.25", 1.2), (canvas.separatrix, "white", 0.6)
        for segments, colour, width in ((canvas.walls, "black", 0.6), *separatrix):
            axes.add_collection(LineCollection(list(segments), colors=colour, lw=width), False)
        for _, x, y in maps.markers:
            axes.plot(x, y, "o", color="white", mec="black", ms=4)
        for text, place in _marker_labels(maps.markers, size.max()):
            box = {"fc": "white", "lw": 0, "pad": 0.5, "alpha": 0.8}
            axes.annotate(
                _plain(text), place, (4, 0), textcoords="offset points", va="center", bbox=box
            )
        across, up = (_plain(with_units(name, canvas.mesh.units)) for name in canvas.axis_names)
        axes.set(xlabel=across, ylabel=up, xlim=bounds[:, 0], ylim=bounds[:, 1])
        axes.label_outer()

    def update(layers: Sequence[Layer]) -> None:
        for axes, image, layer in zip(panels, images, layers, strict=True):
            axes.set_title(_plain(layer.title), fontsize=8, wrap=True)
            if layer.values is not None:
                values = canvas.on_plane(layer.values, layer.location)
                image.set_data(np.append(values, np.nan)[raster.cells])

    update(maps.layers)
    return update


def _marker_labels(
    markers: Sequence[tuple[str, float, float]], length: float
) -> Iterator[tuple[str, tuple[float, float]]]:
    """Markers too close for a label each share one; `length` is the map's longer side."""
    from scipy.sparse.csgraph import connected_components

    names = np.array([name for name, *_ in markers])
    places = np.array([place for _, *place in markers]).reshape(-1, 2)
    close = (np.abs(places[:, None] - places) < np.multiply(length, (0.05, 0.025))).all(axis=2)
    count, groups = connected_components(close)
    for members in (groups == number for number in range(count)):
        x, y = places[members].T
        yield ", ".join(names[members]), (x.max(), y.mean())

"""What a plot shows, apart from how it is drawn. All text is plain text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from modescope.core.analysis.canvas import Canvas
from modescope.core.arrays import Array
from modescope.core.data.mesh import Location

Style = Literal["solid", "dashed", "dotted", "points"]
Colour = int | Literal["ink", "faint"]
"""A place in the series of colours, the colour of text, or grey."""

# Okabe and Ito's colours for colour-blind readers, then three more.
SERIES = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#7f5fc7", "#8c6d31", "#9aa511"),
)
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Curve:
    """Values `y` at `x`, with an optional (low, high) band. `legend=False` leaves it unlisted."""

    name: str
    x: Array
    y: Array
    colour: Colour = 0
    style: Style = "solid"
    band: tuple[Array, Array] | None = None
    legend: bool = True


@dataclass(frozen=True)
class Chart:
    """Curves on one pair of axes; `marks` are labelled vertical lines."""

    title: str
    x_label: str
    y_label: str
    curves: Sequence[Curve] = ()
    marks: Sequence[tuple[float, str]] = ()
    log_x: bool = False
    log_y: bool = False
    y_range: tuple[float, float] | None = None
    x_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class Scale:
    """Values to colours. Maps whose scales share a `key` share the user's changes to them."""

    key: str
    label: str
    low: float
    high: float
    colours: str = "viridis"
    log: bool = False

    @classmethod
    def signed(cls, key: str, label: str, limit: float) -> "Scale":
        """A diverging scale centred on zero."""
        return cls(key, label, -limit, limit, "coolwarm")

    @classmethod
    def over(cls, key: str, label: str, values: Array, colours: str = "viridis") -> "Scale":
        """A scale from the lowest to the highest finite value."""
        known = values[np.isfinite(values)]
        low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 1.0)
        return cls(key, label, low, high, colours)

    def spanning(self, low: float, high: float) -> "Scale":
        """With other limits; a scale that is centred on zero stays so."""
        if self.low == -self.high:
            low, high = -max(-low, high), max(-low, high)
        return replace(self, low=low, high=high)

    @property
    def limits(self) -> tuple[float, float]:
        """Limits that can be drawn: apart, and positive on a log scale."""
        low, high = self.low, self.high
        if self.log:
            high = high if high > 0 else 1.0
            return low if 0 < low < high else high * 1e-3, high
        margin = 0 if high > low else 1e-3 * abs(low) or 1.0
        return low - margin, max(low, high) + margin

    def position(self, values: Array) -> Array:
        """0 at the lower limit and 1 at the upper one, not clipped."""
        low, high = self.limits
        if self.log:
            return np.asarray(np.log(np.maximum(values, low) / low) / np.log(high / low))
        return np.asarray((values - low) * (1 / (high - low)))


@dataclass(frozen=True)
class Layer:
    """One map: a scalar on the cells or points of the mesh. Without values, only the title."""

    title: str
    values: Array | None
    scale: Scale
    location: Location = "cell"


@dataclass(frozen=True)
class Maps:
    """Layers over one canvas, within `bounds` (2, 2) if given, with named markers on each."""

    canvas: Canvas
    layers: Sequence[Layer]
    bounds: Array | None = None
    markers: Sequence[tuple[str, float, float]] = ()


@dataclass(frozen=True)
class Picture:
    """A rendered view: `pixels` (rows, columns, 3), coloured by `scale`."""

    pixels: Array
    scale: Scale


def with_units(name: str, units: str) -> str:
    return f"{name} [{typeset(units)}]" if units else name


def typeset(text: str) -> str:
    """With whole powers raised: m^-3 becomes m⁻³."""
    return re.sub(r"\^(-?\d+)(?![\d.])", lambda power: power[1].translate(_RAISED), text)


def round_up(value: float) -> float:
    """The next of 1, 2, 5, 10, ... times a power of ten; 1 for anything but a positive number."""
    if not 0 < value < np.inf:
        return 1.0
    decade = 10.0 ** np.floor(np.log10(value))
    return float(next(step * decade for step in (1, 2, 5, 10, 20) if step * decade >= value))

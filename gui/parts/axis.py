"""An axis whose labels never overlap, and that is quick to lay out again."""

import math

import pyqtgraph as pg

from modescope.core.figures.charts import round_up, typeset


class Axis(pg.AxisItem):  # type: ignore[misc]
    def __init__(self, side: str) -> None:
        super().__init__(side, maxTickLength=4)
        self.enableAutoSIPrefix(False)
        self.setStyle(hideOverlappingLabels=False, textFillLimits=[(0, 2.0)])

    def tickValues(self, low: float, high: float, size: float) -> list[tuple[float, list[float]]]:
        """One level of ticks, in the view's coordinates: powers of ten for a logarithmic axis."""
        low, high = sorted((low, high))
        if not math.isfinite(high - low) or high == low:
            return []
        room = max(2.2, size / (26 if self.orientation in ("left", "right") else 52))
        if not self.logMode:
            step = round_up((high - low) / room)
            if len(_multiples(step, low, high)) < 2:  # One tick gives no scale.
                step = round_up(0.35 * step)
            return [(step, _multiples(step, low, high))]
        low, high = max(low, -300), min(high, 300)
        if high - low < 0.7:
            step = round_up((10**high - 10**low) / room)
            return [(step, [math.log10(tick) for tick in _multiples(step, 10**low, 10**high)])]
        ticks = _multiples(math.ceil((high - low) / room), low, high)
        if 3.4 * (high - low) <= room or len(ticks) < 2:
            decades = range(math.floor(low), math.ceil(high))
            ticks = [decade + math.log10(lead) for decade in decades for lead in (1, 2, 5)]
        return [(1, [tick for tick in ticks if low <= tick <= high])]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        if self.logMode:
            return [_written(10**value, 10**value) for value in values]
        return [_written(value, max(map(abs, values))) for value in values]


def _multiples(step: float, low: float, high: float) -> list[float]:
    return [step * i for i in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]


def _written(value: float, size: float) -> str:
    """In the notation that suits numbers of that `size`, so that one axis keeps to one."""
    if not value or 0.999e-3 < size < 1e6:
        return f"{value:.8g}"
    lead, power = f"{value:.5e}".split("e")
    factor = f"{float(lead):g}×".removeprefix("1×")
    return typeset(f"{factor}10^{int(power)}")

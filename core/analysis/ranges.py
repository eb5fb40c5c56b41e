"""The range of a field, from which colour limits start."""

from collections.abc import Iterable

import numpy as np

from modescope.core.analysis.canvas import scalar_part
from modescope.core.data.run import Run

_VALUES_LOOKED_AT = 20_000_000


def value_ranges(runs: Iterable[Run], name: str) -> dict[int | None, tuple[float, float]]:
    """Limits for each component and, under None, for a scalar or the length of a vector.

    They span the extremes of up to twelve frames a run, evenly spread and never the first of many:
    an impulsive start would spend the whole colour scale on itself.
    """
    limits: dict[int | None, tuple[float, float]] = {}
    for run in runs:
        components, last = run.info[name].components, len(run.times) - 1
        count = int(np.clip(_VALUES_LOOKED_AT // np.prod(run.fields[name].shape[1:]), 1, 12))
        for index in np.unique(np.linspace(last, last // 12, count).astype(int)):
            frame = run.frame(name, index)
            for component in (None, *range(components)):
                values = scalar_part(frame, components, component)
                low, high = limits.get(component, (np.inf, -np.inf))
                limits[component] = min(low, float(values.min())), max(high, float(values.max()))
    return limits

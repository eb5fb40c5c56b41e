"""The compiled parts of a time step: the update, and the speeds that limit its length."""

import numpy as np

from modescope.sample_data.edge_solver.elliptic import Work
from modescope.sample_data.edge_solver.equations import (
    DENSITY_FLOOR,
    ELECTRON_TEMPERATURE,
    TEMPERATURE_FLOOR,
)
from modescope.sample_data.edge_solver.lanes import (
    filled,
    join,
    kernel,
    larger,
    load,
    magnitude,
    store,
)


@kernel
def add_step(start: Work, rate: Work, step: float, result: Work) -> None:
    """result = start + step * rate, with n, Te and Ti held above their floors."""
    cold, free = filled(TEMPERATURE_FLOOR, 1), filled(-np.inf, 1)
    floors = join((filled(DENSITY_FLOOR, 1), cold, cold, free, free, free))
    for cell in range(len(start)):
        value = load(start, cell, 0, 6) + step * load(rate, cell, 0, 6)
        store(result, cell, 0, larger(value, floors))


@kernel
def hottest(state: Work, scratch: Work) -> float:
    """The largest Te."""
    highest = filled(0.0, 1)
    for cell in range(len(state)):
        highest = larger(highest, load(state, cell, ELECTRON_TEMPERATURE, 1))
    store(scratch, 0, 0, highest)
    return float(scratch[0].max())


@kernel
def fastest_crossing(corners: Work, height: int, scratch: Work) -> float:
    """The largest (|v_R| + |v_Z|) / spacing."""
    fastest = filled(0.0, 1)
    for corner in range(len(corners) - height - 1):
        here = load(corners, corner, 0, 1)
        across = magnitude(load(corners, corner + 1, 0, 1) - here)
        fastest = larger(
            fastest, across + magnitude(load(corners, corner + height + 1, 0, 1) - here)
        )
    store(scratch, 0, 0, fastest)
    return float(scratch[0].max())

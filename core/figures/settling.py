"""A restart and a flat start settling: the plasma paper's figure 11 and table 1."""

import numpy as np

from modescope.core.figures.charts import Chart, Colour, Curve
from modescope.sample_data.edge_solver.history import History
from modescope.sample_data.edge_solver.settling import WINDOW, Verification

HEADINGS = ("Start", "nu0", "s_n0", "s_T0", "Seed", "Flat [R0/cs0]", "Restart [R0/cs0]", "Ratio")
_TIME = "time [R0/cs0]"
_CONTENTS = {"particles": "⟨n⟩ over the box", "energy": "3/2 ⟨n (Te + Ti)⟩ over the box"}


def _starts(result: Verification) -> list[tuple[str, History, Colour]]:
    starts: list[tuple[str, History, Colour]] = [("flat start", result.flat, "ink")]
    return starts + ([("restart", result.restart, 0)] if result.restart else [])


def content_chart(result: Verification, quantity: str) -> Chart:
    """The particle or the energy content against time, with its band once that is known."""
    curves = [Curve(name, h.times, getattr(h, quantity), c) for name, h, c in _starts(result)]
    if band := result.band:
        level = np.full(2, band.centre[quantity])
        edges = level * (1 - band.width[quantity]), level * (1 + band.width[quantity])
        curves.insert(
            0, Curve("steady band", result.flat.times[[0, -1]], level, 2, "dashed", edges)
        )
    title = f"{quantity.capitalize().removesuffix('s')} content"
    return Chart(title, _TIME, _CONTENTS[quantity], curves)


def distance_chart(result: Verification) -> Chart | None:
    """The worst of the four distances from the steady state, in widths of its band."""
    if (band := result.band) is None:
        return None
    curves = [Curve(name, *band.excess(history), c) for name, history, c in _starts(result)]
    curves.append(Curve("edge of the band", result.flat.times[[0, -1]], np.ones(2), 2, "dashed"))
    marks = [(time, "settled") for time in (result.flat_time, result.restart_time) if time]
    title = "Distance from the steady state"
    return Chart(title, _TIME, "band widths", curves, marks, log_y=True)


def profile_chart(result: Verification) -> Chart:
    """The midplane density of each run: at its start, and as far as it has come."""
    radii, curves = result.flat.radii, []
    if band := result.band:
        curves.append(Curve("long-run mean", radii, band.centre["n"], 2))
    for name, history, colour in _starts(result):
        curves.append(Curve(f"{name}, t = 0", radii, history.n[0], colour, "dashed"))
        curves.append(Curve(f"{name}, latest", radii, history.n[-1], colour))
    return Chart("Density on the outer midplane", "R [rho_s0]", "⟨n⟩ [n0]", curves)


def row(start: str, result: Verification) -> list[str]:
    """One line of the table under `HEADINGS`."""
    times = [f"{t:.3g}" if t else "not settled" for t in (result.flat_time, result.restart_time)]
    values = [f"{value:.3g}" for value in result.parameters.values()]
    ratio = f"{result.speedup:.3g}×" if result.speedup else "–"
    return [start, *values, str(result.seed), *times, ratio]


def verdict(result: Verification) -> str:
    if result.speedup is None:
        text = f"The {'restart' if result.flat_time else 'flat start'} did not settle"
        text += f" within {result.flat.times[-1]:g} R0/cs0"
    else:
        text = f"Settled after {result.restart_time:.3g} R0/cs0, against {result.flat_time:.3g}"
        text += f" from a flat start: a ratio of {result.speedup:.3g}"
    where = ", ".join(f"{name} = {value:.3g}" for name, value in result.parameters.items())
    remark = ""
    if result.restart_time == WINDOW:
        remark = " No shorter time can be measured."
    elif result.band and result.restart and result.band.excess(result.restart)[1][0] <= 1:
        remark = " It began in the band and left it, as turbulence may by chance: try another seed."
    return " ".join([f"{text}, at {where}.{remark}", *result.notes])

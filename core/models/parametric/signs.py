"""Which fields of a toroidal dataset cannot be negative."""

from collections.abc import Sequence

from modescope.core.arrays import Array
from modescope.core.data.run import Run
from modescope.core.progress import Progress, Report

# A potential that happens to be positive, as a sheath makes it, is still only known up to a
# constant. Treating it as a density would break its linear tie to the vorticity.
_POTENTIALS = ("phi", "potential", "pot", "strmf", "psi", "apar")
_MOST_UNDERSHOOTS = 0.01


def is_potential(name: str) -> bool:
    return name.casefold() in _POTENTIALS


def looks_unsigned(name: str, means: Array) -> bool:
    """Whether the equilibria `means` (R, N) could be those of a density."""
    return means.ndim == 2 and not is_potential(name) and bool(means.min() >= 0 and means.max() > 0)


def never_negative(runs: Sequence[Run], name: str, means: Array, progress: Report) -> bool:
    """Whether a scalar field with these `means` (R, N) is one like a density.

    Its means are nowhere negative, and its last frames hardly anywhere: a solver that does not
    evolve logarithms may undershoot zero in a few cells.
    """
    if not looks_unsigned(name, means):
        return False
    undershoots = 0.0
    for run in runs:
        progress(Progress(0.4, f"Checking the sign of {name}"))
        undershoots += float((run.frame(name, -1) < 0).mean()) / len(runs)
    return undershoots <= _MOST_UNDERSHOOTS

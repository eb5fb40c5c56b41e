"""The few numbers that an engineer reads off an estimate: pressure drop and peak values."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.frames import Frames, frame_blocks
from modescope.core.data.run import Run
from modescope.core.models.sensing.space import Space

if TYPE_CHECKING:
    from modescope.core.models.sensing.estimate import Estimate

_PRESSURE_UNITS = {"pa", "kpa", "mpa", "bar", "mbar"}
_PRESSURE_NAMES = {"p", "p_rgh", "pressure"}


@dataclass(frozen=True, eq=False)
class Summary:
    """A field's "drop" from inlet to outlet, or its "peak": `value` and `std` (n,) in `units`."""

    field: str
    kind: str
    units: str
    value: Array
    std: Array

    @property
    def label(self) -> str:
        return f"{self.field} drop" if self.kind == "drop" else f"Peak {self.field}"


def summarise(estimate: "Estimate") -> tuple[Summary, ...]:
    space, count = estimate.space, len(estimate.times)
    scalars = [name for name, info in space.fields.items() if not info.components]
    frames = estimate.to_run().fields
    drops = {name: _drop_weights(space, name) for name in scalars}
    found = {name: _measure(frames[name], drops[name]) for name in scalars}
    # How each summary depends on the coefficients, and what truncation adds to its variance.
    slopes, floors = {}, {}
    for name, weights in drops.items():
        modes, missed, peaks = space.pods[name].modes_, space.truncation[name], found[name][1]
        if weights is None:
            slopes[name], floors[name] = modes[:, peaks].T, missed[peaks]
        else:
            slopes[name] = np.broadcast_to(_weighted(modes, weights), (count, len(modes)))
            floors[name] = np.full(count, np.abs(weights) @ missed)
    variances = {name: floors[name].astype(float) for name in scalars}
    for row in range(count):
        scatter = estimate.scatter(row)
        for name in scalars:
            variances[name][row] += np.square(
                scatter[:, space.columns[name]] @ slopes[name][row], dtype=float
            ).sum()
    return tuple(
        Summary(
            name,
            "peak" if drops[name] is None else "drop",
            space.fields[name].units,
            found[name][0],
            estimate.model.std_scales[name] * np.sqrt(variances[name]),
        )
        for name in scalars
    )


def true_summary(space: Space, run: Run, name: str) -> Array:
    """(T,) the same quantity in a simulated run, to compare a `Summary` with."""
    return _measure(run.fields[name], _drop_weights(space, name))[0]


def _measure(frames: Frames, weights: Array | None) -> tuple[Array, Array]:
    """(T,) the weighted sums of the frames, or else their peaks; and where the peaks lie."""
    values, peaks = [], []
    for part in frame_blocks(frames):
        block = frames[part]
        peaks.append(block.argmax(axis=1))
        values.append(block.max(axis=1) if weights is None else _weighted(block, weights))
    return np.concatenate(values, dtype=float), np.concatenate(peaks)


def _weighted(rows: Array, weights: Array) -> Array:
    """`rows @ weights` in double precision, for weights that are nearly all zero."""
    used = np.flatnonzero(weights)
    return np.asarray(rows[:, used] @ weights[used])


def _drop_weights(space: Space, name: str) -> Array | None:
    """(N,) weights that give the mean at the inlet minus that at the outlet; None if no pressure.

    Without patches of those names, the ends of the mesh's longest side serve, the higher first.
    """
    info, mesh = space.fields[name], space.mesh
    if info.units.lower() not in _PRESSURE_UNITS and name.lower() not in _PRESSURE_NAMES:
        return None
    ends = [
        next((cells for patch, cells in mesh.boundaries.items() if end in patch.lower()), None)
        for end in ("inlet", "outlet")
    ]
    named = info.location == "cell" and all(cells is not None and cells.size for cells in ends)
    if not named:
        along = mesh.sites(info.location)[:, np.ptp(mesh.bounds, axis=0).argmax()]
        layer = 0.002 * np.ptp(along)
        ends = [along <= along.min() + layer, along >= along.max() - layer]
    volumes = mesh.weights(info.location)
    weights = np.zeros(len(volumes))
    for sign, cells in zip((1, -1), ends, strict=True):
        weights[cells] += sign * volumes[cells] / volumes[cells].sum()
    return weights if named or weights @ space.pods[name].mean_ >= 0 else -weights

"""What sensors read in simulated runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import accumulate

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.dataset import Dataset
from modescope.core.data.frames import CACHE_BYTES, size_in_bytes
from modescope.core.data.run import Run
from modescope.core.errors import ModescopeError
from modescope.core.models.reduction import Reduction
from modescope.core.models.sensing.sensor import Sensor

DEFAULT_NOISE = 0.005
"""The noise of a sensor that states none, as a share of its field's training range."""
RESOLUTION = 1e-4
"""Differences below this share of a field's range are taken to mean nothing."""
_UNKNOWN_NOISE = (0.06, 0.3, 1.2)


@dataclass(frozen=True, eq=False)
class Probes:
    """S sensors and what they read, without noise, in the training and validation frames.

    readings: (frames, S). spans: (S,) the training range of each sensor's field.
    """

    sensors: tuple[Sensor, ...]
    readings: Array
    spans: Array

    @property
    def noise(self) -> Array:
        """(S,) the stated or default standard deviations."""
        stated = np.array([np.nan if s.noise is None else s.noise for s in self.sensors])
        return np.where(np.isnan(stated), DEFAULT_NOISE * self.spans, stated)

    @property
    def nominal_noise(self) -> Array:
        """(S,) the same, but never zero."""
        return np.asarray(np.hypot(self.noise, RESOLUTION * self.spans))

    @property
    def noise_levels(self) -> Array:
        """(levels, S) what the noise may be: one level, unless a sensor states none."""
        unknown = np.array([sensor.noise is None for sensor in self.sensors])
        factors = np.array(_UNKNOWN_NOISE if unknown.any() else [1.0])
        return np.asarray(
            np.hypot(self.noise * factors[:, None] ** unknown, RESOLUTION * self.spans)
        )


class Reader:
    """Reads single entries of every frame: from memory where the runs fit, else from the bases."""

    def __init__(self, reduction: Reduction) -> None:
        self.reduction = reduction
        self.dataset = reduction.dataset
        self.site = lru_cache(maxsize=4096)(partial(locate, self.dataset))
        self._held: dict[str, dict[str, Array]] = {}

    def hold(self, name: str) -> None:
        """Keep a field in memory, if it fits, so that later readings touch no file."""
        runs = self.dataset.runs
        if name not in self._held and size_in_bytes(*(r.fields[name] for r in runs)) <= CACHE_BYTES:
            self._held[name] = {run.name: self.dataset.snapshots(run, name) for run in runs}

    def span(self, name: str) -> float:
        low, high = self.reduction.ranges[name]
        return high - low or abs(high) or 1.0

    def entries(self, runs: Sequence[Run], name: str, entries: Array, exact: bool) -> Array:
        """(frames, entries) of a field. Unless `exact`, one that is not held is truncated."""
        if name in self._held:
            parts = [self._held[name][run.name][:, entries] for run in runs]
        elif exact:
            parts = [run.entries(name, entries) for run in runs]
        else:
            pod = self.reduction.pods[name]
            modes, mean = pod.modes_[:, entries], pod.mean_[entries]
            parts = [self.reduction.coefficients(run, name) @ modes + mean for run in runs]
        return np.concatenate(parts, dtype=float)

    def read(
        self,
        runs: Sequence[Run],
        sensors: Sequence[Sensor],
        exact: bool,
        sites: Array | None = None,
    ) -> Array:
        """(frames, S) readings with bias and lag, but without noise."""
        sites = np.array([*map(self.site, sensors)], int) if sites is None else sites
        widths = [max(1, self.dataset.fields[sensor.field].components) for sensor in sensors]
        entries = sites * widths + [sensor.component or 0 for sensor in sensors]
        readings = np.empty((sum(len(run.times) for run in runs), len(sensors)))
        for name in {sensor.field for sensor in sensors}:
            if name not in self.reduction.pods:
                raise ModescopeError(f"The field {name} has not been reduced. Include it.")
            self.hold(name)
            mine = [at for at, sensor in enumerate(sensors) if sensor.field == name]
            readings[:, mine] = self.entries(runs, name, entries[mine], exact)
        for column, sensor in zip(readings.T, sensors, strict=True):
            if sensor.response_time:
                column[:] = lagged(runs, column, sensor.response_time)
            column += sensor.bias
        return readings


def locate(dataset: Dataset, sensor: Sensor) -> int:
    """The cell or point that a sensor reads."""
    mesh, info = dataset.mesh, dataset.field(sensor.field)
    if len(sensor.position) != mesh.dimension:
        raise ModescopeError(f"Sensor {sensor}: give {mesh.dimension} coordinates, as the mesh.")
    if sensor.component not in (range(info.components) if info.components else [None]):
        raise ModescopeError(
            f"Sensor {sensor}: {sensor.field} is a vector. Name a component from 0 to "
            f"{info.components - 1}, such as {sensor.field}[0]."
            if info.components
            else f"Sensor {sensor}: {sensor.field} is a scalar. Name no component."
        )
    site = mesh.nearest(sensor.position, info.location)
    nearest = mesh.sites(info.location)[site]
    if sensor.position != tuple(nearest) and not mesh.contains(sensor.position):
        raise ModescopeError(
            f"Sensor {sensor} is in a wall or outside the mesh. Move it into the domain: "
            f"the nearest {info.location} is at {','.join(f'{x:.6g}' for x in nearest)}."
        )
    return site


def lagged(runs: Sequence[Run], values: Array, response_time: float) -> Array:
    """The first-order response to `values` (frames, ...), exact where they change linearly.

    The sensor starts each run in equilibrium.
    """
    steps = np.concatenate([np.diff(run.times, prepend=-np.inf) for run in runs]) / response_time
    gains = (np.expm1(-steps) / steps).reshape(-1, *(1,) * (values.ndim - 1))
    kicks = gains * np.diff(values, axis=0, prepend=values[:1])
    pairs = zip(np.exp(-steps), kicks, strict=True)
    behind = accumulate(pairs, lambda lag, pair: lag * pair[0] + pair[1], initial=0.0)
    return np.asarray(values + np.array(list(behind)[1:]))

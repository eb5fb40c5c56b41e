"""The best places for sensors, chosen by cross-validation on the training runs alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError
from modescope.core.models.sensing.judges import FilterJudge, Judge, RegressionJudge
from modescope.core.models.sensing.region import Region
from modescope.core.models.sensing.sensor import MAX_SENSORS, Sensor
from modescope.core.models.sensing.study import SensorStudy
from modescope.core.models.sensing.tracks import sparse_rows
from modescope.core.parallel import map_here, one_blas_thread
from modescope.core.progress import Progress, Report, ignore, stage

_CANDIDATES, _NEAR, _BATCH, _POOL = 800, 48, 24, 20_000
_STARTS, _EXCHANGE_UP_TO = 3, 16


@dataclass(frozen=True, eq=False)
class Placement:
    """Sensors, the pinned ones first, and the live estimator's cross-validated relative errors."""

    sensors: tuple[Sensor, ...]
    errors: dict[str, float]


class Placer:
    """Finds places within `region` for sensors `like` the given one, whose position is ignored.

    Making one weighs up to 800 candidates spread over the region. A search adds the best of them
    one at a time, exchanges each for a better one, and then does the same among the cells nearby.
    """

    def __init__(
        self,
        study: SensorStudy,
        like: Sensor,
        region: Region | None = None,
        progress: Report = ignore,
    ) -> None:
        self.study, self.like, self.region = study, like, region or Region()
        self.sites = study.dataset.mesh.sites(study.dataset.field(like.field).location)
        self.allowed = self.region.allowed(study.space, like.field)
        study.probes(self._sensors(self.allowed[:1]))
        self._dossiers: dict[Sensor, Array] = {}
        with one_blas_thread():
            progress(Progress(0, "Leaving runs out"))
            self.judge: Judge
            if study.fitter.family and not study.fitter.family.coarse:
                self.judge = FilterJudge(study.fitter.folds)
            else:
                self.judge = RegressionJudge(study.fitter)
            self.candidates = self.allowed[_spread_out(self.sites[self.allowed], _CANDIDATES)]
            self.pool = self._weigh(self.candidates, stage(progress, 0.2, 1, "Weighing positions"))

    def place(
        self, count: int, pinned: Sequence[Sensor] = (), progress: Report = ignore
    ) -> Placement:
        """The best `count` sensors, of which `pinned` stay as they are."""
        self._check(count, pinned)
        found = []
        with one_blas_thread():
            # The best single sensor need not belong to the best set, so a few are tried.
            starts = self._distinct_starts(pinned) if 1 < count - len(pinned) <= 6 else [[]]
            for order, start in enumerate(starts):
                report = stage(progress, order / len(starts), (order + 1) / len(starts))
                try:
                    found.append(self._search(count, pinned, start, report))
                except ModescopeError:
                    if not found and order == len(starts) - 1:
                        raise
        return min(found, key=lambda placement: sum(placement.errors.values()))

    def error_curve(
        self, max_count: int = 8, pinned: Sequence[Sensor] = (), progress: Report = ignore
    ) -> list[Placement]:
        """The best set of each size. The list so far is each report's detail, or else None."""
        self._check(max_count, pinned)
        curve: list[Placement] = []
        with one_blas_thread():
            for count in range(max(1, len(pinned)), max_count + 1):
                start = list(curve[-1].sensors[len(pinned) :]) if curve else []
                report = stage(progress, (count - 1) / max_count, count / max_count)
                try:
                    curve.append(self._search(count, pinned, start, report, exchange=count <= 4))
                except ModescopeError:
                    if curve:
                        break  # The region is full.
                    raise
                report(Progress(1, "Placing sensors", list(curve)))
        return curve

    def help_map(self, others: Sequence[Sensor]) -> Array:
        """(sites,) the share of the error that one more sensor would remove; NaN if not allowed."""
        with one_blas_thread():
            chosen = [self._dossier(sensor) for sensor in others]
            before = self.judge.risks(chosen, np.zeros_like(self.pool[:1]))[0]
            gains = (1 - self.judge.risks(chosen, self.pool) / max(before, 1e-30)).clip(0, 1)
        heat = np.asarray(self._between_candidates @ gains.astype(np.float32))
        taken = [sensor.position for sensor in others] if self.region.spacing else []
        free = np.zeros(len(heat), bool)
        free[self.allowed] = True
        heat[~(free & self.region.clear_of(self.sites, taken))] = np.nan
        return heat

    @cached_property
    def _between_candidates(self) -> Any:
        """(sites, candidates) sparse weights, by inverse squared distance from the nearest four."""
        from scipy.spatial import KDTree

        tree, count = KDTree(self.sites[self.candidates]), min(4, len(self.candidates))
        shape = len(self.sites), count
        weights, nearest = np.zeros(shape, np.float32), np.zeros(shape, np.int32)
        for part in np.array_split(self.allowed, -(-len(self.allowed) // _POOL)):
            apart, nearest[part] = tree.query(self.sites[part], range(1, count + 1))
            closeness = 1 / (apart + 0.05 * apart[:, -1:] + 1e-100) ** 2
            weights[part] = closeness / closeness.sum(axis=1, keepdims=True)
        return sparse_rows(weights, nearest, len(self.candidates))

    def _check(self, count: int, pinned: Sequence[Sensor]) -> None:
        if not max(1, len(pinned)) <= count <= MAX_SENSORS:
            raise ModescopeError(
                f"{count} sensors cannot be placed with {len(pinned)} pinned. The count includes "
                f"them: choose from {max(1, len(pinned))} to {MAX_SENSORS}."
            )

    def _search(
        self,
        count: int,
        pinned: Sequence[Sensor],
        start: list[Sensor],
        progress: Report,
        exchange: bool = True,
    ) -> Placement:
        free = list(start)
        while len(free) + len(pinned) < count:
            progress(Progress(0.3 * len(free) / count, "Placing sensors"))
            free.append(self._best([*pinned, *free], None, self.candidates, self.pool))
        movable = (
            range(len(free)) if exchange and count <= _EXCHANGE_UP_TO else range(len(free))[-1:]
        )
        for nearby in (False, True):
            for order in movable if nearby or len(movable) > 1 else ():
                progress(Progress(0.3 + 0.35 * (nearby + order / len(free)), "Placing sensors"))
                sites, dossiers = self.candidates, self.pool
                if nearby:
                    apart = np.linalg.norm(self.sites[self.allowed] - free[order].position, axis=1)
                    reach = max(_NEAR, 3 * len(self.allowed) // len(self.candidates))
                    sites = self.allowed[np.argsort(apart)[: reach : reach // _NEAR]]
                    dossiers = self._weigh(sites)
                others = [*pinned, *free[:order], *free[order + 1 :]]
                free[order] = self._best(others, free[order], sites, dossiers)
        sensors = (*pinned, *free)
        return Placement(sensors, self.study.cross_validate(sensors))

    def _risks(self, others: Sequence[Sensor], sites: Array, dossiers: Array) -> Array:
        risks = self.judge.risks([self._dossier(sensor) for sensor in others], dossiers)
        clear = self.region.clear_of(self.sites[sites], [sensor.position for sensor in others])
        return np.where(clear, risks, np.inf)

    def _best(
        self, others: Sequence[Sensor], present: Sensor | None, sites: Array, dossiers: Array
    ) -> Sensor:
        """The best of `sites` to join `others`, unless `present` is as good."""
        risks = self._risks(others, sites, dossiers)
        best = int(risks.argmin())
        if present is not None:
            chosen = [self._dossier(sensor) for sensor in others]
            if self.judge.risks(chosen, self._dossier(present)[None])[0] <= risks[best]:
                return present
        elif np.isinf(risks[best]):
            raise ModescopeError(
                f"No room was found for more than {len(others)} sensors {self.region.spacing:g} "
                "apart. Lower the spacing or the count, or enlarge the zones."
            )
        sensor = self._sensors(sites[[best]])[0]
        self._dossiers[sensor] = dossiers[best].copy()
        return sensor

    def _distinct_starts(self, pinned: Sequence[Sensor]) -> list[list[Sensor]]:
        risks, positions = (
            self._risks(pinned, self.candidates, self.pool),
            self.sites[self.candidates],
        )
        starts: list[list[Sensor]] = []
        while len(starts) < _STARTS and np.isfinite(risks).any():
            best = risks.argmin()
            starts.append(self._sensors(self.candidates[[best]]))
            apart = np.linalg.norm(positions - positions[best], axis=1)
            risks[apart <= 0.1 * np.ptp(positions, axis=0).max()] = np.inf
        return starts or [[]]

    def _sensors(self, sites: Array) -> list[Sensor]:
        return [replace(self.like, position=tuple(position)) for position in self.sites[sites]]

    def _dossier(self, sensor: Sensor) -> Array:
        if sensor not in self._dossiers:
            self._dossiers[sensor] = self.judge.dossiers(self.study.probes([sensor]))[0]
        return self._dossiers[sensor]

    def _weigh(self, sites: Array, progress: Report = ignore) -> Array:
        def weigh(batch: Array) -> Array:
            return self.judge.dossiers(self.study.probes(self._sensors(batch), sites=batch))

        parts, batches = [], np.array_split(sites, -(-len(sites) // _BATCH))
        for part in map_here(weigh, batches):
            parts.append(part)
            progress(Progress(len(parts) / len(batches)))
        return np.concatenate(parts)


def _spread_out(positions: Array, count: int) -> Array:
    """The indices of `count` positions, each as far as can be from those before it."""
    if len(positions) <= count:
        return np.arange(len(positions))
    some = np.random.default_rng(0).permutation(len(positions))[:_POOL]
    axes, nearest, chosen = positions[some].T.copy(), np.full(len(some), np.inf), [0]
    for _ in range(count - 1):
        np.minimum(nearest, sum((axis - axis[chosen[-1]]) ** 2 for axis in axes), out=nearest)
        chosen.append(int(nearest.argmax()))
    return np.asarray(some[chosen])

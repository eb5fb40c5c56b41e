"""Where sensors may go, where they do best, and where the one being dragged would help."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from modescope.core.errors import ModescopeError
from modescope.core.figures.charts import Layer, round_up
from modescope.core.figures.sensing import help_layer
from modescope.core.models.sensing.placement import Placement, Placer
from modescope.core.models.sensing.region import Region
from modescope.core.models.sensing.sensor import Sensor
from modescope.core.models.storage import Tree
from modescope.core.progress import Report, stage
from modescope.gui.state.sensing.layout import Layout, Placed
from modescope.gui.state.state import Feature, State

Box = tuple[tuple[float, ...], tuple[float, ...]]
_Keyed = tuple[object, Placer]
"""A placer, after the settings that it was made for."""


class Placing(Feature):
    name = "placement"

    def __init__(self, state: State, stored: Tree) -> None:
        super().__init__(state, stored)
        self.layout = state.feature(Layout)
        self.zones: tuple[Box, ...] = tuple(
            (tuple(a), tuple(b)) for a, b in stored.get("zones", ())
        )
        # Without a spacing, the best sensors often huddle together to average out their noise.
        length = float(np.ptp(state.dataset.mesh.bounds, axis=0).max())
        self.walls_only: bool = stored.get("walls_only", False)
        self.spacing: float = stored.get("spacing", round_up(0.02 * length))
        self.show_help: bool = stored.get("show_help", True)
        self.help: Layer | None = None
        """Where the sensor being dragged would help."""
        self._results: dict[str, tuple[object, Any]] = {}
        self._placer: _Keyed | None = None
        self._dragged: int | None = None
        self._warmed: object = None
        self.layout.changed.connect(self._warm_up)

    def to_tree(self) -> Tree:
        return {
            name: getattr(self, name) for name in ("zones", "walls_only", "spacing", "show_help")
        }

    def reduction_changed(self) -> None:
        self._placer = self.help = None
        for key in ("found", "curve", "help"):
            self.state.jobs.cancel(f"placement {key}")

    @property
    def region(self) -> Region:
        return Region(boxes=self.zones, walls_only=self.walls_only, spacing=self.spacing)

    @property
    def found(self) -> Placement | None:
        """The last placement, while the sensors stand as it left them."""
        found: Placement | None = self._result("found")
        return found if found and set(found.sensors) == set(self.layout.sensors) else None

    @property
    def curve(self) -> list[Placement] | None:
        """The best placement for each count, while the region and the pins are unchanged."""
        curve: list[Placement] | None = self._result("curve")
        return curve

    def set_region(self, **changes: Any) -> None:
        def apply(values: dict[str, Any]) -> None:
            vars(self).update(values)
            self.changed.emit()

        before = {name: getattr(self, name) for name in changes}
        self.state.edit("change of the allowed region", apply, before, changes)

    def place(self, count: int) -> None:
        """Move the sensors that are not pinned to the best positions for their kinds.

        To make `count` in all, the last of them is repeated, or the last ones are dropped.
        """
        before, pinned = self.layout.placed, self._pinned()
        free = [each.sensor for each in before if not each.pinned] or [before[-1].sensor]
        missing = max(0, count - len(pinned))
        kinds = Counter(map(self._kind, (free + free[-1:] * missing)[:missing] or free[:1]))
        placers = {kind: self._placer_for(kind) for kind in kinds}

        def search(progress: Report) -> tuple[_Keyed, Placement]:
            sensors = list(pinned)
            for order, (kind, many) in enumerate(kinds.items()):
                report = stage(progress, order / len(kinds), (order + 1) / len(kinds))
                placer = placers[kind](stage(report, 0, 0.3))
                total = min(count, len(sensors) + many)
                found = placer[1].place(total, sensors, stage(report, 0.3, 1))
                sensors = list(found.sensors)
            return placer, found

        def move(found: Placement) -> None:
            if self.layout.placed != before:
                self.state.warned.emit(
                    "The sensors were changed during the search. Press Find again."
                )
                return
            kept = tuple(each for each in before if each.pinned)
            self.layout.change("placement", kept + tuple(map(Placed, found.sensors[len(kept) :])))

        self._search("found", "Placing sensors", search, move)

    def trace_curve(self) -> None:
        pinned, get_placer = self._pinned(), self._placer_for(self._like())

        def search(progress: Report) -> tuple[_Keyed, list[Placement]]:
            placer, most = get_placer(stage(progress, 0, 0.3)), max(8, len(pinned) + 3)
            return placer, placer[1].error_curve(most, pinned, stage(progress, 0.3, 1))

        self._search("curve", "Adding sensors one by one", search)

    def start_help(self, index: int) -> None:
        self._dragged = index
        self._prepare_help()

    def stop_help(self) -> None:
        self._dragged = self.help = None
        self.changed.emit()

    def _warm_up(self) -> None:
        """Weigh the candidates before the first drag, which that would slow down."""
        if self.layout.study is not self._warmed and self.layout.placed:
            self._warmed = self.layout.study
            self._prepare_help()

    def _prepare_help(self) -> None:
        index, placed, jobs = self._dragged, self.layout.placed, self.state.jobs
        # A job under way is also preparing the placer, so it is left to finish.
        if not self.show_help or self.layout.study is None or jobs.busy("placement help"):
            return
        if (index or 0) >= len(placed):
            return
        sensor = placed[index or 0].sensor
        others = [each.sensor for i, each in enumerate(placed) if i != index and each.on]
        get_placer = self._placer_for(sensor)

        def work(progress: Report) -> tuple[_Keyed, Layer] | None:
            try:
                placer = get_placer(progress)
                return placer, help_layer(placer[1], others)
            except ModescopeError:
                return None  # The map is a hint; where placement cannot work, Find says why.

        def show(result: tuple[_Keyed, Layer] | None) -> None:
            if result is None:
                return
            self._placer, layer = result
            if self._dragged is None or not self.layout.dragging:
                return
            if self._dragged != index:
                self._prepare_help()
            else:
                self.help = layer
                self.changed.emit()

        jobs.submit("placement help", work, show)

    def _pinned(self) -> list[Sensor]:
        return [each.sensor for each in self.layout.placed if each.pinned]

    def _setting(self) -> object:
        kind = self._kind(self._like()) if self.layout.placed else None
        return self.layout.study, self.zones, self.walls_only, self.spacing, self._pinned(), kind

    def _result(self, key: str) -> Any:
        setting, result = self._results.get(key, (None, None))
        return result if setting == self._setting() else None

    def _like(self) -> Sensor:
        return min(self.layout.placed, key=lambda each: each.pinned).sensor

    @staticmethod
    def _kind(sensor: Sensor) -> Sensor:
        return replace(sensor, position=(0,) * len(sensor.position))

    def _placer_for(self, like: Sensor) -> Callable[[Report], _Keyed]:
        study, region, kept = self.layout.study, self.region, self._placer
        assert study is not None
        key = study, self._kind(like), self.zones, self.walls_only, self.spacing

        def get(progress: Report) -> _Keyed:
            if kept is not None and kept[0] == key:
                return kept
            return key, Placer(study, like=like, region=region, progress=progress)

        return get

    def _search(
        self,
        key: str,
        label: str,
        search: Callable[[Report], tuple[_Keyed, Any]],
        then: Callable[[Any], None] = lambda _: None,
    ) -> None:
        setting = self._setting()

        def done(result: tuple[_Keyed, Any]) -> None:
            self._placer, self._results[key] = result[0], (setting, result[1])
            then(result[1])
            self.changed.emit()

        self.state.jobs.submit(f"placement {key}", search, done, label=label)

"""The sensors that the user has placed, and the SHRED that is trained for them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

from PySide6.QtCore import Signal

from modescope.core.analysis.sensor_views import first_sensors
from modescope.core.data.frames import CACHE_BYTES, cache
from modescope.core.errors import ModescopeError
from modescope.core.models.sensing.course import TrainingReport
from modescope.core.models.sensing.model import SensorModel
from modescope.core.models.sensing.sensor import Sensor
from modescope.core.models.sensing.study import SensorStudy
from modescope.core.models.storage import Tree
from modescope.core.progress import Progress, Report
from modescope.gui.state.state import Feature, State


@dataclass(frozen=True)
class Placed:
    """A sensor that can be switched off, and `pinned` where placement must not move it."""

    sensor: Sensor
    on: bool = True
    pinned: bool = False


@dataclass(frozen=True)
class Trained:
    """A SHRED, the `basis` (see `State.basis_key`) that it was trained in, and how."""

    model: SensorModel
    basis: str
    preset: str
    seed: int = 0
    finished: bool = True


class Layout(Feature):
    name = "sensors"
    training_changed = Signal()

    def __init__(self, state: State, stored: Tree) -> None:
        super().__init__(state, stored)
        self.study: SensorStudy | None = None
        self.placed = tuple(
            Placed(Sensor(**each["sensor"]), each["on"], each["pinned"])
            for each in stored.get("placed", ())
        )
        self.known: bool = stored.get("known", False)
        """Whether the run's parameters are given to the models."""
        self.preset: str = stored.get("preset", "default")
        self.train_on_release: bool = stored.get("train_on_release", True)
        self.shred = Trained(**stored["shred"]) if stored.get("shred") else None
        self.losses: dict[str, dict[int, float]] = {}
        self.selected: int | None = None
        self._before_drag: tuple[Placed, ...] | None = None
        self._started = "placed" in stored

    def to_tree(self) -> Tree:
        return {
            **({"placed": [asdict(each) for each in self.placed]} if self._started else {}),
            "known": self.known,
            "preset": self.preset,
            "train_on_release": self.train_on_release,
            "shred": self.shred and dict(vars(self.shred)),
        }

    def reduction_changed(self) -> None:
        self.study = None
        self.state.jobs.cancel("shred")
        self.state.jobs.cancel("sensor study")
        if (reduction := self.state.reduction) is not None:

            def prepare(progress: Report) -> tuple[SensorStudy, tuple[Sensor, ...]]:
                study = SensorStudy(reduction, progress)
                cache.trim(CACHE_BYTES // 4)  # The study holds what it needs; training wants room.
                return study, first_sensors(study)

            self.state.jobs.submit(
                "sensor study", prepare, self._set_study, label="Preparing sensors"
            )
        self.changed.emit()

    @property
    def sensors(self) -> tuple[Sensor, ...]:
        return tuple(each.sensor for each in self.placed)

    @property
    def dragging(self) -> bool:
        return self._before_drag is not None

    @property
    def training(self) -> bool:
        return self.state.jobs.busy("shred")

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.state.dataset.parameter_names if self.known else ()

    def why_stale(self) -> str | None:
        """Why the SHRED does not belong to what is on show; None if it does."""
        if self.shred is None:
            return "not trained yet"
        network = self.shred.model.network
        if self.shred.basis != self.state.basis_key:
            return "trained on another split or basis"
        if self.shred.model.sensors != self.sensors:
            return "trained for other sensors"
        if network and tuple(network.inputs) != self.inputs:
            return f"trained {'without' if self.known else 'with'} known parameters"
        return None

    def select(self, index: int | None) -> None:
        if index != self.selected:
            self.selected = index
            self.changed.emit()

    def drag(self, positions: Mapping[int, tuple[float, ...]]) -> None:
        """Move sensors as part of a drag. One that meets a wall slides along it."""
        if self._before_drag is None:
            self._before_drag = self.placed
            self.state.jobs.cancel("shred")
        placed, mesh = list(self.placed), self.state.dataset.mesh
        for index, position in positions.items():
            moved = replace(placed[index].sensor, position=mesh.nearest_inside(position))
            placed[index] = replace(placed[index], sensor=moved)
        self.placed = tuple(placed)
        self.changed.emit()

    def release(self) -> None:
        """End a drag, which becomes one step of undo."""
        if (before := self._before_drag) is not None:
            self._before_drag = None
            self.state.edit("move of sensors", self._apply, before, self.placed)
            self.changed.emit()

    def change(self, label: str, placed: tuple[Placed, ...]) -> None:
        """Replace the layout, as one step of undo. A sensor in a wall is a `ModescopeError`."""
        self.release()
        for each in set(placed).difference(self.placed):
            if not self.state.dataset.mesh.contains(each.sensor.position):
                where = ", ".join(f"{value:g}" for value in each.sensor.position)
                raise ModescopeError(
                    f"({where}) is in a wall or outside the mesh. Choose a point inside."
                )
        self.state.edit(label, self._apply, self.placed, placed)

    def add(self, field: str, component: int | None, position: tuple[float, ...]) -> None:
        """A new sensor, as noisy and as slow as the last one on that field."""
        inside = self.state.dataset.mesh.nearest_inside(position)
        like = next((s for s in self.sensors[::-1] if s.field == field), Sensor(field, inside))
        sensor = replace(like, position=inside, component=component, bias=0.0)
        self.change("new sensor", (*self.placed, Placed(sensor)))
        self.select(len(self.placed) - 1)

    def remove_selected(self) -> None:
        if (index := self.selected) is not None:
            self.selected = None
            self.change("removal of a sensor", self.placed[:index] + self.placed[index + 1 :])

    def set_known(self, known: bool) -> None:
        self.known = known
        self.state.edited.emit()
        self._retrain()

    def adopt(self, trained: Trained) -> None:
        """Take over a trained model and its sensors."""
        self.shred, self.losses = trained, {}
        self.change("choice of sensors", tuple(map(Placed, trained.model.sensors)))
        self._retrain()

    def train(self) -> None:
        if (study := self.study) is None or not self.placed:
            return
        sensors, preset, inputs, basis = (
            self.sensors,
            self.preset,
            self.inputs,
            self.state.basis_key,
        )

        def report(step: Progress) -> None:
            detail: TrainingReport | None = step.detail
            if detail is not None:
                for name in ("training", "validation"):
                    if (loss := getattr(detail, name)) is not None:
                        self.losses.setdefault(name, {})[detail.step] = loss
                if detail.model is not None:
                    self._set_shred(Trained(detail.model, basis, preset, finished=False))
            self.training_changed.emit()

        self.losses = {}
        self.state.jobs.submit(
            "shred",
            lambda progress: study.fit_shred(sensors, preset, progress=progress, inputs=inputs),
            lambda model: self._set_shred(Trained(model, basis, preset)),
            label="Training SHRED",
            report=report,
            stopped=self.changed.emit,
        )
        self.changed.emit()

    def _apply(self, placed: tuple[Placed, ...]) -> None:
        self._before_drag, moved = None, self.sensors != tuple(each.sensor for each in placed)
        self.placed = placed
        if self.selected is not None and self.selected >= len(placed):
            self.selected = None
        if moved or not self.training:
            self._retrain()
        else:
            self.changed.emit()

    def _retrain(self) -> None:
        self.state.jobs.cancel("shred")
        if self.train_on_release and (self.why_stale() or not (self.shred and self.shred.finished)):
            self.train()
        self.changed.emit()

    def _set_study(self, prepared: tuple[SensorStudy, tuple[Sensor, ...]]) -> None:
        self.study = prepared[0]
        if self.study.notes:
            self.state.warned.emit("\n".join(self.study.notes))
        if not self._started:
            self._started, self.placed = True, tuple(map(Placed, prepared[1]))
        self.changed.emit()

    def _set_shred(self, trained: Trained) -> None:
        self.shred = trained
        if trained.finished:
            self.state.edited.emit()
        self.changed.emit()

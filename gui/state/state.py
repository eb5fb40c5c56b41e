"""The one state that all panels share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

import numpy as np
import shiboken6
from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QUndoCommand, QUndoStack

from modescope.core.analysis.canvas import Canvas, scalar_part
from modescope.core.analysis.scores import suggest_rank
from modescope.core.arrays import Array
from modescope.core.data.dataset import Dataset
from modescope.core.data.frames import cache
from modescope.core.data.run import FieldInfo, Run, Split
from modescope.core.figures.charts import Layer, Scale, with_units
from modescope.core.models.basis_cache import cached_reduction
from modescope.core.models.reduction import Reduction
from modescope.core.models.storage import Tree
from modescope.core.progress import Progress
from modescope.gui.jobs import JobRunner
from modescope.gui.state.truth import Truth
from modescope.gui.state.view import View
from modescope.gui.theme import THEMES, Theme

WRITING = "write"
"""Jobs whose key starts with this write a file, and go on when other data are opened."""


class Feature(QObject):
    """State that belongs to one workflow. It is made on first use, and lives as long as the data.

    A subclass reads what a project held for it from `stored`, and returns the same from `to_tree`.
    """

    name: ClassVar[str]
    changed = Signal()

    def __init__(self, state: "State", stored: Tree) -> None:
        super().__init__(state)
        self.state = state

    def to_tree(self) -> Tree:
        return {}

    def reduction_changed(self) -> None:
        """Called when the bases arrive, and when an edit has made them stale."""


F = TypeVar("F", bound=Feature)


class State(QObject):
    """The open dataset, its reduction and the view. Only the GUI thread touches it."""

    opened = Signal()
    dataset_changed = Signal()  # the same data, split anew
    reduction_changed = Signal()
    view_changed = Signal()  # also when a frame, a slice or a colour scale arrives
    sources_changed = Signal()
    theme_changed = Signal()
    edited = Signal()  # something worth saving changed
    told = Signal(str)  # a passing remark for the status bar
    warned = Signal(str)

    dataset: Dataset
    canvas: Canvas

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.jobs = JobRunner(self)
        self.undo = QUndoStack(self, undoLimit=200)
        self.truth = Truth(self.jobs)
        self.truth.arrived.connect(self.view_changed)
        self.theme: Theme = THEMES["light"]
        self.view = View()
        self.centre = True
        self.max_rank: int | None = None
        self.reduction: Reduction | None = None
        """The bases of all fields; None while they are computed."""
        self.partial_reduction: Reduction | None = None
        """The bases known so far, which may be provisional. In the end it is `reduction`."""
        self.basis_key = ""
        """The `Reduction.key`, by which a trained model is known to be stale."""
        self.scales: dict[str, Scale] = {}
        """Colour scales as the user has changed them."""
        self.sources: dict[str, Callable[[], tuple[Run, int] | None]] = {}
        """Further states that the 3-D view can show and export, by name: a run and a frame."""
        self._features: dict[str, Feature] = {}
        self._stored: Tree = {}
        self._rank_chosen = False

    @property
    def has_data(self) -> bool:
        return hasattr(self, "dataset")

    @property
    def run(self) -> Run:
        return self.dataset.run(self.view.run)

    @property
    def info(self) -> FieldInfo:
        return self.dataset.fields[self.view.field]

    @property
    def time(self) -> float:
        return float(self.run.times[self.view.frame])

    @property
    def rank(self) -> int | None:
        """How many modes the current field has, once its basis is known."""
        known = self.partial_reduction
        pod = known.pods.get(self.view.field) if known else None
        return len(pod.modes_) if pod else None

    def adopt(self, dataset: Dataset, canvas: Canvas, stored: Tree | None = None) -> None:
        """Show other data, with what `to_tree` gave if they come from a project."""
        self.jobs.cancel_all(keep=(WRITING,))
        self.undo.clear()
        self.truth.clear()
        cache.trim(0)
        for feature in self._features.values():
            shiboken6.delete(feature)  # At once, or it would hear of the new data.
        stored = stored or {}
        self._features, self.sources, self._stored = {}, {}, stored.get("features", {})
        self.dataset, self.canvas = dataset, canvas
        self.reduction = self.partial_reduction = None
        self.centre, self.max_rank = stored.get("centre", True), stored.get("max_rank")
        self.scales = {scale["key"]: Scale(**scale) for scale in stored.get("scales", ())}
        self._rank_chosen = "view" in stored
        self.view = replace(View.first(dataset), **stored.get("view", {})).within(dataset, None)
        self.opened.emit()
        self.reduce()

    def to_tree(self) -> Tree:
        """What a project keeps besides the data's location and splits."""
        features = {name: feature.to_tree() for name, feature in self._features.items()}
        return {
            "centre": self.centre,
            "max_rank": self.max_rank,
            "view": dict(vars(self.view)),
            "scales": [dict(vars(scale)) for scale in self.scales.values()],
            "features": self._stored | features,
        }

    def feature(self, kind: type[F]) -> F:
        if kind.name not in self._features:
            self._features[kind.name] = kind(self, self._stored.get(kind.name, {}))
            self._features[kind.name].reduction_changed()
        feature = self._features[kind.name]
        assert isinstance(feature, kind)
        return feature

    def edit(self, label: str, apply: Callable[[Any], None], before: Any, after: Any) -> None:
        """Call `apply(after)` as one step that can be undone by `apply(before)`."""

        def change(value: Any) -> None:
            apply(value)
            self.edited.emit()

        if before != after:
            self.undo.push(_Edit(label, change, before, after))

    def set_view(self, **changes: Any) -> None:
        """Change parts of the `View`. Another run is entered at the nearest time."""
        if "run" in changes and "frame" not in changes:
            times = self.dataset.run(changes["run"]).times
            changes["frame"] = int(np.abs(times - self.time).argmin())
        self._rank_chosen |= "k" in changes
        before, self.view = self.view, replace(self.view, **changes)
        self.view = self.view.within(self.dataset, self.rank)
        cut = self.view.slice_axis, self.view.slice_position
        if cut != (before.slice_axis, before.slice_position):
            mesh = self.dataset.mesh
            self.jobs.submit("slice", lambda _: Canvas.of(mesh, *cut), self._set_canvas)
        if self.view != before:
            self.view_changed.emit()

    def set_splits(self, splits: dict[str, Split]) -> None:
        """Move runs to other splits; raises `ModescopeError` if none would be left to train on."""
        self.dataset.with_splits(splits)
        before = {name: self.dataset.run(name).split for name in splits}
        self.edit("change of split", self._apply_splits, before, splits)

    def set_basis(self, centre: bool, max_rank: int | None) -> None:
        def apply(options: tuple[bool, int | None]) -> None:
            self.centre, self.max_rank = options
            self.reduce()

        self.edit("change of basis", apply, (self.centre, self.max_rank), (centre, max_rank))

    def set_theme(self, name: str) -> None:
        self.theme = THEMES[name]
        self.theme_changed.emit()

    def set_scale(self, key: str, scale: Scale | None) -> None:
        """Keep the user's colour scale, or with None go back to the default."""
        self.scales.pop(key, None)
        if scale is not None:
            self.scales[key] = scale
        self.view_changed.emit()

    def reduce(self) -> None:
        """Drop the bases, and compute them for the present splits and options."""
        dataset, rank, centre = self.dataset, self.max_rank, self.centre
        self.jobs.submit(
            "reduction",
            lambda progress: cached_reduction(dataset, rank, centre, progress),
            self._set_reduction,
            label="Computing the bases",
            report=self._set_partial_reduction,
            stopped=self.reduction_changed.emit,
        )
        self._set_reduction(None)

    @property
    def quantity(self) -> str:
        """The name of the scalar on show, such as T, |U| or U_x."""
        return self.quantity_name(self.view.component)

    def quantity_name(self, component: int | None, field: str | None = None) -> str:
        name = field or self.view.field
        components = self.dataset.fields[name].components
        if component is None:
            return f"|{name}|" if components else name
        axes = self.dataset.mesh.axis_names
        named = components <= 3 and not self.dataset.mesh.toroidal
        return f"{name}_{(*axes, 'z')[component] if named else component + 1}"

    def scalar(self, snapshot: Array) -> Array:
        """The part of the current field that is on show."""
        return scalar_part(snapshot, self.info.components, self.view.component)

    def truth_snapshot(self) -> Array | None:
        """The simulated snapshot on show; None until it has been read."""
        frame = self.truth.frame(self.run, self.view.field, self.view.frame)
        return frame[self.view.plane] if frame is not None and self.dataset.mesh.toroidal else frame

    def field_scale(self) -> Scale:
        """The default colour scale of the scalar on show: its range over the current run."""
        ranges = self.truth.ranges(self.run, self.view.field)
        low, high = ranges[self.view.component] if ranges else (0.0, 1.0)
        key, label = self.quantity, with_units(self.quantity, self.info.units)
        if min(-low, high) > 0.3 * max(-low, high):
            return Scale.signed(key, label, max(-low, high))
        return Scale(key, label, low, high)

    def layer(self, title: str, snapshot: Array | None, scale: Scale | None = None) -> Layer:
        """A snapshot of the current field as a map."""
        values = None if snapshot is None else self.scalar(snapshot)
        return Layer(title, values, scale or self.field_scale(), self.info.location)

    def _apply_splits(self, splits: dict[str, Split]) -> None:
        self.dataset = self.dataset.with_splits(splits)
        self.reduce()
        self.dataset_changed.emit()

    def _set_canvas(self, canvas: Canvas) -> None:
        self.canvas = canvas
        self.view_changed.emit()

    def _set_partial_reduction(self, step: Progress) -> None:
        if isinstance(step.detail, Reduction):
            self.partial_reduction = step.detail
            self._fit_rank()
            self.reduction_changed.emit()

    def _set_reduction(self, reduction: Reduction | None) -> None:
        self.reduction = self.partial_reduction = reduction
        self.basis_key = reduction.key() if reduction else ""
        self._fit_rank()
        for feature in list(self._features.values()):
            feature.reduction_changed()
        self.reduction_changed.emit()

    def _fit_rank(self) -> None:
        if self.partial_reduction and self.rank and not self._rank_chosen:
            self.view = replace(self.view, k=suggest_rank(self.partial_reduction, self.view.field))
        self.view = self.view.within(self.dataset, self.rank)
        self.view_changed.emit()


class _Edit(QUndoCommand):
    def __init__(self, label: str, apply: Callable[[Any], None], before: Any, after: Any) -> None:
        super().__init__(label)
        self._apply, self._before, self._after = apply, before, after

    def redo(self) -> None:
        self._apply(self._after)

    def undo(self) -> None:
        self._apply(self._before)

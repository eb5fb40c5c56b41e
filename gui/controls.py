"""The controls that all panels share: run, field and rank above, time and plane below."""

import numpy as np
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QSlider, QToolButton, QWidget

from modescope.gui.parts.widgets import Choice, Label, Slider, enable, holder, row
from modescope.gui.state.state import State

_SLICE_STEPS = 200


class SelectionBar(QWidget):
    def __init__(self, state: State) -> None:
        super().__init__()
        self.state = state
        self.run, self.field, self.component = Choice(), Choice(), Choice()
        self.run.setMaximumWidth(260)
        self.field.setMaximumWidth(160)
        self.k = Slider("Rank k")
        policy = self.k.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        self.k.setSizePolicy(policy)
        self.setLayout(
            row("Run", self.run, " Field", self.field, self.component, " ", (self.k, 1), margin=4)
        )
        self.run.chosen.connect(lambda run: state.set_view(run=run))
        self.field.chosen.connect(lambda field: state.set_view(field=field))
        self.component.chosen.connect(lambda component: state.set_view(component=component))
        self.k.moved.connect(lambda k: state.set_view(k=k))
        for signal in (state.opened, state.dataset_changed, state.view_changed):
            signal.connect(self._follow)

    def _follow(self) -> None:
        state, view = self.state, self.state.view
        self.run.offer((f"{run.name} ({run.split})", run.name) for run in state.dataset.runs)
        self.run.select(view.run)
        self.field.offer((name, name) for name in state.dataset.fields)
        self.field.select(view.field)
        parts = (None, *range(state.info.components))
        self.component.offer((state.quantity_name(part), part) for part in parts)
        self.component.select(view.component)
        self.component.setVisible(len(parts) > 1)
        self.k.set(view.k, 1, state.rank or view.k)
        enable(self.k, None if state.rank else "The basis is not there yet.", "Modes kept")


class TimeBar(QWidget):
    def __init__(self, state: State) -> None:
        super().__init__()
        self.state = state
        self.play = QToolButton(autoRaise=True)
        self.play.setCheckable(True)
        self.play.setToolTip("Play or pause (Space)")
        self.frame, self.plane = Slider("Frame"), Slider("Plane")
        self.time, self.angle, self.level = Label(), Label(), Label()
        for label in (self.time, self.angle, self.level):
            label.setFixedWidth(self.fontMetrics().horizontalAdvance("time = 0.000000"))
        self.axis = Choice(zip(("across x", "across y", "across z"), range(3), strict=True))
        self.cut = QSlider(Qt.Orientation.Horizontal)
        self.cut.setMaximum(_SLICE_STEPS)
        self._times = holder(row(self.play, (self.frame, 1), self.time))
        self._planes = holder(row((self.plane, 1), self.angle))
        self._slices = holder(row("Slice", self.axis, (self.cut, 1), self.level))
        self.setLayout(row((self._times, 2), (self._planes, 1), (self._slices, 1), margin=4))
        self._timer = QTimer(self, interval=40)
        self._timer.timeout.connect(self._advance)
        self.play.toggled.connect(self._set_playing)
        self.frame.moved.connect(lambda number: state.set_view(frame=number - 1))
        self.plane.moved.connect(lambda number: state.set_view(plane=number - 1))
        self.axis.chosen.connect(lambda axis: state.set_view(slice_axis=axis))
        self.cut.valueChanged.connect(lambda at: state.set_view(slice_position=at / _SLICE_STEPS))
        state.opened.connect(lambda: self.play.setChecked(False))
        state.opened.connect(self._follow)
        state.view_changed.connect(self._follow)
        state.theme_changed.connect(self._set_playing)
        self._set_playing()

    def offer_planes(self, used: bool) -> None:
        enable(self._planes, None if used else "This panel shows all planes together.")

    def _follow(self) -> None:
        state, view, mesh = self.state, self.state.view, self.state.dataset.mesh
        self._times.setVisible(len(state.run.times) > 1)
        self.frame.set(view.frame + 1, 1, len(state.run.times))
        self.time.setText(f"time = {state.time:.5g} {state.run.time_units}")
        self._planes.setVisible(mesh.toroidal)
        if mesh.phi is not None:
            self.plane.set(view.plane + 1, 1, len(mesh.phi))
            self.angle.setText(f"φ = {np.degrees(mesh.phi[view.plane]):.4g}°")
        self._slices.setVisible(mesh.dimension == 3)
        if mesh.dimension == 3:
            self.axis.select(view.slice_axis)
            self.cut.setValue(round(view.slice_position * _SLICE_STEPS))
            self.level.setText(f"{mesh.axis_names[state.canvas.axis]} = {state.canvas.level:.3g}")

    def _set_playing(self) -> None:
        playing = self.play.isChecked()
        self.play.setIcon(self.state.theme.icon("pause" if playing else "play"))
        if playing:
            self._timer.start()
        else:
            self._timer.stop()

    def _advance(self) -> None:
        state = self.state
        # Playing waits for a slow disk, rather than running ahead of the picture.
        if state.has_data and state.truth_snapshot() is not None:
            state.set_view(frame=(state.view.frame + 1) % len(state.run.times))

"""The dialog that writes a state as a solver's restart, or on a finer grid."""

import re
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QFormLayout, QLineEdit, QSpinBox, QWidget

from modescope.core.data.run import Run
from modescope.core.errors import ModescopeError
from modescope.core.files import check_output
from modescope.core.formats.export import FORMATS, export_state
from modescope.core.formats.state import MISMATCH
from modescope.core.formats.vtk_export import vtk_suffix
from modescope.core.progress import Report
from modescope.gui.parts.saving import last_folder
from modescope.gui.parts.task_dialog import OutputEntry, PathEntry, TaskDialog, number_in
from modescope.gui.parts.widgets import Choice, Label, button, column, holder, row
from modescope.gui.settings import settings
from modescope.gui.state.state import State

# Messages are written for the command line; here its options are rows of the form.
_ROWS = {"variable": "Variables", "density": "Density", "grid": "Grid file", "layout": "Layout"}
_PAIRS = {"openfoam": "T=heat, p=keep", "bout": "Ne=n, Vort=keep", "gbs": "theta=log:n, omega=keep"}


class ExportDialog(TaskDialog):
    def __init__(self, parent: QWidget, state: State, run: Run, frame: int) -> None:
        super().__init__(parent, state, "Export a state")
        self._run, self._frame, self._mesh = run, frame, state.dataset.mesh
        fields = state.dataset.fields.values()
        solver = "gbs" if self._mesh.toroidal else "openfoam"
        solver = "bout" if any("guards" in info.transform for info in fields) else solver
        # An import that turned a kinematic pressure into Pa has recorded its density.
        in_pascal = any(info.units == "Pa" and "factor" not in info.transform for info in fields)
        self.format = Choice((kind.label, key) for key, kind in FORMATS.items())
        self.format.select(solver)
        self.remark, self.mismatch = Label(wrap=True), Label(role="warning", wrap=True)
        self.template, self.output = PathEntry("The template"), OutputEntry()
        self.grid = PathEntry("The grid file", "NetCDF (*.nc);;All files (*)", "as in BOUT.inp")
        self.density = QLineEdit(placeholderText="kg/m³, if the solver's pressure is kinematic")
        self.axes = QLineEdit(placeholderText="found from the template; or such as z,x,y:2")
        self.variables = QLineEdit()
        self.refine = QSpinBox(minimum=1, maximum=16, suffix=" × along each side")
        self.planes = QSpinBox(minimum=1, maximum=4096, value=state.dataset.planes)
        self._form = QFormLayout()
        self._form.setContentsMargins(0, 0, 0, 0)
        self._rows = [
            ("Format", self.format, list(FORMATS)),
            ("", self.remark, list(FORMATS)),
            ("Template", self.template, ["openfoam", "bout", "gbs"]),
            (_ROWS["grid"], self.grid, ["bout"]),
            (_ROWS["density"], self.density, ["openfoam"] * in_pascal),
            (_ROWS["layout"], self.axes, ["gbs"]),
            (_ROWS["variable"], self.variables, ["openfoam", "bout", "gbs"]),
            ("Refine", self.refine, ["h5", "vtk"] * (self._mesh.dimension == 2)),
            ("Toroidal planes", self.planes, ["h5", "vtk"] * self._mesh.toroidal),
            ("Save as", self.output, list(FORMATS)),
        ]
        for label, widget, _ in self._rows:
            self._form.addRow(label, widget)
        self._body, self.go = holder(self._form), button("Export", self._export)
        when = f" at t = {run.times[frame]:g} {run.time_units}" * (len(run.times) > 1)
        buttons = row(None, self.progress, self.cancel, self.go)
        values = "".join(f", {name} = {value:.6g}" for name, value in run.parameters.items())
        heading = Label(run.name + when.rstrip() + values, "heading", wrap=True)
        parts = heading, self._body, self.message, self.mismatch, None, buttons
        self.setLayout(column(*parts, margin=12))
        self.resize(720, 360)
        self.format.chosen.connect(self._suit)
        self._suit()

    def working_changed(self) -> None:
        for widget in (self._body, self.go):
            widget.setEnabled(not self.working)
        self.cancel.setText("Cancel")

    def _suit(self) -> None:
        key = self.format.value
        kind = FORMATS[key]
        for _, widget, keys in self._rows:
            self._form.setRowVisible(widget, key in keys)
        copy = "A copy of the template is filled in. It keeps the template's grid and parameters. "
        self.remark.say(copy + kind.remark, "warning" if kind.confirmed is False else "note")
        self.variables.setPlaceholderText(f"matched by name; or such as {_PAIRS.get(key)}")
        self._form.setRowVisible(self.remark, kind.needs_template)
        self.template.filters = None if kind.template_is_folder else "HDF5 (*.h5);;All files (*)"
        self.template.edit.setPlaceholderText(kind.template)
        self.template.edit.setText(str(settings().value(f"templates/{key}", "")))
        name = re.sub(r"[^\w.-]", "_", self._run.name) + ("_restart" if kind.template else "_state")
        suffix = vtk_suffix(self._mesh) if key == "vtk" else kind.suffix
        self.output.propose(last_folder() / name, suffix)
        self.message.clear()
        self.mismatch.clear()

    def _options(self) -> dict[str, Any]:
        if not FORMATS[self.format.value].needs_template:
            planes = self.planes.value() if self._mesh.toroidal else None
            return {"refine": self.refine.value(), "planes": planes}
        if self.template.path is None:
            raise ModescopeError(f"Choose the template: {FORMATS[self.format.value].template}.")
        pairs = re.sub(r"\s*=\s*", "=", self.variables.text()).replace(",", " ").split()
        if any(pair.count("=") != 1 for pair in pairs):
            raise ModescopeError("Write the variables as VARIABLE=FIELD, with commas between them.")
        return {
            "template": self.template.path,
            "variables": dict(pair.split("=") for pair in pairs),
            "density": number_in(self.density, "The density"),
            "grid": self.grid.path,
            "layout": self.axes.text().strip() or None,
        }

    def _export(self) -> None:
        key, path, inputs = self.format.value, self.output.path, self.state.dataset.paths
        mesh, run, frame = self._mesh, self._run, self._frame
        try:
            options = self._options()
            if path is None:
                raise ModescopeError("Name the output.")
        except ModescopeError as error:
            self._finish(error)
            return

        def write(progress: Report) -> tuple[Path, list[str]]:
            check_output(path, False, inputs)
            return path, export_state(
                path, mesh, run, key, frame=frame, progress=progress, **options
            )

        self.work("export", write, self._finish, shown=True)

    def _finish(self, result: tuple[Path, list[str]] | ModescopeError) -> None:
        urgent = []
        if isinstance(result, ModescopeError):
            text = str(result).replace(", or use --overwrite", "")
        else:
            urgent = [note for note in result[1] if note.startswith(MISMATCH)]
            text = "\n".join([f"Saved {result[0]}", *(n for n in result[1] if n not in urgent)])
            settings().setValue(f"templates/{self.format.value}", str(self.template.path or ""))
            self.state.told.emit(f"Saved {result[0]}")
            self.cancel.setText("Close")
        for option, label in _ROWS.items():
            text = text.replace(f"--{option}", f"“{label}”")
        self.message.say(text, "warning" if isinstance(result, ModescopeError) else "")
        self.mismatch.setText("\n".join(urgent))

"""The buttons that export a state."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from modescope.core.data.run import Run
from modescope.core.formats.export import export_state
from modescope.core.formats.vtk_export import vtk_suffix
from modescope.core.progress import Report
from modescope.gui.parts.saving import save
from modescope.gui.parts.widgets import button, enable, row
from modescope.gui.state.state import State

Source = Callable[[], tuple[Run, int] | None]
"""The run and the frame to export, if there is one. The run's frames may be lazy."""


class ExportButtons(QWidget):
    def __init__(self, state: State, source: Source) -> None:
        super().__init__()
        self.state, self._source = state, source
        self.vtk = button("Export VTK…", partial(self._export, "vtk"))
        self.hdf5 = button("Export HDF5…", partial(self._export, "h5"))
        self.restart = button("Export restart…", self._open_dialog)
        self.setLayout(row(self.vtk, self.hdf5, self.restart))

    def set_ready(self, why_not: str | None) -> None:
        enable(self.vtk, why_not, "This frame with all fields, for ParaView")
        enable(self.hdf5, why_not, "This frame with all fields and the mesh, in dataset format 1")
        enable(self.restart, why_not, "This frame for OpenFOAM, BOUT++ or GBS, or on a finer grid")

    def _open_dialog(self) -> None:
        from modescope.gui.parts.export_dialog import ExportDialog

        if (chosen := self._source()) is not None:
            ExportDialog(self.window(), self.state, *chosen).show()

    def _export(self, kind: str) -> None:
        if (chosen := self._source()) is None:
            return
        (run, frame), mesh = chosen, self.state.dataset.mesh

        def write(path: Path, overwrite: bool, progress: Report) -> None:
            export_state(path, mesh, run, kind, frame=frame, overwrite=overwrite, progress=progress)

        kinds = {vtk_suffix(mesh): "VTK grid"} if kind == "vtk" else {".h5": "Dataset format 1"}
        values = [f"{name}_{value:.4g}" for name, value in run.parameters.items()][:4]
        name = "_".join(["state", *values]) if run.name == "prediction" else f"{run.name}_state"
        save(self, self.state, name, kinds, write)

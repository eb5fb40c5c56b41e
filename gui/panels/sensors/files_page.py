"""The page for readings, simulated or measured, and for taking results away."""

from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QWidget

from modescope.core.formats.readings import SUFFIXES, write_readings
from modescope.core.models.sensing.estimate import Estimate
from modescope.core.models.storage import save_model
from modescope.core.progress import Report
from modescope.gui.parts.exporting import ExportButtons
from modescope.gui.parts.saving import ask_to_open, save
from modescope.gui.parts.widgets import Label, Slider, button, column, enable, row
from modescope.gui.state.sensing.estimating import Estimating


class FilesPage(QWidget):
    def __init__(self, estimating: Estimating) -> None:
        super().__init__()
        self._estimating, names = estimating, estimating.state.dataset.parameter_names
        self.noisy = QCheckBox("Add each sensor's noise")
        self.known = QCheckBox(f"{', '.join(names).replace('&', '&&')[:24]} known")
        self.known.setToolTip("Give the run's parameters to the models, instead of estimating them")
        self.open = button("Open…", self._open, "A CSV file or a spreadsheet; or drop it here")
        self.close_log = button("Back to simulation", lambda: estimating.set_log(None))
        self.about, self.row = Label(role="note", wrap=True), Slider("Row")
        self.save_readings = button("Readings…", self._save_readings)
        self.save_model = button("Model…", self._save_model)
        self.save_onnx = button("ONNX…", self._save_onnx)
        self.export = ExportButtons(estimating.state, estimating.current_run)
        self.setLayout(
            column(
                Label("Simulated readings", "heading"),
                row(self.noisy, self.known),
                Label("Measured readings", "heading"),
                row(self.open, self.close_log),
                self.about,
                self.row,
                Label("Save", "heading"),
                row(self.save_readings, self.save_model, self.save_onnx),
                Label("The estimated state on show", "heading"),
                self.export,
                None,
            )
        )
        self.known.setVisible(bool(names))
        self.noisy.clicked.connect(estimating.set_noisy)
        self.known.clicked.connect(estimating.layout.set_known)
        self.row.moved.connect(lambda number: estimating.set_row(number - 1))

    def follow(self) -> None:
        estimating, log, outcome = self._estimating, self._estimating.log, self._estimating.outcome
        self.noisy.setChecked(estimating.noisy)
        self.known.setChecked(estimating.layout.known)
        enable(self.close_log, None if log else "No measured readings are open.")
        self.row.setVisible(log is not None)
        if log:
            self.row.set(estimating.index + 1, 1, len(log.times))
            remarks = outcome.remarks if outcome else ()
            self.about.setText(" ".join([f"{log.file}: {len(log.times)} rows.", *remarks[:4]]))
        else:
            self.about.setText("Drop a table with the time, then one column per sensor.")
        why_not = None if estimating.current_run() else "There is no current estimate."
        self.export.set_ready(why_not)
        single = outcome is not None and isinstance(outcome.estimate, Estimate)
        shred = outcome is not None and outcome.model.kind == "shred"
        enable(self.save_model, why_not, "The model on show, for `modescope-cli predict`")
        enable(self.save_readings, why_not or (None if single else "Choose one member first."))
        enable(self.save_onnx, why_not or (None if shred else "Only SHRED exports to ONNX."))

    def _open(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in SUFFIXES)
        if path := ask_to_open(self, "Open readings", f"Tables ({patterns});;All files (*)"):
            self._estimating.open_log(path)

    def _save_readings(self) -> None:
        outcome = self._estimating.outcome
        if outcome and isinstance(estimate := outcome.estimate, Estimate):

            def write(path: Path, overwrite: bool, _: Report) -> None:
                model = estimate.model
                write_readings(
                    path, estimate.times, estimate.readings, model.sensors, model.fields, overwrite
                )

            save(self, self._estimating.state, "readings", {".csv": "CSV table"}, write)

    def _save_model(self) -> None:
        if outcome := self._estimating.outcome:
            model = outcome.model
            save(
                self,
                self._estimating.state,
                model.kind,
                {".h5": "Modescope model"},
                lambda path, overwrite, _: save_model(model, path, overwrite),
            )

    def _save_onnx(self) -> None:
        outcome = self._estimating.outcome
        if outcome and isinstance(estimate := outcome.estimate, Estimate):

            def write(path: Path, overwrite: bool, _: Report) -> None:
                from modescope.core.formats.onnx import export_onnx

                export_onnx(estimate.model, path, overwrite)

            save(self, self._estimating.state, "shred", {".onnx": "ONNX model"}, write)

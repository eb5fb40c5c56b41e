"""The Data panel: runs, their parameters and splits, the fields, and how the bases are made."""

from collections import Counter
from functools import partial

from PySide6.QtCore import QPoint, QSize, Qt
from PySide6.QtWidgets import QCheckBox, QMenu, QSpinBox

from modescope.core.data.run import SPLITS, Split
from modescope.core.errors import ModescopeError
from modescope.core.figures.charts import typeset
from modescope.core.models.reduction import DEFAULT_RANK
from modescope.gui.panels.base import Panel
from modescope.gui.parts.widgets import Label, Line, Table, button, column, plain_tip, row
from modescope.gui.state.state import State

_SPLIT_COLOURS = {"train": 0, "validation": 2, "test": 1}


class DataPanel(Panel):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        dataset = state.dataset
        self.runs, self.fields = Table(), Table()
        self.counts = Label(role="note", wrap=True)
        self.fields.fill(
            ["Field", "Units", "Kind"],
            [
                [
                    name,
                    typeset(info.units),
                    f"{'vector' if info.components else 'scalar'}, {info.location}",
                ]
                for name, info in dataset.fields.items()
            ],
        )
        self.fields.show_all_rows(7)
        self.centred = QCheckBox("Centred")
        self.centred.setToolTip("Subtract the mean snapshot before the POD. The papers do not.")
        self.modes = QSpinBox(minimum=1, maximum=2000, suffix=" modes")
        self.modes.setSpecialValueText("1 mode")
        self.modes.setKeyboardTracking(False)
        self.modes.setToolTip("How many modes are computed; the k-slider ends here.")
        self.compute = button("Compute", state.reduce, "The bases were cancelled, or failed.")
        name = Line(dataset.source.replace("\\", "/").rsplit("/", 1)[-1], "heading")
        self.setLayout(
            column(
                name,
                Label(dataset.summary().split(", fields")[0], "note", wrap=True),
                (self.runs, 1),
                self.counts,
                self.fields,
                row(self.centred, None, self.modes),
                self.compute,
                margin=6,
            )
        )
        self.runs.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.runs.customContextMenuRequested.connect(self._offer_splits)
        self.runs.cellClicked.connect(self._clicked)
        self.runs.currentCellChanged.connect(self._choose_run)
        self.fields.currentCellChanged.connect(self._choose_field)
        self.centred.clicked.connect(self._set_centred)
        self.modes.valueChanged.connect(self._set_modes)
        self._listed: object = None
        self.watch(state.dataset_changed, state.view_changed, state.reduction_changed)
        self.watch(state.theme_changed)

    def sizeHint(self) -> QSize:
        return QSize(250, 600)

    def refresh(self) -> None:
        state = self.state
        if self._listed != (state.dataset, state.theme):
            self._listed = state.dataset, state.theme
            self._list_runs()
        for table, names, current in (
            (self.runs, [run.name for run in state.dataset.runs], state.view.run),
            (self.fields, list(state.dataset.fields), state.view.field),
        ):
            if table.currentRow() != names.index(current):
                table.selectRow(names.index(current))
        self.centred.setChecked(state.centre)
        self.modes.blockSignals(True)
        self.modes.setValue(state.max_rank or state.rank or DEFAULT_RANK)
        self.modes.blockSignals(False)
        self.compute.setVisible(state.reduction is None and not state.jobs.busy("reduction"))

    def _list_runs(self) -> None:
        dataset = self.state.dataset
        names = dataset.parameter_names
        self.runs.fill(
            ["Run", "Split", *names],
            [
                [run.name, f"{run.split} ▾", *(f"{run.parameters[p]:.3g}" for p in names)]
                for run in dataset.runs
            ],
        )
        for number, run in enumerate(dataset.runs):
            if (name := self.runs.item(number, 0)) and (split := self.runs.item(number, 1)):
                values = "".join(f", {p} = {run.parameters[p]:g}" for p in names)
                name.setToolTip(plain_tip(f"{run.name}: {len(run.times)} frames{values}"))
                split.setForeground(self.state.theme.colour(_SPLIT_COLOURS[str(run.split)]))
        self.runs.resizeColumnToContents(1)
        self.runs.horizontalHeader().setMaximumSectionSize(130)
        counts = Counter(run.split for run in dataset.runs)
        self.counts.setText(", ".join(f"{counts[split]} {split}" for split in SPLITS))

    def _choose_run(self, number: int) -> None:
        if number >= 0:
            self.state.set_view(run=self.state.dataset.runs[number].name)

    def _choose_field(self, number: int) -> None:
        if number >= 0:
            self.state.set_view(field=list(self.state.dataset.fields)[number])

    def _clicked(self, number: int, place: int) -> None:
        if place == 1 and (item := self.runs.item(number, place)):
            self._offer_splits(self.runs.visualItemRect(item).bottomLeft())

    def _offer_splits(self, position: QPoint) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for split in SPLITS:
            menu.addAction(split, partial(self._move_selected, split))
        menu.popup(self.runs.viewport().mapToGlobal(position))

    def _move_selected(self, split: Split) -> None:
        runs = self.state.dataset.runs
        try:
            self.state.set_splits({runs[i].name: split for i in self.runs.selected_rows()})
        except ModescopeError as error:
            self.state.warned.emit(str(error))

    def _set_centred(self, centred: bool) -> None:
        self.state.set_basis(centred, self.state.max_rank)

    def _set_modes(self, modes: int) -> None:
        self.state.set_basis(self.state.centre, modes)

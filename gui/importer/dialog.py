"""The dialog that turns a user's runs into a dataset."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QWidget

from modescope.core.data.dataset import Dataset
from modescope.core.errors import ModescopeError
from modescope.core.files import check_output
from modescope.core.formats.native import stored_bytes, write_dataset
from modescope.core.formats.source import ImportOptions
from modescope.core.importing.preview import Preview, preview
from modescope.core.importing.survey import Survey, survey
from modescope.core.progress import Report
from modescope.gui.importer.choices import AxesTable, FieldList, Settings
from modescope.gui.importer.runs import RunsTable
from modescope.gui.importer.thumbnail import Thumbnail
from modescope.gui.parts.task_dialog import OutputEntry, TaskDialog
from modescope.gui.parts.widgets import Label, Line, button, column, enable, holder, row
from modescope.gui.state.state import State


class ImportDialog(TaskDialog):
    """Ends by calling `opened` with something that `open_dataset` opens with no options."""

    def __init__(
        self,
        parent: QWidget,
        state: State,
        sources: Sequence[str],
        opened: Callable[[str], None],
        skip: Sequence[str] = (),
    ) -> None:
        super().__init__(parent, state, "Import")
        self._sources = [Path(source).expanduser().absolute() for source in sources]
        self._opened = opened
        self.found: Survey | None = None
        self.dataset: Dataset | None = None
        self._surveyed: ImportOptions | None = None
        self._reading = False  # a survey for the present choices is under way
        self._go_on = False  # Import was pressed meanwhile
        self._plain = False  # no choice differs from the default
        self._hydrostatic = False
        self.heading, self.caption = Line("Looking for runs…", "heading"), Line(role="note")
        self.runs, self.axes = RunsTable(state), AxesTable()
        self.runs.skip = set(skip)
        self.fields, self.settings, self.thumbnail = FieldList(), Settings(), Thumbnail()
        self.output = OutputEntry()
        self.in_place = button("Open in place", self._open_in_place)
        self.go = button("Import", self._import)
        side = holder(
            column(
                (self.thumbnail, 3),
                self.caption,
                Label("Fields", "heading"),
                (self.fields, 2),
                self.settings,
            )
        )
        side.setFixedWidth(360)
        self._body = holder(row((column(self.axes, (self.runs, 1)), 1), " ", side))
        more = f" and {len(sources) - 1} more" * (len(sources) > 1)
        self.setLayout(
            column(
                self.heading,
                Line(f"{self._sources[0]}{more}", "note"),
                (self._body, 1),
                row("Save as", (self.output, 1)),
                row((self.message, 1), self.progress, self.cancel, self.in_place, self.go),
                margin=12,
            )
        )
        self.axes.hide()
        self.resize(QSize(1040, 640).boundedTo(self.screen().availableSize()))
        self._propose_output()
        for part in (self.runs, self.axes, self.fields, self.settings):
            part.changed.connect(self._update)
        self.runs.refused.connect(self._warn)
        self.runs.table.itemSelectionChanged.connect(self._preview)
        self.fields.currentRowChanged.connect(self._preview)
        self._update()

    def working_changed(self) -> None:
        self._body.setEnabled(not self.working)
        self.output.setEnabled(not self.working)
        # Leaving an entry field to press Import starts a survey, which must not swallow the click.
        ready = self.dataset is not None or (self._reading and self.found is not None)
        why_not = "Wait for the import" if self.working else None if ready else "See the message"
        enable(self.go, why_not, "Write a dataset that opens at once. Your files stay as they are.")
        why_not = why_not or (None if self._plain else "Your choices are kept only by an import")
        enable(self.in_place, why_not, "Read the solver's files each time: no copy, but slower")

    def _propose_output(self) -> None:
        first = self._sources[0] if len(self._sources) == 1 else self._sources[0].parent
        folder = first.parent if os.access(first.parent, os.W_OK) else Path.home()
        self.output.propose(folder / f"{first.name if first.is_dir() else first.stem}-modescope")

    def _options(self) -> ImportOptions:
        names = self.fields.names
        if names and self.settings.hydrostatic.isChecked() != self._hydrostatic:
            self.fields.names = names = None  # the pressures change their names
        self._hydrostatic = self.settings.hydrostatic.isChecked()
        return ImportOptions(
            fields=names,
            skip=tuple(sorted(self.runs.skip)),
            parameter_names=self.runs.names,
            parameters=self.runs.typed,
            table=self.runs.table_file,
            axes=self.axes.given,
            **self.settings.options(),
        )

    def _update(self) -> None:
        """Look at the files again if the choices call for that, and otherwise only at the table."""
        self.dataset, self._plain, self._go_on = None, False, False
        try:
            options = self._options()
        except ModescopeError as error:
            self._warn(str(error))
            self.working_changed()
            return
        # Leaving out a run matters to the others only if it is the one that they do not match.
        faulty = self.found is None or self.found.problems or options.table
        reading = replace(
            options, parameter_names=None, parameters={}, skip=options.skip if faulty else ()
        )
        if reading != self._surveyed:
            self._surveyed, self._reading, sources = reading, True, self._sources
            self.message.say("Reading…", "note")
            self.work("survey", lambda progress: survey(sources, reading, progress), self._show)
        elif self.found and not self._reading:
            self.runs.show_survey(self.found)
            self._assemble(self.found)
        self.working_changed()

    def _show(self, found: Survey | ModescopeError) -> None:
        self._reading = False
        if isinstance(found, ModescopeError):
            self._surveyed = None
            self.working_changed()
            if self.found is None:
                self.heading.setText("Nothing to import")
            self._warn(str(found))
            return
        if (
            not found.runs
            and self.found
            and self.fields.names is not None
            and found.roles != self.found.roles
        ):
            self.fields.names = None  # other axes make other fields
            self._update()
            return
        self.found = found
        self.runs.show_survey(found)
        self.axes.offer(found.roles)
        self.settings.suit(found)
        if found.runs:
            self.fields.offer(found.offers, list(found.runs[0].fields))
        self.heading.setText(found.summary())
        self._assemble(found)
        self.working_changed()
        self._preview()
        if self._go_on and self.dataset:
            self._import()

    def _assemble(self, found: Survey) -> None:
        try:
            options = self._options()
            self.dataset = replace(found, left_out={}).dataset(options)  # the table has those
        except ModescopeError as error:
            doubtful = any(role.doubt for role in found.roles.values())
            text = "Confirm or correct the axes." if doubtful else str(error)
            self._warn(text.partition(" (--skip")[0] + " Or untick that run." * ("(--skip" in text))
        else:
            self._plain = len(self._sources) == 1 and options == ImportOptions()
            runs = self.dataset.runs
            frames, size = sum(len(run.times) for run in runs), sum(map(stored_bytes, runs))
            own = {f"{run.name}: {note}" for run in found.runs for note in run.notes}
            news = [note for note in self.dataset.notes if note not in own]
            megabytes = max(size * (1 if options.single else 2) / 1e6, 0.1)
            text = f"{frames:,} frame{'s' * (frames > 1)}, "
            text += f"{'' if options.single else 'up to '}{megabytes:,.1f} MB."
            self.message.say(" ".join([text, *news[:2]]), "warning" if news else "note")

    def _warn(self, text: str) -> None:
        self.message.say(text.replace(", with --field", "")[:600], "warning")

    def _preview(self) -> None:
        found, reading, sources = self.found, self._surveyed, self._sources
        if found is None or reading is None:
            return
        wanted = self.runs.current, self.fields.current
        canvas = self.thumbnail.shown.canvas if self.thumbnail.shown else None
        guesses = {name: role.text for name, role in found.roles.items() if role.doubt}

        def look(progress: Report) -> Preview:
            # Doubtful axes are drawn as guessed, so that the picture can settle the doubt.
            guessed = replace(reading, axes={**reading.axes, **guesses})
            return preview(
                survey(sources, guessed, progress) if guesses else found, *wanted, canvas
            )

        self.work("preview", look, self._draw)

    def _draw(self, shown: Preview | ModescopeError) -> None:
        self.thumbnail.draw(shown if isinstance(shown, Preview) else None)
        self.caption.setText(shown.caption if isinstance(shown, Preview) else str(shown))

    def _open_in_place(self) -> None:
        self._opened(str(self._sources[0]))
        self.accept()

    def _import(self) -> None:
        self._update()  # where a button takes no focus, an entry field has not yet announced itself
        self._go_on = self._reading
        dataset, folder, sources = self.dataset, self.output.path, self._sources
        if dataset is None:
            return
        if folder is None:
            self._warn("Name the folder to save the dataset as.")
            return

        def write(progress: Report) -> Path:
            write_dataset(check_output(folder, False, sources), dataset, progress=progress)
            return folder

        self.work("import", write, self._imported, shown=True)

    def _imported(self, folder: Path | ModescopeError) -> None:
        if isinstance(folder, ModescopeError):
            self._warn(str(folder).replace(", or use --overwrite", ""))
            return
        self._opened(str(folder))
        self.accept()

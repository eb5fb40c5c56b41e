"""How the window speaks: a banner for problems, and a status bar for work in progress."""

from collections.abc import Callable

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QFrame, QMessageBox, QProgressBar, QStatusBar

from modescope.gui.parts.widgets import Label, Line, button, holder, row
from modescope.gui.state.state import State

_LINES_SHOWN = 3


class Banner(QFrame):
    """Stays until dismissed, and never blocks the window."""

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("banner")
        self.text = Label(wrap=True)
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._details = ""
        self._remedy: Callable[[], object] = self.hide
        self.remedy = button("", self._apply_remedy)
        self.more = button("Details", self._show_details)
        self.dismiss = button("Dismiss", self.hide)
        self.setLayout(row(" ", (self.text, 1), self.remedy, self.more, self.dismiss, margin=6))
        self.hide()

    def tell(
        self, text: str, details: str = "", remedy: tuple[str, Callable[[], object]] | None = None
    ) -> None:
        """`details` marks a failure; `remedy` is the text and the action of a button."""
        lines = text.splitlines()
        self.setProperty("failure", bool(details))
        self.style().polish(self)
        self._details = details or (text if len(lines) > _LINES_SHOWN else "")
        self.text.setText("\n".join(lines[:_LINES_SHOWN])[:800])
        self.more.setVisible(bool(self._details))
        self.remedy.hide()
        if remedy:
            self.offer(*remedy)
        self.show()

    def offer(self, text: str, action: Callable[[], object]) -> None:
        """Put a button beside the message on show."""
        self.remedy.setText(text.replace("&", "&&"))
        self._remedy = action
        self.remedy.show()

    def _apply_remedy(self) -> None:
        self.hide()
        self._remedy()

    def _show_details(self) -> None:
        box = QMessageBox(self, detailedText=self._details)
        box.setWindowTitle("Details")
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setText(self.text.text())
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.show()


class StatusBar(QStatusBar):
    """The cursor readout on the left; the newest long job on the right, with Cancel."""

    def __init__(self, state: State) -> None:
        super().__init__(sizeGripEnabled=False)
        self._jobs = state.jobs
        self.remark, self.doing = Line(), Label(role="note")
        self.progress = QProgressBar(maximum=1000, textVisible=False)
        self.progress.setFixedSize(130, 8)
        self.cancel = button("Cancel", self._cancel)
        self._work = holder(row(self.doing, self.progress, self.cancel))
        self.setFixedHeight(self.cancel.sizeHint().height() + 4)
        self.addWidget(self.remark, 1)
        self.addPermanentWidget(self._work)
        self._work.hide()
        self._timer = QTimer(self, singleShot=True, interval=60)
        self._timer.timeout.connect(self._follow)
        state.told.connect(self.remark.setText)
        state.opened.connect(self.remark.clear)
        state.jobs.changed.connect(self._follow_soon)

    def _follow_soon(self) -> None:
        if not self._timer.isActive():
            self._timer.start()

    def _follow(self) -> None:
        jobs = self._jobs.shown()
        self._work.setVisible(bool(jobs))
        if jobs:
            job, others = jobs[-1], len(jobs) - 1
            self.doing.setText(job.label + f" (+{others} more)" * bool(others))
            self.progress.setValue(round(1000 * job.fraction))

    def _cancel(self) -> None:
        for job in self._jobs.shown()[-1:]:
            self._jobs.cancel(job.key)

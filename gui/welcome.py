"""What an empty window offers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QPushButton, QWidget

from modescope.gui.parts.widgets import Item, Label, button, column, plain_tip, row
from modescope.gui.settings import recent

_SAMPLES = {
    "sample:channel": (
        "Liquid-metal channel",
        (
            "Lead-lithium over heated steps at 19 magnetic fields. Drag three thermocouples and "
            "watch the whole flow follow."
        ),
    ),
    "sample:plasma": (
        "Tokamak edge",
        (
            "Boundary turbulence at 43 settings. Predict profiles at new parameters and export a "
            "3-D restart state."
        ),
    ),
}


class Welcome(QWidget):
    chosen = Signal(str)

    def __init__(self, open_folder: Callable[[], None], open_file: Callable[[], None]) -> None:
        super().__init__()
        self.samples = {source: self._card(source, *words) for source, words in _SAMPLES.items()}
        own = row(
            "Or drop your own scan on this window.",
            None,
            button("Open folder…", open_folder),
            button("Open file or project…", open_file),
        )
        earlier: list[Item] = []
        for source in [source for source in recent() if source not in _SAMPLES][:4]:
            name = Path(source).name.replace("&", "&&")
            earlier.append(button(name, partial(self.chosen.emit, source), plain_tip(source)))
        page = column(
            None,
            Label("Modescope", "title"),
            Label("Reduced-order models of fusion simulations. Start with a sample:", "note"),
            row(*self.samples.values()),
            own,
            row("Recent:" * bool(earlier), *earlier, None),
            None,
            None,
        )
        page.setSpacing(14)
        self.setLayout(row(None, page, None))

    def _card(self, source: str, title: str, text: str) -> QPushButton:
        card = button("", partial(self.chosen.emit, source))
        card.setObjectName("sample")
        card.setAccessibleName(title)
        card.setCursor(Qt.CursorShape.PointingHandCursor)
        card.setFixedSize(330, 120)
        card.setLayout(column(Label(title, "heading"), Label(text, wrap=True), None, margin=16))
        return card

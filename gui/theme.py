"""Light and dark themes."""

from dataclasses import asdict, dataclass
from importlib.resources import files
from pathlib import Path
from string import Template

from PySide6.QtGui import QColor, QIcon, QPalette, QPixmap
from PySide6.QtWidgets import QApplication, QWidget

from modescope.core.figures.charts import SERIES, Colour


@dataclass(frozen=True)
class Theme:
    name: str
    window: str
    base: str
    button: str
    border: str
    ink: str
    faint: str
    accent: str
    warning: str
    danger: str

    def colour(self, colour: Colour) -> QColor:
        """The colour of a curve."""
        if isinstance(colour, str):
            return QColor(getattr(self, colour))
        series = QColor(SERIES[colour % len(SERIES)])
        return series.lighter(130) if self.name == "dark" else series

    def icon(self, name: str) -> QIcon:
        drawing = (files("modescope.resources") / "icons" / f"{name}.svg").read_text()
        pixmap = QPixmap()
        pixmap.loadFromData(drawing.replace("currentColor", self.ink).encode())
        return QIcon(pixmap)

    def apply(self, window: QWidget) -> None:
        role = QPalette.ColorRole
        palette = QPalette(QColor(self.button), QColor(self.window))
        for colour, roles in (
            (self.base, (role.Base, role.ToolTipBase)),
            (self.window, (role.AlternateBase,)),
            (self.ink, (role.Text, role.WindowText, role.ButtonText, role.ToolTipText)),
            (self.faint, (role.PlaceholderText,)),
            (self.accent, (role.Highlight, role.Link, role.Accent)),
            ("#ffffff", (role.HighlightedText,)),
        ):
            for each in roles:
                palette.setColor(each, QColor(colour))
        for each in (role.Text, role.WindowText, role.ButtonText):
            palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(self.faint))
        QApplication.setPalette(palette)
        sheet = (files("modescope.resources") / "theme.qss").read_text()
        icons = Path(str(files("modescope.resources") / "icons"))
        window.setStyleSheet(Template(sheet).substitute(asdict(self), icons=icons.as_posix()))


THEMES = {
    "light": Theme(
        "light",
        *("#f3f4f6", "#ffffff", "#fafbfc", "#d3d7de"),
        *("#1c2128", "#6a7380", "#1769c4", "#9a5b00", "#b42318"),
    ),
    "dark": Theme(
        "dark",
        *("#23272e", "#181b20", "#323842", "#414854"),
        *("#e3e7ed", "#939dab", "#3d8fe8", "#f0b24a", "#ff7b72"),
    ),
}

"""What the window remembers between launches."""

from PySide6.QtCore import QSettings

from modescope.core import home

_RECENT_KEPT = 8


def settings() -> QSettings:
    return QSettings(str(home.folder("config") / "window.ini"), QSettings.Format.IniFormat)


def recent() -> list[str]:
    stored = settings().value("recent", [], list)
    return [str(source) for source in stored] if isinstance(stored, list) else []


def remember(source: str) -> None:
    others = [other for other in recent() if other != source]
    settings().setValue("recent", [source, *others][:_RECENT_KEPT])

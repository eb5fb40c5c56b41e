"""How long work reports itself, and how it is cancelled."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Progress:
    """One report: `fraction` done (0 to 1), and in `detail` any intermediate result."""

    fraction: float
    message: str = ""
    detail: Any = None


Report = Callable[[Progress], None]
"""A progress callback. It cancels the work by raising `Cancelled`."""


def ignore(progress: Progress) -> None:
    """The callback for callers who do not watch."""


def stage(report: Report, start: float, stop: float, message: str = "") -> Report:
    """A callback for a step that takes the part `start` to `stop` of the whole job."""

    def forward(step: Progress) -> None:
        fraction = start + (stop - start) * step.fraction
        report(replace(step, fraction=fraction, message=message or step.message))

    return forward

"""Dates and times of day in a column of a log, as seconds."""

import re
from datetime import datetime

import numpy as np

from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError
from modescope.core.tables import Table

_STAMP = re.compile(r"(.*?)[T, ]*(?:(\d+):)?(\d+):(\d+(?:[.,]\d*)?)\s*([AP]M)?", re.IGNORECASE)


def clock_seconds(table: Table, column: int) -> Array:
    """Seconds from the earliest row; NaN where a cell is empty."""
    texts = table.texts(column)
    seconds = np.full((2, len(texts)), np.nan)  # with the day read first, and with the month
    midnights: dict[str, list[float]] = {"": [0, 0]}
    for row, text in enumerate(texts):
        try:
            if re.match(r"\d{4}-\d\d-\d\d", text):
                seconds[:, row] = datetime.fromisoformat(text).timestamp()
            elif found := _STAMP.fullmatch(text):
                date, hour, minute, second, half = found.groups()
                if date not in midnights:
                    midnights[date] = _midnights(date)
                if date and hour is None:  # beside a date, 14:05 is no stopwatch's reading
                    hour, minute, second = minute, second, "0"
                hours = int(hour or 0)
                hours = hours % 12 + 12 * (half.upper() == "PM") if half else hours
                of_day = 3600 * hours + 60 * int(minute) + float(second.replace(",", "."))
                seconds[:, row] = [midnight + of_day for midnight in midnights[date]]
            elif text:
                raise ValueError(text)
        except (ValueError, OverflowError):
            raise ModescopeError(
                f"{table.where(row, column)}: {text!r} is not a time that can be read. Give "
                "seconds, or dates such as 2026-03-31 14:05:00.25."
            ) from None
    seconds = (seconds - np.nanmin(seconds, axis=1, keepdims=True)).round(6)
    # The wrong order of day and month makes the log jump by a month.
    spans = np.nanmax(seconds, axis=1)
    if spans[0] != spans[1] and spans.min() > 14 * 86_400:
        raise ModescopeError(
            f"{table.where(0, column)}: its dates could have the day or the month first. "
            "Write them like 2026-03-31."
        )
    return np.asarray(seconds[spans.argmin()])


def _midnights(date: str) -> list[float]:
    from dateutil.parser import parse

    year_first = re.match(r"\d{4}", date)
    days = (parse(date, dayfirst=first and not year_first) for first in (True, False))
    return [86_400.0 * day.toordinal() for day in days]

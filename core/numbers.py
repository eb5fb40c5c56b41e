"""Numbers as people type them."""

import math
import re

from modescope.core.errors import ModescopeError


def parse_number(text: str, what: str) -> float:
    """One finite number, with a decimal point or comma. `what` names it in the error."""
    typed = text.strip().replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", typed):
        raise ModescopeError(
            f"{what}: {text} could hold a decimal comma or a thousands separator. "
            f"Write {typed.replace(',', '.')} or {typed.replace(',', '')}."
        )
    try:
        value = float(typed.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ModescopeError(f"{what}: {text!r} is not a number. Write one such as 0.3 or 2e-4.")
    return value

"""What an import did to a field, as the text in `FieldInfo.transform`."""

import re
from dataclasses import dataclass

from modescope.core.errors import ModescopeError


@dataclass(frozen=True)
class Transform:
    """stored = factor * source, or factor * exp(source) with `log`.

    hydrostatic: rho g.x was subtracted from the source first. dropped: the axis of a vector
    component that was left out. guards: boundary cells that were kept at each end of x.
    """

    log: bool = False
    factor: float = 1.0
    hydrostatic: bool = False
    dropped: str = ""
    guards: int = 0

    def __str__(self) -> str:
        parts = {
            "log": self.log,
            f"factor={float(self.factor)!r}": self.factor != 1,
            "hydrostatic": self.hydrostatic,
            f"dropped={self.dropped}": self.dropped,
            f"guards={self.guards}": self.guards,
        }
        return "; ".join(text for text, applies in parts.items() if applies)

    @classmethod
    def parse(cls, text: str) -> "Transform":
        parts = dict(re.findall(r"([a-z]+)(?:\s*[=:]\s*([^;,\s]+))?", text.lower()))
        try:
            if set(parts) - {"log", "factor", "hydrostatic", "dropped", "guards", "none"}:
                raise ValueError(text)
            return cls(
                "log" in parts,
                float(parts.get("factor", 1)),
                "hydrostatic" in parts,
                parts.get("dropped", ""),
                int(parts.get("guards", 0)),
            )
        except ValueError:
            raise ModescopeError(
                f"A field has the transform {text!r}, which cannot be undone. "
                "Write it like 'log' or 'factor=9806; dropped=z'."
            ) from None

"""What a physicist wants to know of a state before a solver starts from it."""

from collections.abc import Sequence
from dataclasses import dataclass

from modescope.core.data.run import Run
from modescope.core.progress import Progress, Report, ignore


@dataclass(frozen=True)
class StateCheck:
    """The lowest and highest value of each field, where the state came from, and what it obeys."""

    ranges: dict[str, tuple[float, float]]
    provenance: str
    relation: str

    def rows(self) -> list[list[str]]:
        return [[name, f"{low:.4g}", f"{high:.4g}"] for name, (low, high) in self.ranges.items()]

    def verdict(self) -> str:
        positive = [name for name, (low, _) in self.ranges.items() if low > 0]
        sentences = [
            "Every value is finite.",
            f"Positive everywhere: {', '.join(positive)}." * bool(positive),
            f"The state keeps {self.relation}, as found in the data." * bool(self.relation),
        ]
        return " ".join(filter(None, sentences))


def check_state(
    run: Run, frame: int = -1, progress: Report = ignore, fields: Sequence[str] | None = None
) -> StateCheck:
    """Read `fields` (default: all) of one frame. One that is not finite raises an error."""
    ranges: dict[str, tuple[float, float]] = {}
    for name in fields or run.fields:
        progress(Progress(len(ranges) / len(run.fields), f"Checking {name}"))
        values = run.frame(name, frame)
        ranges[name] = float(values.min()), float(values.max())
    parts = [str(run.attributes.get("model", run.name))]
    if len(run.times) > 1:
        parts.append(f"time {run.times[frame]:g} {run.time_units}".strip())
    if "donor" in run.attributes:
        parts.append(f"turbulence from {run.attributes['donor']}")
    return StateCheck(ranges, " · ".join(parts), str(run.attributes.get("relation", "")))

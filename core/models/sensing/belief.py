"""What the two live methods have in common."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from modescope.core.arrays import Array
from modescope.core.models.storage import Tree


class Spread(Protocol):
    """How far the truth may be from the estimates of n rows."""

    def scatter(self, row: int, estimate: Array) -> Array:
        """(M, K) vectors whose summed squares are the expected squared error of `estimate` (K,)."""

    def parameters(self) -> Array:
        """(3, n, P): the parameter estimates, and the ends of their 90% intervals."""


@dataclass(frozen=True, eq=False)
class Belief:
    """What n rows of readings, and those before them, say about the flow.

    states: (n, K). doubts: per kind of flag, the rows (n,) or readings (n, S) that it marks.
    clock: (n,) each row's time on the clock of the training runs, where they share one.
    """

    states: Array
    spread: Spread
    doubts: dict[str, Array] = field(default_factory=dict)
    clock: Array | None = None


class Follower(Protocol):
    """One pass over one log. It remembers the rows that it has been given."""

    def feed(self, times: Array, readings: Array) -> Belief:
        """Take the next `times` (n,) and `readings` (n, S), with NaN where one is missing."""


class Method(Protocol):
    """A way from readings to a `Belief`, fitted to one set of sensors."""

    @property
    def name(self) -> str: ...

    @property
    def description(self) -> str: ...

    def follow(self, known: Mapping[int, float], on_clock: bool) -> Follower:
        """Begin a log. `known`: parameter values by column. `on_clock`: trust its times."""

    def to_tree(self) -> Tree: ...

"""What is recorded as a simulation runs: a light history, and averages over a window of time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from modescope.sample_data.edge_solver.machine import Array, Machine
from modescope.sample_data.edge_solver.states import Fields

INTERVAL = 0.25  # between records, in R0/c_s0


class Record(NamedTuple):
    n: Array
    Te: Array
    particles: float
    energy: float
    fluctuation: float


def measure(machine: Machine, fields: Fields) -> Record:
    n, te, ti = (fields[name] for name in ("n", "Te", "Ti"))
    midplane = machine.outer_midplane
    at_separatrix = n[:, midplane[np.abs(machine.psi_n.ravel()[midplane] - 1).argmin()]]
    return Record(
        n[:, midplane].mean(axis=0, dtype=float),
        te[:, midplane].mean(axis=0, dtype=float),
        float(n.mean(dtype=float)),
        1.5 * float((n * (te + ti)).mean(dtype=float)),
        float(at_separatrix.std() / at_separatrix.mean()),
    )


@dataclass(frozen=True, eq=False)
class History:
    """Toroidal means at `times` (T,), counted from the start of the run.

    n, Te: (T, M) along the outer midplane, at `radii` (M,) from the axis to the wall.
    particles, energy: (T,) n and 3/2 n (Te + Ti), averaged over the box.
    fluctuation: (T,) sigma_n / <n> over the planes, where the midplane crosses the separatrix.
    """

    times: Array
    radii: Array
    n: Array
    Te: Array
    particles: Array
    energy: Array
    fluctuation: Array

    @classmethod
    def of(cls, machine: Machine, records: list[Record]) -> "History":
        radii = machine.centres[0].ravel()[machine.outer_midplane]
        columns = (np.array(column) for column in zip(*records, strict=True))
        return cls(INTERVAL * np.arange(len(records), dtype=float), radii, *columns)


class Averages:
    """Sums over frames of each field's toroidal mean and toroidal standard deviation."""

    def __init__(self) -> None:
        self.frames = 0
        self.sums: dict[str, Array] = {}

    def add(self, fields: Fields) -> None:
        self.frames += 1
        for name, values in fields.items():
            moments = np.array([values.mean(axis=0), values.std(axis=0)], float)
            self.sums[name] = self.sums.get(name, 0) + moments

    def __add__(self, other: "Averages") -> "Averages":
        total = Averages()
        total.frames = self.frames + other.frames
        total.sums = {name: sums + other.sums[name] for name, sums in self.sums.items()}
        return total

    def means(self) -> tuple[Fields, Fields]:
        """The mean and the fluctuation of each field, (cells,)."""
        mean, fluctuation = (
            {name: (sums[k] / self.frames).astype(np.float32) for name, sums in self.sums.items()}
            for k in (0, 1)
        )
        return mean, fluctuation

"""How a BOUT++ run is shared out among its files, one for each rank."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import pi
from pathlib import Path
from typing import Any

import numpy as np

from modescope.core.errors import ModescopeError
from modescope.core.formats.bout.netcdf import ClassicLayout, open_netcdf, open_values, scalars

RANK_FILE = re.compile(r"BOUT\.(dmp|restart)(\.\d+)?\.nc")
_IDENTITY = ("NXPE", "NYPE", "MXSUB", "MYSUB", "MZ", "tt", "run_id")


@dataclass(frozen=True, eq=False)
class Ranks:
    """How a domain of (nx, ny, nz) cells is shared out. nx counts boundary cells; ny does not."""

    paths: list[Path]
    numbers: dict[str, float]
    across: int
    block: tuple[int, int]
    guards: tuple[int, int]
    nz: int
    identity: dict[str, list[Any]]
    """What all rank files of one run have in common."""
    layout: ClassicLayout | None

    @classmethod
    def of(cls, folder: Path, kind: str) -> "Ranks":
        """`kind` is dmp or restart. Files left by an older run on more ranks are not counted."""
        first, joined = folder / f"BOUT.{kind}.0.nc", folder / f"BOUT.{kind}.nc"
        first = joined if joined.exists() and not first.exists() else first
        with open_netcdf(first) as file:
            numbers = scalars(file)
            fixed = [n for n in _IDENTITY if n in file.variables and "t" not in file[n].dimensions]
            size = {axis: len(file.dimensions.get(axis, [0])) for axis in "xyz"}
            across, along, guard_x, guard_y = (
                int(numbers[name]) for name in ("NXPE", "NYPE", "MXG", "MYG")
            )
            block = int(numbers["MXSUB"]), int(numbers["MYSUB"])
        with open_values(first) as file:
            identity = {name: np.ravel(file[name][()]).tolist() for name in fixed}
            layout = getattr(file, "layout", None)
        if first == joined:
            block = size["x"] - 2 * guard_x, block[1] * along
            across, along, guard_y = 1, 1, min(guard_y, (size["y"] - block[1]) // 2)
        expected = block[0] + 2 * guard_x, block[1] + 2 * guard_y
        split_in_z = numbers.get("NZPE", 1) != 1 or numbers.get("MZG", 0)
        if (size["x"], size["y"]) != expected or split_in_z or not 0 < across * along <= 1e6:
            raise ModescopeError(
                f"{first}: blocks of {size['x']} x {size['y']} cells, or ranks along z, do not fit "
                "its MXSUB and MYSUB. Join the run with boutdata's squashoutput first."
            )
        paths = [folder / f"BOUT.{kind}.{rank}.nc" for rank in range(across * along)]
        # Version 3 stores one surplus point in z.
        nz = size["z"] - (numbers.get("BOUT_VERSION", 0) < 3.5 and size["z"] > 1)
        return cls(
            [first] if first == joined else paths,
            numbers,
            across,
            block,
            (guard_x, guard_y),
            nz,
            identity,
            layout,
        )

    @property
    def shape(self) -> tuple[int, int, int]:
        along = len(self.paths) // self.across
        return self.across * self.block[0] + 2 * self.guards[0], along * self.block[1], self.nz

    @property
    def timed(self) -> bool:
        """Dumps have a time axis, and restart files none."""
        return ".dmp." in self.paths[0].name

    @property
    def period(self) -> float:
        """The length of the z axis, as an angle."""
        if "ZMAX" in self.numbers:
            return 2 * pi * (self.numbers["ZMAX"] - self.numbers.get("ZMIN", 0))
        return 2 * pi / (self.numbers.get("zperiod") or 1)

    def origin(self, rank: int) -> tuple[int, int]:
        """The global x of a rank's first guard cell, and the global y of its first interior one."""
        return rank % self.across * self.block[0], rank // self.across * self.block[1]

    def own(self, rank: int) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        """A rank's interior and x boundary cells: where they lie globally, and in its file."""
        (x, y), (guard_x, guard_y), column = self.origin(rank), self.guards, rank % self.across
        low = guard_x * (column > 0)
        high = self.block[0] + guard_x * (1 + (column == self.across - 1))
        local = slice(low, high), slice(guard_y, guard_y + self.block[1])
        return (slice(x + low, x + high), slice(y, y + self.block[1])), local

    @contextmanager
    def open(self, rank: int, check: bool = False) -> Iterator[Any]:
        """The values of a rank. With `check`, a file that another run left behind is refused."""
        with open_values(self.paths[rank], self.layout) as file:
            for name, value in self.identity.items() if check else ():
                if name not in file or np.ravel(file[name][()]).tolist() != value:
                    raise ModescopeError(
                        f"{self.paths[rank]} has another {name} than {self.paths[0].name}, so it "
                        "is left from another run. Replace it with this run's file."
                    )
            yield file

"""BOUT++'s files: one NetCDF file per rank, and the input file."""

import ast
import configparser
import operator
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import pi
from pathlib import Path
from typing import Any

import numpy as np

from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError

RANK_FILE = re.compile(r"BOUT\.(dmp|restart)(\.\d+)?\.nc")
TOPOLOGY = ("ixseps1", "ixseps2", "jyseps1_1", "jyseps2_1", "jyseps1_2", "jyseps2_2", "ny_inner")
_netcdf_lock = threading.RLock()  # the C library is not thread-safe


@contextmanager
def open_netcdf(path: Path, mode: Any = "r") -> Iterator[Any]:
    """A NetCDF-3 or -4 file, whose faults become `ModescopeError`s."""
    import netCDF4

    if not path.is_file():
        raise ModescopeError(f"{path} is missing. Check the path, or copy it again.")
    try:
        with _netcdf_lock, netCDF4.Dataset(path, mode) as file:
            file.set_auto_maskandscale(False)
            yield file
    except ModescopeError:
        raise
    except (OSError, RuntimeError, KeyError, IndexError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ModescopeError(
            f"{path} is not a readable BOUT++ file: {cause}. If it is truncated, copy it again."
        ) from error


def unwritten(values: Array) -> Array:
    """Where NetCDF's fill value stands in for what a rank did not live to write."""
    return np.asarray(np.abs(values - 9.969209968386869e36) < 1e31)


def stored_records(file: Any, path: Path) -> int | None:
    """How many records a NetCDF-3 file really holds: past its end the library invents zeros."""
    if not file.data_model.startswith("NETCDF3"):
        return None
    count = 8 if "DATA" in file.data_model else 4

    def padded(size: int) -> int:
        return size + -size % 4

    def named(name: str) -> int:
        return count + padded(len(name.encode()))

    def attributes(owner: Any) -> int:
        values = {name: owner.getncattr(name) for name in owner.ncattrs()}
        sizes = {n: len(v.encode()) if isinstance(v, str) else v.nbytes for n, v in values.items()}
        return 4 + count + sum(named(n) + 4 + count + padded(size) for n, size in sizes.items())

    fixed = 12 + 3 * count + attributes(file) + sum(named(d) + count for d in file.dimensions)
    unlimited = [name for name, dimension in file.dimensions.items() if dimension.isunlimited()]
    record = 0
    for name, variable in file.variables.items():
        offset = 4 if "CLASSIC" in file.data_model else 8
        fixed += named(name) + count * (2 + variable.ndim) + attributes(variable) + 4 + offset
        repeats = any(dimension in unlimited for dimension in variable.dimensions)
        size = padded(variable.dtype.itemsize * int(np.prod(variable.shape[repeats:])))
        record, fixed = (record + size, fixed) if repeats else (record, fixed + size)
    if path.stat().st_size < fixed:
        raise ModescopeError(f"{path} is truncated. Copy it again.")
    return (path.stat().st_size - fixed) // record if record else None


def scalars(file: Any) -> dict[str, float]:
    """The plain numbers of a file, which BOUT++ stores as variables."""
    return {
        name: float(variable[...].item())
        for name, variable in file.variables.items()
        if variable.shape in ((), (1,)) and "t" not in variable.dimensions
        if getattr(variable.dtype, "kind", "") in ("f", "i", "u")
    }


def _identity(file: Any) -> dict[str, str]:
    """What all rank files of one run have in common."""
    names = ("NXPE", "NYPE", "MXSUB", "MYSUB", "MZ", "tt", "run_id")
    stored = {name: file.variables[name] for name in names if name in file.variables}
    return {n: str(np.ravel(v[...]).tolist()) for n, v in stored.items() if "t" not in v.dimensions}


@dataclass(frozen=True, eq=False)
class Ranks:
    """How a domain of (nx, ny, nz) cells is shared out. nx counts boundary cells; ny does not."""

    paths: list[Path]
    numbers: dict[str, float]
    across: int
    block: tuple[int, int]
    guards: tuple[int, int]
    nz: int
    identity: dict[str, str]

    @classmethod
    def of(cls, folder: Path, kind: str) -> "Ranks":
        """`kind` is dmp or restart. Files left by an older run on more ranks are not counted."""
        first, joined = folder / f"BOUT.{kind}.0.nc", folder / f"BOUT.{kind}.nc"
        first = joined if joined.exists() and not first.exists() else first
        with open_netcdf(first) as file:
            numbers, identity = scalars(file), _identity(file)
            size = {axis: len(file.dimensions.get(axis, [0])) for axis in "xyz"}
            across, along, guard_x, guard_y = (
                int(numbers[name]) for name in ("NXPE", "NYPE", "MXG", "MYG")
            )
            block = int(numbers["MXSUB"]), int(numbers["MYSUB"])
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
        )

    @property
    def shape(self) -> tuple[int, int, int]:
        along = len(self.paths) // self.across
        return self.across * self.block[0] + 2 * self.guards[0], along * self.block[1], self.nz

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

    def check_member(self, file: Any, path: Path) -> None:
        """Refuse a file that another run left behind."""
        own = _identity(file)
        for name, value in self.identity.items():
            if own.get(name) != value:
                raise ModescopeError(
                    f"{path} has another {name} than {self.paths[0].name}, so it is left from "
                    "another run. Replace it with this run's file."
                )


_OPERATIONS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def read_options(folder: Path) -> dict[str, str]:
    """`section:name` -> text, from BOUT.inp, or else BOUT.settings."""
    parser = configparser.ConfigParser(
        allow_no_value=True, delimiters="=", strict=False, interpolation=None, default_section="\n"
    )
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    for path in (folder / "BOUT.inp", folder / "BOUT.settings"):
        if path.is_file():
            lines = path.read_text("utf-8-sig", "replace").splitlines()
            with suppress(configparser.Error):  # what came before a broken line is still of use
                parser.read_file(["[:]", *(line.partition("#")[0].strip() for line in lines)])
            break
    return {
        f"{section}:{name}".lstrip(":"): (text or "").strip("\"'")
        for section in parser.sections()
        for name, text in parser[section].items()
    }


def option_numbers(options: dict[str, str]) -> dict[str, float]:
    """The options that are numbers, or arithmetic on numbers and other options."""
    known: dict[str, float] = {}

    def value(node: ast.expr, section: str) -> float:
        if isinstance(node, ast.Constant) and type(node.value) in (int, float):
            return float(node.value)  # type: ignore[arg-type]
        if isinstance(node, ast.Name):
            name = node.id.replace("__", ":")
            scoped = f"{section}:{name}"
            return pi if name == "pi" else known[scoped if scoped in options else name]
        if isinstance(node, ast.UnaryOp):
            return _OPERATIONS[type(node.op)](value(node.operand, section))
        if isinstance(node, ast.BinOp):
            return _OPERATIONS[type(node.op)](value(node.left, section), value(node.right, section))
        raise ValueError

    for _ in range(4):  # an option may refer to one that comes later
        for key in options.keys() - known.keys():
            text = options[key][:200].replace("^", "**").replace(":", "__")
            with suppress(SyntaxError, ValueError, KeyError, ArithmeticError, TypeError):
                known[key] = float(value(ast.parse(text, mode="eval").body, key.rpartition(":")[0]))
    return {key: known[key] for key in options if key in known}

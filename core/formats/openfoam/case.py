"""Where a case keeps its times, fields and settings."""

import os
import re
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError
from modescope.core.formats.openfoam.polymesh import read_polymesh
from modescope.core.formats.openfoam.syntax import WIDTHS, Entry, FoamFile, locate

TIME_NAME = re.compile(r"-?\d+\.?\d*(e[-+]?\d+)?")
KINEMATIC, PASCAL = "m^2/s^2", "Pa"
_BASE_UNITS = ("kg", "m", "s", "K", "mol", "A", "cd")
_NAMED_UNITS = {"kg/(m s^2)": PASCAL, "kg/(s^2 A)": "T", "kg m^2/(s^3 A)": "V", "kg/s^3": "W/m^2"}
_CLASSES = {f"vol{kind[0].upper()}{kind[1:]}Field": width for kind, width in WIDTHS.items()}
_NOT_FIELDS = re.compile(r".*(_0|\.orig|\.bak|\.old|~)|\..*")


def is_case(folder: Path) -> bool:
    """A rank's folder has a mesh too, but is only a part of its case."""
    meshed = (folder / "constant/polyMesh").is_dir() and not folder.match("processor*[0-9]")
    return meshed or (folder / "system/controlDict").exists()


def time_names(folder: Path) -> list[str]:
    """The time folders of a case or of one rank, earliest first."""
    names = [entry.name for entry in os.scandir(folder) if entry.is_dir()]
    return sorted(filter(TIME_NAME.fullmatch, names), key=float)


def field_names(folder: Path) -> set[str]:
    """The files of a time folder, without old time levels and backups."""
    if not folder.is_dir():
        return set()
    names = {entry.name.removesuffix(".gz") for entry in os.scandir(folder) if entry.is_file()}
    return {name for name in names if not _NOT_FIELDS.fullmatch(name)}


def describe(path: Path) -> tuple[int, str] | None:
    """The width and units of a field on cells, from the head of its file; else None."""
    with suppress(ModescopeError):
        file = FoamFile(path, limit=4096)
        kind = re.search(rb"class\s+(vol\w+Field)\s*;", file.data)
        if kind and (width := _CLASSES.get(kind[1].decode())):
            found = re.search(rb"\bdimensions\s*\[([^\]]*)\]", file.data)
            return width, _units(found[1].decode("latin-1")) if found else ""
    return None


def _units(dimensions: str) -> str:
    try:
        powers = dict(zip(_BASE_UNITS, map(float, dimensions.split()), strict=False))
    except ValueError:
        return dimensions.strip()
    above, below = (
        [u if abs(p) == 1 else f"{u}^{abs(p):g}" for u, p in powers.items() if p * sign > 0]
        for sign in (1, -1)
    )
    units = " ".join(above)
    if below:
        units = f"{units or 1}/" + (below[0] if len(below) == 1 else f"({' '.join(below)})")
    return _NAMED_UNITS.get(units, units)


def is_kinematic_pressure(name: str, units: str) -> bool:
    """Turbulent energy has the same dimensions, so the name decides too."""
    return units == KINEMATIC and bool(re.fullmatch(r"p|pd|p_rgh|ph_rgh|p(_rgh)?Mean", name))


def internal_field(source: Path | FoamFile, n_cells: int, to_end: bool = True) -> Array:
    """(cells,) or (cells, width): a field's values. `to_end` checks the whole file."""
    file = FoamFile(source, mapped=True) if isinstance(source, Path) else source
    numbers = None if to_end else file.leading_list("internalField")
    if numbers is None:
        entries = file.root.children
        if "internalField" not in entries or "boundaryField" not in entries:
            raise file.damaged("it lacks internalField or boundaryField")
        if (numbers := entries["internalField"].numbers) is None:
            return _uniform(file, entries["internalField"], n_cells)
    if numbers.count != n_cells:
        raise ModescopeError(
            f"{file.path} has {numbers.count} values, but the mesh has {n_cells} cells. "
            "Remove the times that were written on another mesh."
        )
    return file.values(numbers)


def _uniform(file: FoamFile, entry: Entry, n_cells: int) -> Array:
    value = file.constants(entry)
    if len(value) != _CLASSES.get(file.header.get("class", "")):
        raise ModescopeError(
            f"{file.path}: internalField is {' '.join(entry.words)[:60]!r}, which only OpenFOAM "
            "can evaluate. Expand it with foamDictionary -expand, or start at a later time."
        )
    return np.full(n_cells, value[0]) if len(value) == 1 else np.tile(value, (n_cells, 1))


class Case:
    """A case folder, reconstructed, decomposed or partly both."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.poly = read_polymesh(path)
        # A folder for each rank or, in the collated format, for several; whichever ran further.
        apart, collated = (
            sorted(path.glob(f"{stem}[0-9]*/")) for stem in ("processor", "processors")
        )
        self.ranks = max(
            apart,
            collated,
            key=lambda ranks: [float(t) for r in ranks[:1] for t in time_names(r)[-1:]],
        )

    @cached_property
    def contents(self) -> dict[str, dict[str, bool]]:
        """Time name -> field -> whether it is to be gathered from the ranks; earliest first."""
        names = {name for folder in (self.path, *self.ranks) for name in time_names(folder)}
        contents = {}
        for time in sorted(names, key=float):
            if any(locate(f / time / "polyMesh/points") for f in (self.path, *self.ranks[:1])):
                raise ModescopeError(
                    f"{self.path}: the mesh changes at time {time}, and all frames must share one. "
                    "Map the fields to a fixed mesh first, with mapFields."
                )
            pieces = [field_names(rank / time) for rank in self.ranks] or [set()]
            contents[time] = dict.fromkeys(set.intersection(*pieces), True)
            contents[time].update(dict.fromkeys(field_names(self.path / time), False))
        return contents

    def file(self, time: str, name: str) -> Path:
        """The file of a field, or its first piece."""
        return (self.ranks[0] if self.contents[time][name] else self.path) / time / name

    def check_ranks(self, time: str) -> None:
        """Refuse ranks that do not make up the mesh, if this time needs them."""
        if any(self.contents[time].values()):
            _addressing(self)

    def read(self, time: str, name: str, to_end: bool = False) -> Array:
        n_cells = self.poly.mesh.n_cells
        if not self.contents[time][name]:
            return internal_field(self.path / time / name, n_cells, to_end)
        whole, addressing = np.empty(0), _addressing(self)
        pieces = [piece for rank in self.ranks for piece in FoamFile(rank / time / name).pieces()]
        if len(pieces) != len(addressing):
            raise FoamFile(self.file(time, name), limit=0).damaged("some ranks are missing")
        for piece, cells in zip(pieces, addressing, strict=True):
            values = internal_field(piece, len(cells), to_end)
            whole = whole if whole.size else np.empty((n_cells, *values.shape[1:]))
            whole[cells] = values
        return whole

    @cached_property
    def start_folder(self) -> Path | None:
        """The earliest time, which has the initial and boundary conditions as the user wrote them.

        A parallel run often has them only in 0.orig, from which they were copied to the ranks.
        """
        names = [*time_names(self.path), "0.orig"]
        return next((self.path / n for n in names if field_names(self.path / n)), None)

    @cached_property
    def inputs(self) -> dict[str, float]:
        """The numbers in constant/ and in the initial and boundary conditions, by their paths."""
        found: dict[str, float] = {}
        paths = [*self.path.glob("constant/*"), *self.path.glob("system/fvOptions")]
        paths = [path for path in paths if path.is_file() and path.stat().st_size < 100_000]
        # Fields may be large, but their lists are passed over without being parsed.
        for path in sorted([*paths, *(self.start_folder.iterdir() if self.start_folder else ())]):
            if path.is_file():
                with suppress(ModescopeError):  # such folders also hold tables and notes
                    file = FoamFile(path, mapped=True)
                    if file.header:
                        _collect(file, file.root, path.name.removesuffix(".gz"), found)
        return found

    def constant(self, *names: str) -> float | None:
        """A material constant, from the top level of a dictionary of properties."""
        for key, value in self.inputs.items():
            file, _, name = key.partition("/")
            if file.endswith("Properties") and name in names:
                return value
        return None

    @property
    def density(self) -> float | None:
        """The constant density in kg/m^3, where the case states one."""
        stated = self.constant("rho", "rhoRef", "rho0", "rhoInf")
        # Kinematic cases often hold a placeholder of 1.
        return stated if stated and stated != 1 else None

    @property
    def geopotential(self) -> Array:
        """(cells,) gh = g.x + |g| hRef in m^2/s^2, as OpenFOAM has it in p = p_rgh + rho gh."""
        if "g/value.x" not in self.inputs:
            raise ModescopeError(
                f"{self.path} has neither p_rgh nor constant/g, so its pressure has no "
                "hydrostatic part. Leave out the hydrostatic removal."
            )
        gravity = np.array([self.inputs[f"g/value.{axis}"] for axis in "xyz"])
        reference = np.linalg.norm(gravity) * self.inputs.get("hRef/value", 0.0)
        return np.asarray(self.poly.mesh.centres @ gravity[self.poly.axes] + reference)

    def hydrostatic(self, units: str, density: float | None) -> Array:
        """(cells,) rho gh at constant density, for a pressure in `units`."""
        if units != PASCAL:
            return self.geopotential
        if not (density := density or self.density):
            raise ModescopeError(
                f"{self.path} states no density, which its hydrostatic pressure depends on. "
                "Give it with --density."
            )
        return density * self.geopotential


@lru_cache(maxsize=2)  # runs are read in turn, and keeping this for each would grow with the scan
def _addressing(case: Case) -> list[Array]:
    """The number in the whole mesh of each rank's cells."""
    files = [rank / "constant/polyMesh/cellProcAddressing" for rank in case.ranks]
    cells = [piece.next_list("label") for file in files for piece in FoamFile(file).pieces()]
    if not np.array_equal(np.sort(np.concatenate(cells)), np.arange(case.poly.mesh.n_cells)):
        raise ModescopeError(
            f"{case.path}: its {len(cells)} processor folders do not cover the mesh exactly "
            "once. Copy the missing ones, or remove those of an older decomposition."
        )
    return cells


def _collect(file: FoamFile, dictionary: Entry, prefix: str, found: dict[str, float]) -> None:
    for key, entry in dictionary.children.items():
        name = prefix if key == "boundaryField" else f"{prefix}/{key}"
        _collect(file, entry, name, found)
        values = file.constants(entry)
        if len(values) == 1:
            found[name] = values[0]
        elif len(values) == 3:
            found.update({f"{name}.{axis}": v for axis, v in zip("xyz", values, strict=True)})

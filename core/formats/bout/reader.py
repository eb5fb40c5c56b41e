"""BOUT++ and Hermes-3 output, gathered from all ranks.

As in boutdata, boundary cells are kept in x and dropped in y, and fields stay in the file's own
representation, field-aligned or not.
"""

import re
from dataclasses import replace
from functools import lru_cache, partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.frames import BLOCK_BYTES
from modescope.core.data.mesh import Mesh
from modescope.core.data.run import FieldInfo
from modescope.core.errors import ModescopeError
from modescope.core.formats.bout.files import (
    Ranks,
    open_netcdf,
    option_numbers,
    read_options,
    stored_records,
    unwritten,
)
from modescope.core.formats.bout.grid import find_grid, read_grid
from modescope.core.formats.source import (
    ImportOptions,
    Simulation,
    SourceField,
    check_size,
    lazy_run,
    read_rows,
)
from modescope.core.formats.transform import Transform

_LOGARITHM = re.compile(r"ln(n|[pt][ei]?)|log([NPE][a-z].*)")


def read_output(folder: Path, options: ImportOptions | None = None) -> Simulation:
    """Open the dumps in `folder` lazily or, if it has none, its restart files as one frame.

    Fields that carry a `conversion`, as Hermes-3's do, are given in SI units, and so is time.
    """
    options = options or ImportOptions()
    kind = "dmp" if any(folder.glob("BOUT.dmp.*nc")) else "restart"
    ranks = Ranks.of(folder, kind)
    check_size(folder, ranks.shape[0] * ranks.shape[1])
    notes = []
    if (stale := len(list(folder.glob(f"BOUT.{kind}.*.nc"))) - len(ranks.paths)) > 0:
        notes.append(f"{stale} rank file(s) left by an older run on more ranks are ignored.")
    with open_netcdf(ranks.paths[0]) as file:
        offers, usual = _offers(file, ranks, ("t",) * (kind == "dmp"))
    chosen = {name: offers[name] for name in options.choose(folder, offers, usual)}
    sources = tuple(info.source_name for info in chosen.values())
    times, spacing = _scan(ranks, sources, notes)
    converted = any("factor" in info.transform for info in offers.values())
    frequency = ranks.numbers.get("Omega_ci") if converted else None
    mesh = _mesh(folder, ranks, spacing, options, notes)
    shape = (ranks.nz, mesh.n_cells) if mesh.toroidal else (mesh.n_cells,)
    fields = {
        name: SourceField(info, shape, partial(_read, ranks, sources, info, mesh.toroidal))
        for name, info in chosen.items()
    }
    run = lazy_run(folder, times / (frequency or 1), fields, options, notes, "s" * bool(frequency))
    return Simulation(mesh, run, offers, option_numbers(read_options(folder)))


def _offers(
    file: Any, ranks: Ranks, leading: tuple[str, ...]
) -> tuple[dict[str, FieldInfo], list[str]]:
    offers, usual = {}, []
    for source, variable in file.variables.items():
        full = variable.dimensions == (*leading, "x", "y", "z")
        if full or (leading and variable.dimensions == ("t", "x", "y")):
            logged = _LOGARITHM.fullmatch(source)
            plain = logged and (logged[1] or logged[2])
            name = plain if plain and plain not in file.variables else source
            factor = float(getattr(variable, "conversion", 1))
            transform = Transform(name != source, factor, guards=ranks.guards[0])
            units = str(getattr(variable, "units", "")).replace(" / ", "/")
            offers[name] = FieldInfo(units, source_name=source, transform=str(transform))
            usual += [name] * (full and not source.startswith("ddt(") and name == (plain or name))
    if "Nnorm" in ranks.numbers:  # Hermes-3 writes dozens of diagnostics beside its state
        species = {name[1:] for name in usual if re.fullmatch(r"[NP][a-z][a-z0-9+-]*", name)}
        state = {prefix + s for prefix in ("N", "P", "E", "NV", "T", "V") for s in species}
        usual = [name for name in usual if name in (*state, "Vort", "phi")] if species else usual
    return offers, usual


def _scan(ranks: Ranks, names: tuple[str, ...], notes: list[str]) -> tuple[Array, Array]:
    """The times that every rank has written whole, and dx, dy and dz (3, nx, ny)."""
    spacing = np.ones((3, *ranks.shape[:2]))
    spacing[2] = ranks.period / ranks.nz
    clocks = []
    for rank, path in enumerate(ranks.paths):
        whole, local = ranks.own(rank)
        with open_netcdf(path) as file:
            ranks.check_member(file, path)
            records = stored_records(file, path)
            for steps, name in zip(spacing, ("dx", "dy", "dz"), strict=True):
                if name in file.variables and file[name].dimensions in ((), ("x", "y")):
                    steps[whole] = file[name][local if file[name].ndim else ...]
            if missing := [name for name in names if name not in file.variables]:
                raise ModescopeError(f"{path} lacks the field {missing[0]}. Leave out that field.")
            if "t" not in file[names[0]].dimensions:
                clocks.append(np.array([ranks.numbers.get("tt", 0.0)]))
                continue
            clock = file.variables["t_array"][:records].astype(float)
            # One cell of a frame shows whether it was written; any others are caught when read.
            cell = tuple(axis.start for axis in local)
            while len(clock) and (
                unwritten(clock[-1])
                or any(unwritten(file[name][len(clock) - 1, *cell]).any() for name in names)
            ):
                clock = clock[:-1]
            clocks.append(clock)
    count = min(map(len, clocks))
    for path, clock in zip(ranks.paths, clocks, strict=True):
        if not len(clock) or not np.allclose(clock[:count], clocks[0][:count], rtol=1e-6, atol=0):
            raise ModescopeError(
                f"{path} holds other times than {ranks.paths[0].name}, or none: it is truncated, "
                "or left from another run. Replace it with this run's file."
            )
    if (surplus := max(map(len, clocks)) - count) > 0:
        notes.append(
            f"the last {surplus} frame(s) are missing on some ranks, so the run ends at its last "
            f"whole time, {clocks[0][count - 1]:g}."
        )
    return clocks[0][:count], spacing


def _mesh(
    folder: Path, ranks: Ranks, spacing: Array, options: ImportOptions, notes: list[str]
) -> Mesh:
    """The x-y plane at every z; or, where y has one cell, the x-z plane."""
    nx, ny, nz = ranks.shape
    path = Path(options.grid).expanduser() if options.grid else find_grid(folder)
    if path and (grid := read_grid(path, ranks)):
        mesh = grid[0]
    else:
        if ny > 1 and (path or 0 < ranks.numbers.get("ixseps1", 0) < nx):
            cause = f"{path.name} has no R-Z geometry" if path else "no grid file was found"
            notes.append(f"{cause}, so it is shown in its own x and y; --grid names one.")
        second = spacing[1].mean(axis=0) if ny > 1 or nz == 1 else np.full(nz, spacing[2].mean())
        steps = [np.abs(spacing[0].mean(axis=1)), np.abs(second)]
        steps = [s if (np.isfinite(s) & (s > 0)).all() else np.ones(len(s)) for s in steps]
        x, y = (np.r_[0, np.cumsum(s)] for s in steps)
        mesh = Mesh.rectilinear(x - x[ranks.guards[0]], y)
    if nz == 1 or ny == 1:
        return mesh
    return replace(mesh, phi=ranks.period * np.arange(nz) / nz, period=ranks.period)


def _read(
    ranks: Ranks, names: tuple[str, ...], info: FieldInfo, planes_first: bool, numbers: Array
) -> Array:
    # Opening the ranks costs more than reading a small run, so its fields are read together.
    together = 8 * len(names) * len(numbers) * prod(ranks.shape) <= 4 * BLOCK_BYTES
    gather = _gather_and_keep if together else _gather
    wanted = names if together else (info.source_name,)
    values = gather(ranks, wanted, tuple(numbers.tolist()))[info.source_name]
    transform = Transform.parse(info.transform)
    if transform.log:
        values = np.exp(values)
    if transform.factor != 1:
        values = values.astype(float) * transform.factor
    return np.moveaxis(values, 3, 1) if planes_first else values


def _gather(ranks: Ranks, names: tuple[str, ...], numbers: tuple[int, ...]) -> dict[str, Array]:
    """Name -> (frames, nx, ny, nz), read-only."""
    fields: dict[str, Array] = {}
    for rank, path in enumerate(ranks.paths):
        whole, local = ranks.own(rank)
        with open_netcdf(path) as file:
            for name in names:
                stored = file.variables[name]
                timed = "t" in stored.dimensions
                block = read_rows(stored, np.array(numbers)) if timed else stored[:][None]
                block = block.reshape(*block.shape[:3], -1)[:, *local, : ranks.nz]
                if name not in fields:
                    precision = np.result_type(block.dtype, np.float32)
                    fields[name] = np.empty((len(numbers), *ranks.shape), precision)
                fields[name][:, *whole] = block
    for values in fields.values():
        if not values.max() < 9e36:
            values[unwritten(values)] = np.nan
        values.flags.writeable = False
    return fields


_gather_and_keep = lru_cache(maxsize=1)(_gather)

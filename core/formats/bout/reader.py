"""BOUT++ and Hermes-3 output, gathered from all ranks.

As in boutdata, boundary cells are kept in x and dropped in y, and fields stay in the file's own
representation, field-aligned or not.
"""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.mesh import Mesh
from modescope.core.data.run import FieldInfo
from modescope.core.errors import ModescopeError
from modescope.core.formats.bout.grid import find_grid, read_grid
from modescope.core.formats.bout.netcdf import open_netcdf, unwritten
from modescope.core.formats.bout.options import option_numbers, read_options
from modescope.core.formats.bout.ranks import Ranks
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
        offers, usual = _offers(file, ranks)
    chosen = {name: offers[name] for name in options.choose(folder, offers, usual)}
    times, spacing = _scan(ranks, [info.source_name for info in chosen.values()], notes)
    converted = any("factor" in info.transform for info in offers.values())
    frequency = ranks.numbers.get("Omega_ci") if converted else None
    mesh = _mesh(folder, ranks, spacing, options, notes)
    shape = (ranks.nz, mesh.n_cells) if mesh.toroidal else (mesh.n_cells,)
    fields = {
        name: SourceField(info, shape, partial(_read, ranks, info, mesh.toroidal))
        for name, info in chosen.items()
    }
    run = lazy_run(folder, times / (frequency or 1), fields, options, notes, "s" * bool(frequency))
    return Simulation(mesh, run, offers, option_numbers(read_options(folder)))


def _offers(file: Any, ranks: Ranks) -> tuple[dict[str, FieldInfo], list[str]]:
    offers, usual, leading = {}, [], ("t",) * ranks.timed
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


def _scan(ranks: Ranks, names: list[str], notes: list[str]) -> tuple[Array, Array]:
    """The times that every rank has written whole, and dx, dy and dz (3, nx, ny)."""
    spacing = np.ones((3, *ranks.shape[:2]))
    spacing[2] = ranks.period / ranks.nz
    clocks = []
    for rank, path in enumerate(ranks.paths):
        whole, local = ranks.own(rank)
        with ranks.open(rank, check=True) as file:
            for steps, name in zip(spacing, ("dx", "dy", "dz"), strict=True):
                if name in file and (stored := file[name]).ndim in (0, 2):
                    steps[whole] = stored[()][local if stored.ndim else ...]
            if missing := [name for name in names if name not in file]:
                raise ModescopeError(f"{path} lacks the field {missing[0]}. Leave out that field.")
            if not ranks.timed:
                clocks.append(np.array([ranks.numbers.get("tt", 0.0)]))
                continue
            fields = [file[name] for name in names]
            clock = file["t_array"][: min(map(len, fields))].astype(float)
            # One cell of a frame shows whether it was written; any others are caught when read.
            cell = [axis.start for axis in local] + [0]
            while (
                len(clock)
                and unwritten(
                    np.array([clock[-1], *(f[len(clock) - 1, *cell[: f.ndim - 1]] for f in fields)])
                ).any()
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


def _read(ranks: Ranks, info: FieldInfo, planes_first: bool, numbers: Array) -> Array:
    """(frames, nz, nx, ny) with `planes_first`, else (frames, nx, ny, nz)."""
    (nx, ny, nz), transform = ranks.shape, Transform.parse(info.transform)
    shape = (len(numbers), *((nz, nx, ny) if planes_first else (nx, ny, nz)))
    for rank in range(len(ranks.paths)):
        whole, local = ranks.own(rank)
        with ranks.open(rank) as file:
            stored = file[info.source_name]
            block = read_rows(stored, numbers) if ranks.timed else stored[()][None]
        if not rank:
            least = np.float32 if transform.factor == 1 else float
            values = np.empty(shape, np.result_type(block.dtype, least))
            target = np.moveaxis(values, 1, 3) if planes_first else values
        target[:, *whole] = block.reshape(*block.shape[:3], -1)[:, *local, :nz]
    if not values.max() < 9e36:
        values[unwritten(values)] = np.nan
    if transform.log:
        np.exp(values, out=values)
    if transform.factor != 1:
        values *= transform.factor
    return values

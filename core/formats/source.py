"""What every reader of an outside format is given, and what it returns."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.frames import Frames
from modescope.core.data.mesh import Mesh
from modescope.core.data.run import FieldInfo, Run
from modescope.core.errors import ModescopeError
from modescope.core.files import PathLike

MAX_CELLS = 50_000_000
EXPORT_NOTE = "modescope-export.txt"
"""The file that marks a folder as a restart written by Modescope, and says what is in it."""


@dataclass(frozen=True)
class ImportOptions:
    """How to read a source. Every default suits most data.

    fields: the fields to take; by default those that make up the solver's state.
    start, stop, last: keep the times from `start` to `stop`, and of those the `last` few.
    skip: names of runs to leave out. single: store single precision.
    parameter_names: which of the numbers found in names and solver inputs are the parameters.
    table: a table with a row per run. parameters: run -> name -> value, which overrides both.
    density: kg/m^3, to give OpenFOAM's kinematic pressure in Pa.
    remove_hydrostatic: make `p` the pressure without its hydrostatic part.
    grid: a BOUT++ grid file. equilibrium: a G-EQDSK file, for the flux function.
    axes: plain arrays only: array name -> its role, or the meanings of its axes.
    """

    fields: Sequence[str] | None = None
    start: float | None = None
    stop: float | None = None
    last: int | None = None
    skip: Collection[str] = ()
    single: bool = False
    parameter_names: Sequence[str] | None = None
    table: PathLike | None = None
    parameters: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    density: float | None = None
    remove_hydrostatic: bool = False
    grid: PathLike | None = None
    equilibrium: PathLike | None = None
    axes: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.last is not None and self.last < 1:
            raise ModescopeError(f"The last {self.last} frames are none. Keep one at least.")
        check_density(self.density)

    def choose(self, path: Path, offered: Collection[str], usual: Sequence[str] = ()) -> list[str]:
        """The fields to read: those asked for, else the `usual` ones, else all `offered`."""
        if not offered:
            raise ModescopeError(f"{path} holds no fields. Check that the run wrote its output.")
        if self.fields is None:
            return list(usual or offered)
        if not self.fields:
            raise ModescopeError("No field is chosen. Choose one at least.")
        for name in self.fields:
            if name not in offered:
                raise ModescopeError(
                    f"{path}: there is no field {name!r}. Choose from {', '.join(offered)}."
                )
        return list(dict.fromkeys(self.fields))

    def window(self, path: Path, times: Array) -> Array:
        """The numbers of the frames to keep, by time; of a repeated time, the one written last."""
        if not len(times) or not np.isfinite(times).all():
            raise ModescopeError(f"{path} holds no whole frame with a finite time. Leave it out.")
        ordered, from_end = np.unique(times[::-1], return_index=True)
        # Times are often stored in single precision, and typed in decimals.
        slack = 1e-7 * np.abs(ordered)
        inside = np.ones(len(ordered), bool)
        if self.start is not None:
            inside &= ordered + slack >= self.start
        if self.stop is not None:
            inside &= ordered - slack <= self.stop
        if not inside.any():
            raise ModescopeError(
                f"{path}: its times run from {ordered[0]:g} to {ordered[-1]:g}, all outside the "
                "time window. Widen the window, or leave the run out."
            )
        kept: Array = (len(times) - 1 - from_end)[inside][-(self.last or 0) :]
        return kept


def check_density(density: float | None) -> None:
    if density is not None and not 0 < density < np.inf:
        raise ModescopeError(f"The density is {density:g}. Give a positive one, in kg/m^3.")


def check_size(path: Path, n_cells: int) -> None:
    if n_cells > MAX_CELLS:
        raise ModescopeError(
            f"{path} has {n_cells:,} cells, and the limit is {MAX_CELLS:,}. Import a part of it."
        )


@dataclass(frozen=True)
class Simulation:
    """A run with its mesh, every field that it `offers`, and the numbers among its `inputs`."""

    mesh: Mesh
    run: Run
    offers: Mapping[str, FieldInfo]
    inputs: Mapping[str, float] = field(default_factory=dict)


def input_name(key: str) -> str:
    """The short name of an input: nu for transportProperties/nu, U_inlet_x for U/inlet/value.x."""
    *owners, last = re.split("[:/]", key)
    # What OpenFOAM calls `value` is better known by its field and patch.
    if owners and (named := re.fullmatch(r"(?:value|\w+Value|internalField)(\.[xyz])?", last)):
        return "_".join(owners) + (named[1] or "").replace(".", "_")
    return last.replace(".", "_")


@dataclass(frozen=True)
class SourceField:
    """A field in an outside file: `read(numbers)` returns those frames, each of `shape`."""

    info: FieldInfo
    shape: tuple[int, ...]
    read: Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class FrameByFrame:
    """A `SourceField.read` for formats that store each frame apart. It says where a fault lies."""

    frame: Callable[[int], Array]
    run: str
    info: FieldInfo
    times: Array

    def __call__(self, numbers: Array) -> Array:
        first = self._checked(numbers[0])
        block = np.empty((len(numbers), *first.shape), first.dtype)
        block[0] = first
        for row, number in enumerate(numbers[1:], 1):
            block[row] = self._checked(number)
        return block

    def _checked(self, number: int) -> Array:
        try:
            return self.frame(int(number))
        except ModescopeError as error:
            where = f"Run {self.run}, field {self.info.source_name}, time {self.times[number]:.12g}"
            raise ModescopeError(f"{where}: {error}") from error


@dataclass(frozen=True, eq=False)
class _WindowFrames:
    source: SourceField
    numbers: Array
    single: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.numbers), *self.source.shape)

    def __getitem__(self, frames: slice, /) -> Array:
        numbers = self.numbers[frames]
        if not len(numbers):
            return np.empty((0, *self.source.shape))
        values = self.source.read(numbers).reshape(len(numbers), *self.source.shape)
        precision = np.float32 if self.single else np.result_type(values.dtype, np.float32)
        with np.errstate(over="ignore"):  # `Run.read` names the frame that overflowed
            return values.astype(precision, copy=False)


def lazy_run(
    path: Path,
    times: Array,
    fields: Mapping[str, SourceField],
    options: ImportOptions,
    notes: Sequence[str] = (),
    time_units: str = "",
) -> Run:
    """A run of the frames inside the time window, which reads them when they are asked for."""
    numbers = options.window(path, times)
    if repeats := len(times) - len(np.unique(times)):
        notes = [*notes, f"{repeats} repeated time(s): the frame written last is used."]
    return Run(
        name=path.name if path.is_dir() else path.stem,
        parameters={},
        times=np.asarray(times, float)[numbers],
        fields={name: _WindowFrames(f, numbers, options.single) for name, f in fields.items()},
        info={name: source.info for name, source in fields.items()},
        notes=tuple(notes),
        path=path,
        time_units=time_units,
    )


def narrow(run: Run, options: ImportOptions) -> Run:
    """A run that is already open, cut down to the chosen fields and times."""
    path = run.path or Path(run.name)
    names = options.choose(path, run.fields)
    numbers = options.window(path, run.times)

    def kept(group: Mapping[str, Frames]) -> dict[str, Frames]:
        return {name: group[name] for name in names if name in group}

    def cut(group: Mapping[str, Frames]) -> dict[str, Frames]:
        return {
            name: _WindowFrames(
                SourceField(FieldInfo(), frames.shape[1:], partial(read_rows, frames)),
                numbers,
                options.single,
            )
            for name, frames in kept(group).items()
        }

    return replace(
        run,
        times=run.times[numbers],
        fields=cut(run.fields),
        std=cut(run.std),
        mean=kept(run.mean),
        fluctuation=kept(run.fluctuation),
    )


def read_rows(frames: Frames, numbers: Array) -> Array:
    """The rows `numbers` of anything that can be sliced, with one read per unbroken stretch."""
    breaks = np.flatnonzero(numbers[1:] != numbers[:-1] + 1) + 1
    stretches = np.split(numbers, breaks) if len(breaks) else [numbers]
    blocks = [frames[int(rows[0]) : int(rows[-1]) + 1] for rows in stretches]
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

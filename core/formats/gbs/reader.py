"""GBS results: `results_<job>.h5`, with frames shaped (toroidal, R, Z) and two ghost cells.

Every field keeps its own indices: the velocities are staggered, and are not interpolated.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.mesh import Mesh
from modescope.core.data.run import FieldInfo
from modescope.core.errors import ModescopeError
from modescope.core.formats.equilibrium import normalised_flux
from modescope.core.formats.grids import box_mesh
from modescope.core.formats.hdf5 import open_hdf5
from modescope.core.formats.source import (
    FrameByFrame,
    ImportOptions,
    Simulation,
    SourceField,
    lazy_run,
)

RESULTS = re.compile(r"results_(\d+)\.h5", re.IGNORECASE)
GHOSTS = 2
# GBS's name: ours, and its normalisation.
FIELDS = {
    "theta": ("n", "n0"),
    "temperature": ("Te", "Te0"),
    "temperaturi": ("Ti", "Ti0"),
    "vpare": ("v_par_e", "cs0"),
    "vpari": ("v_par_i", "cs0"),
    "strmf": ("phi", "Te0/e"),
    "omega": ("Omega", ""),
}
LOGGED = ("theta", "temperature", "temperaturi")
_FRAMES = "data/var3d"


@dataclass(frozen=True)
class _Frame:
    path: Path
    time: float
    keys: dict[str, str]


def read_results(files: Sequence[Path], options: ImportOptions | None = None) -> Simulation:
    """Open the job files of one run lazily, with n, Te and Ti as such and not as logarithms."""
    options = options or ImportOptions()
    files = sorted(files, key=lambda file: [int(n) for n in re.findall(r"\d+", file.stem)[-1:]])
    folder = files[0].parent
    frames, notes = [], []
    for file in files:
        try:
            frames += _frames(file)
        except ModescopeError:
            if file != files[-1] or not frames:
                raise
            notes.append(f"{file.name} is truncated or damaged, and is left out.")
    sources = list(dict.fromkeys(name for frame in frames for name in frame.keys))
    offers = {}
    for source in [*(name for name in FIELDS if name in sources), *sources]:
        name, units = FIELDS.get(source, (source, ""))
        offers[name] = FieldInfo(units, source_name=source, transform="log" * (source in LOGGED))
    usual = [name for name, info in offers.items() if info.source_name in (*FIELDS, "psi")]
    chosen = {name: offers[name] for name in options.choose(folder, offers, usual)}
    frames = _whole(frames, [info.source_name for info in chosen.values()], options, notes)
    with open_hdf5(frames[-1].path, "GBS results file") as file:
        inputs = read_inputs(file)
        shape = file[frames[-1].keys[next(iter(chosen.values())).source_name]].shape
        mesh = _mesh(file, shape, inputs)
    if mesh.psi_n is None:
        notes.append("/equil/Psi gives no magnetic axis, so there is no flux function.")
    times = np.array([frame.time for frame in frames])
    fields = {
        name: SourceField(
            info,
            (shape[0], mesh.n_cells),
            FrameByFrame(partial(_read, frames, info, shape), folder.name, info, times),
        )
        for name, info in chosen.items()
    }
    return Simulation(mesh, lazy_run(folder, times, fields, options, notes), offers, inputs)


def _frames(path: Path) -> list[_Frame]:
    with open_hdf5(path, "GBS results file") as file:
        if f"{_FRAMES}/time" not in file:
            return []  # a job that ended before its first output
        numbered = {
            name: sorted(filter(str.isdecimal, group), key=int)
            for name, group in file[_FRAMES].items()
            if isinstance(group, h5py.Group)
        }
        times = np.ravel(file[_FRAMES]["time"][()])
    # Frames are paired with times by their rank, as numbering may or may not go on across files.
    labels = sorted({label for names in numbered.values() for label in names}, key=int)
    present = {name: set(names) for name, names in numbered.items()}
    if labels and int(labels[-1]) - int(labels[0]) >= len(labels) < len(times):
        raise ModescopeError(
            f"{path} has {len(times)} times but {len(labels)} frames, with gaps in their numbers, "
            "so they cannot be paired. Remove the times of the deleted frames too."
        )
    return [
        _Frame(
            path, float(t), {n: f"{_FRAMES}/{n}/{label}" for n in present if label in present[n]}
        )
        for t, label in zip(times, [*labels, *[""] * len(times)], strict=False)
    ]


def _whole(
    frames: list[_Frame], names: list[str], options: ImportOptions, notes: list[str]
) -> list[_Frame]:
    """Without the frames at which a job was killed. A gap elsewhere is an error."""
    whole: list[_Frame] = []
    finished = set()
    for frame in reversed(frames):
        missing = ", ".join(name for name in names if name not in frame.keys)
        if not missing:
            whole.append(frame)
            finished.add(frame.path)
        elif frame.path not in finished:
            notes.append(
                f"time {frame.time:g} in {frame.path.name} lacks {missing} and is left out."
            )
        elif options.start is None or frame.time >= options.start:
            raise ModescopeError(
                f"{frame.path}: run {frame.path.parent.name} lacks the field {missing} at time "
                f"{frame.time:g}. Leave out that field, or start later."
            )
    if not whole:
        raise ModescopeError(
            f"{frames[0].path.parent}: no time holds all of {', '.join(names)}. Choose fewer."
        )
    return whole[::-1]


def read_inputs(file: h5py.File) -> dict[str, float]:
    """The numbers of the namelist, and those stored as attributes of the input group."""
    import f90nml

    inputs: dict[str, float] = {}
    stored = [item for name, item in file.get("data", {}).items() if not name.startswith("var")]
    entries = [entry for item in stored[:1] for entry in item.attrs.items()]
    for item in file.get("files", {}).values():
        content = np.ravel(item[()])[0] if isinstance(item, h5py.Dataset) and item.size else b""
        text = content.decode("latin-1") if isinstance(content, bytes) else str(content)
        # f90nml folds the case of names; users know them as they typed them.
        spelling = {word.lower(): word for word in re.findall(r"(\w+)\s*=", text)}
        with suppress(ValueError, AssertionError, StopIteration, IndexError):
            for group in f90nml.reads(text).values():
                entries += [(spelling.get(key, key), value) for key, value in group.items()]
    for name, value in entries:
        if np.size(value) == 1 and np.asarray(value).dtype.kind in "fiu":
            inputs = {key: v for key, v in inputs.items() if key.lower() != name.lower()}
            inputs[name] = float(np.ravel(value)[0])
    return inputs


def _mesh(file: h5py.File, shape: tuple[int, ...], inputs: dict[str, float]) -> Mesh:
    path, stated = Path(file.filename), {key.lower(): value for key, value in inputs.items()}
    if len(shape) != 3 or min(shape[1:]) <= 2 * GHOSTS:
        raise ModescopeError(f"{path}: frames have shape {shape}, not (nz, nx + 4, ny + 4).")
    sizes = {"z": shape[0], "x": shape[1] - 2 * GHOSTS, "y": shape[2] - 2 * GHOSTS}
    if any(stated.get(f"n{axis}", size) != size for axis, size in sizes.items()):
        raise ModescopeError(
            f"{path}: frames have shape {shape}, which is not (nz, nx + 4, ny + 4) by its "
            "namelist. Import the frames as plain arrays."
        )

    def coordinate(number: int, axis: str, ghosts: int) -> Array | None:
        for group in (file[_FRAMES].get("theta"), *file[_FRAMES].values()):
            if isinstance(group, h5py.Group) and f"coord{number}" in group:
                values = np.ravel(group[f"coord{number}"][()]).astype(float)
                if len(values) in (sizes[axis], sizes[axis] + 2 * ghosts):
                    return values[(len(values) - sizes[axis]) // 2 :][: sizes[axis]]
        return None

    centres = []
    for number, axis in enumerate("xy", 1):
        low = stated.get(f"{axis}min", 0.0)
        step = (stated.get(f"{axis}max", sizes[axis]) - low) / sizes[axis]
        values = coordinate(number, axis, GHOSTS)
        centres.append(low + step * (np.arange(sizes[axis]) + 0.5) if values is None else values)
    phi = coordinate(3, "z", 0)
    psi_n = None
    if "equil/Psi" in file and file["equil/Psi"].shape == shape[1:]:
        psi_n = normalised_flux(file["equil/Psi"][()])
    return replace(
        box_mesh(path, *centres),
        units="rho_s0",
        phi=2 * np.pi * np.arange(shape[0]) / shape[0] if phi is None else phi,
        psi_n=None if psi_n is None else psi_n[GHOSTS:-GHOSTS, GHOSTS:-GHOSTS].ravel(),
    )


def _read(frames: list[_Frame], info: FieldInfo, shape: tuple[int, ...], number: int) -> Array:
    frame = frames[number]
    with open_hdf5(frame.path, "GBS results file") as file:
        stored = file[frame.keys[info.source_name]]
        if stored.shape != shape:
            raise ModescopeError(
                f"{frame.path} holds {stored.shape} values, and the last frame {shape}. "
                "Start after the grid changed."
            )
        # Reading all and cutting is several times quicker than a strided read.
        values: Array = stored[()][:, GHOSTS:-GHOSTS, GHOSTS:-GHOSTS]
    with np.errstate(over="ignore"):  # `Run.read` names the frame that overflowed
        return np.exp(values) if info.transform else values

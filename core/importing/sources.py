"""Which runs the files of one folder make up."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import h5py

from modescope.core.errors import ModescopeError
from modescope.core.formats import native, vtk_series
from modescope.core.formats.arrays import store
from modescope.core.formats.arrays.roles import assign_roles
from modescope.core.formats.bout.ranks import RANK_FILE
from modescope.core.formats.gbs.reader import RESULTS
from modescope.core.formats.hdf5 import open_hdf5
from modescope.core.formats.vtk_files import XDMF
from modescope.core.importing.parameters import COUNTERS
from modescope.core.opening import is_format_1

KINDS = {
    "openfoam": "OpenFOAM",
    "gbs": "GBS",
    "bout": "BOUT++",
    "native": "Modescope",
    "vtk": "VTK",
    "arrays": "plain arrays",
}
_FRAME_LABELS = ("", "t", "time", "step", "frame", "out", "output", "solution", "snapshot")


@dataclass(frozen=True)
class Source:
    """The `files` of one run or, in format 1 and stacked arrays, of several. `path` names it."""

    kind: str
    path: Path
    files: tuple[Path, ...] = ()
    one_of_many: bool = False
    frames: tuple[Path, ...] = ()
    """Array files that each hold one time of the run."""
    fault: str = ""


def natural_order(name: str) -> list[tuple[str, float]]:
    """A sort key that puts 9 before 10, and 0.06 before 0.1."""
    return [(text, float(n or -1)) for text, n in re.findall(r"(\D*)(\d+(?:\.\d+)?)?", name)]


def sources_among(folder: Path, files: list[Path]) -> list[Source]:
    """The sources that some files of one folder make up."""
    files = sorted(files, key=lambda file: natural_order(file.name))

    def ending(suffixes: Iterable[str]) -> list[Path]:
        return [file for file in files if file.suffix.lower() in suffixes]

    if any(RANK_FILE.fullmatch(file.name) for file in files):
        return [Source("bout", folder)]
    results = [file for file in files if RESULTS.fullmatch(file.name)]
    if results and _is_gbs(results[0]):
        return [Source("gbs", folder, tuple(results))]
    if indexes := ending([".pvd"]):
        return [Source("vtk", file, (file,)) for file in indexes]
    if grids := ending(XDMF) or ending(vtk_series.PARALLEL) or ending(vtk_series.GRIDS):
        return _series(grids)
    containers = [
        file for file in ending(store.SUFFIXES) if not _is_product(file) or len(files) == 1
    ]
    if ours := [f for f in containers if f.suffix != ".mat" and is_format_1(f)]:
        runs = [file for file in ours if file.name != native.MESH_FILE]
        return [Source("native", file, (file,)) for file in runs or ours]
    if len(containers) == 1 and _is_gbs(containers[0], if_damaged=False):
        return [Source("gbs", folder, tuple(containers))]
    return _bundles(folder, containers)


def _is_product(path: Path) -> bool:
    """A model, basis or prediction of ours."""
    if not h5py.is_hdf5(path):
        return False
    with open_hdf5(path) as file:
        return "content" in file.attrs and "format_version" in file.attrs


def _is_gbs(path: Path, if_damaged: bool = True) -> bool:
    try:
        with open_hdf5(path) as file:
            return "data/var3d" in file
    except ModescopeError:
        return if_damaged


def _series(files: list[Path]) -> list[Source]:
    """Files that differ in a final number are frames, unless that number is a parameter's."""
    groups: dict[tuple[str, str], list[Path]] = {}
    for file in files:
        stem, number = vtk_series.split_number(file.stem)
        label = re.split(r"[-_= .]", stem.rstrip("-_= ."))[-1].lower()
        parameter = ("." in number or stem.endswith("=")) and label not in _FRAME_LABELS
        xdmf = file.suffix.lower() in XDMF
        if parameter or (xdmf and file.read_bytes().count(b"<Time") > 1):
            stem = file.stem
        groups.setdefault((stem, file.suffix), []).append(file)
    return [
        Source(
            "vtk",
            group[0].with_name(stem.rstrip("_-.=") or "series") if group[1:] else group[0],
            tuple(group),
        )
        for (stem, _), group in groups.items()
    ]


def _bundles(folder: Path, files: list[Path]) -> list[Source]:
    """A container of fields is a run. Files of geometry, and .npy files, are shared by all runs.

    But .npy files whose names differ only in numbers are runs too, and numbered containers that
    each state one time are the frames of one run.
    """
    if not files:
        return []
    patterns = [re.sub(r"(?<=[-_=])[-\d.e]*\d|\d*\.\d+", "#", file.stem) for file in files]
    runs = [
        file
        for file, pattern in zip(files, patterns, strict=True)
        if (patterns.count(pattern) > 1 if file.suffix.lower() == ".npy" else _has_fields(file))
    ]
    shared = tuple(file for file in files if file not in runs)
    if not runs:
        return [Source("arrays", files[0] if len(files) == 1 else folder, shared)]
    stems = {vtk_series.split_number(file.stem)[0].rstrip("-_.") for file in runs}
    if len(runs) > 1 == len(stems) and not COUNTERS.fullmatch(min(stems)) and _are_frames(runs):
        return [Source("arrays", folder, shared, frames=tuple(runs))]
    return [Source("arrays", file, (*shared, file), True) for file in runs]


def _are_frames(files: list[Path]) -> bool:
    """Whether each file states one time, later than the one before."""
    times = []
    for file in files:
        arrays = store.list_arrays(file)
        roles = assign_roles(arrays, {})
        clocks = [arrays[name] for name, role in roles.items() if role.kind == "time"]
        if not clocks or clocks[0].shape:
            return False
        times.append(float(clocks[0].load()))
    return times == sorted(set(times))


def _has_fields(path: Path) -> bool:
    roles = assign_roles(store.list_arrays(path), {}).values()
    return any(role.kind in ("field", "ignore") and role.shape for role in roles)

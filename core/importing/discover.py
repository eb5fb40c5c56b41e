"""Which runs lie in the files and folders that a user gives."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py

from modescope.core.errors import ModescopeError
from modescope.core.formats import native, vtk_series
from modescope.core.formats.arrays import store
from modescope.core.formats.arrays.roles import assign_roles
from modescope.core.formats.bout.ranks import RANK_FILE
from modescope.core.formats.equilibrium import GEQDSK_NAMES
from modescope.core.formats.gbs.reader import RESULTS
from modescope.core.formats.hdf5 import open_hdf5
from modescope.core.formats.openfoam.case import time_names
from modescope.core.formats.source import EXPORT_NOTE
from modescope.core.formats.vtk_files import XDMF
from modescope.core.importing.parameters import COUNTERS
from modescope.core.opening import is_format_1
from modescope.core.progress import Progress, Report, ignore

KINDS = {
    "openfoam": "OpenFOAM",
    "gbs": "GBS",
    "bout": "BOUT++",
    "native": "Modescope",
    "vtk": "VTK",
    "arrays": "plain arrays",
}
_SOLVERS = ("openfoam", "gbs", "bout")
_FRAME_LABELS = ("", "t", "time", "step", "frame", "out", "output", "solution", "snapshot")
MAX_DEPTH, MAX_FOLDERS = 4, 20_000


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


def discover(paths: Sequence[Path], progress: Report = ignore) -> list[Source]:
    """The sources at or below `paths`, all of one kind, in natural order."""
    for path in paths:
        if not path.exists():
            raise ModescopeError(f"{path}: there is no such file or folder. Check the path.")
    found: list[Source] = []
    files: dict[Path, list[Path]] = {}
    for path in paths:
        if path.is_file():
            files.setdefault(path.parent, []).append(path)
        elif not (below := list(_walk(path, progress))):
            raise _nothing_in(path)
        else:
            found += _of_one_kind(below)
    for folder, chosen in files.items():
        if any(f.suffix in (".foam", ".OpenFOAM") or f.name == "controlDict" for f in chosen):
            found.append(Source("openfoam", folder.parent if folder.name == "system" else folder))
        else:
            found += _among(folder, chosen)
    if not found:
        raise _nothing_in(paths[0])
    if len(kinds := {KINDS[source.kind] for source in found}) > 1:
        raise ModescopeError(
            f"These are {' and '.join(sorted(kinds))} data together. Open one kind at a time."
        )
    return sorted(set(found), key=lambda source: natural_order(str(source.path)))


def _of_one_kind(sources: list[Source]) -> list[Source]:
    """A solver's own output if there is any, as the rest derives from it; else the commonest."""
    counts = Counter(source.kind for source in sources)
    present = [kind for kind in KINDS if kind in counts]
    kind = present[0] if present[0] in _SOLVERS else max(present, key=counts.__getitem__)
    return [source for source in sources if source.kind == kind]


def never_run(sources: Sequence[Source]) -> list[Source]:
    """OpenFOAM cases without results while others have some: the one they were copied from."""
    idle = [
        source
        for source in sources
        if source.kind == "openfoam"
        and not any(
            float(time)
            for folder in (source.path, *source.path.glob("processor*/"))
            for time in time_names(folder)
        )
    ]
    return idle if len(idle) < len(sources) else []


def natural_order(name: str) -> list[tuple[str, float]]:
    """A sort key that puts 9 before 10, and 0.06 before 0.1."""
    return [(text, float(n or -1)) for text, n in re.findall(r"(\D*)(\d+(?:\.\d+)?)?", name)]


def find_equilibrium(paths: Sequence[Path]) -> Path | None:
    """The G-EQDSK file among `paths` or directly in one of them, if there is exactly one."""
    files = [f for path in paths for f in (path.iterdir() if path.is_dir() else [path])]
    matches = {file for file in files if re.fullmatch(GEQDSK_NAMES, file.name)}
    return matches.pop() if len(matches) == 1 else None


def _nothing_in(path: Path) -> ModescopeError:
    return ModescopeError(
        f"{path} holds nothing that Modescope reads. Give OpenFOAM cases, GBS results_*.h5, BOUT++ "
        "dumps, VTK or XDMF series, arrays (.h5, .npy, .npz, .mat) or a Modescope dataset."
    )


def _walk(top: Path, progress: Report) -> Iterator[Source]:
    seen: set[Path] = set()
    for name, folders, names in os.walk(top, followlinks=True):
        folder = Path(name)
        progress(Progress(0, f"Looking in {folder.name}"))
        if folder.resolve() in seen:
            folders.clear()
            continue
        seen.add(folder.resolve())
        if len(seen) > MAX_FOLDERS:
            raise ModescopeError(f"{top} has over {MAX_FOLDERS:,} folders. Give the scan's own.")
        sources = _in_folder(folder, [folder / n for n in names if not n.startswith(".")])
        # A state that Modescope exported is a prediction, and must not pass for a run of the scan.
        if folder == top or not (folder / EXPORT_NOTE).exists():
            yield from sources
        # What lies below a case, a dataset or an index of files belongs to it.
        whole = any(
            (source.kind in ("openfoam", "native") and source.path == folder)
            or any(
                file.suffix.lower() in vtk_series.INDEXES + vtk_series.PARALLEL
                for file in source.files
            )
            for source in sources
        )
        deep = len(folder.relative_to(top).parts) >= MAX_DEPTH
        folders[:] = [] if whole or deep else [f for f in folders if not f.startswith(".")]


def _in_folder(folder: Path, files: list[Path]) -> list[Source]:
    if (folder / "system" / "controlDict").exists() or (folder / "constant/polyMesh").is_dir():
        return [Source("openfoam", folder)]
    try:
        return [Source("native", folder)] if is_format_1(folder) else _among(folder, files)
    except ModescopeError as error:  # it may be a stray file, which must not stop the search
        return [Source("arrays", folder, fault=str(error))]


def _among(folder: Path, files: list[Path]) -> list[Source]:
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

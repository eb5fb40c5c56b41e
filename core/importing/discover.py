"""Which runs lie in the files and folders that a user gives."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from modescope.core.errors import ModescopeError
from modescope.core.formats import vtk_series
from modescope.core.formats.equilibrium import GEQDSK_NAMES
from modescope.core.formats.openfoam.case import is_case, time_names
from modescope.core.formats.source import EXPORT_NOTE
from modescope.core.importing.sources import KINDS, Source, natural_order, sources_among
from modescope.core.opening import is_format_1
from modescope.core.progress import Progress, Report, ignore

_SOLVERS = ("openfoam", "gbs", "bout")
MAX_DEPTH, MAX_FOLDERS = 4, 20_000
Denied = Callable[[OSError], None]


def discover(
    paths: Sequence[Path], progress: Report = ignore, denied: Denied | None = None
) -> list[Source]:
    """The sources at or below `paths`, all of one kind, in natural order.

    `denied` hears of each folder that cannot be listed.
    """
    for path in paths:
        if not path.exists():
            raise ModescopeError(f"{path}: there is no such file or folder. Check the path.")
    found: list[Source] = []
    files: dict[Path, list[Path]] = {}
    for path in paths:
        if path.is_file():
            files.setdefault(path.parent, []).append(path)
        else:
            below = list(_walk(path, progress, denied))
            found += _of_one_kind(below) if below else [_case_around(path)]
    for folder, chosen in files.items():
        found += sources_among(folder, chosen) or [_case_around(chosen[0])]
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


def find_equilibrium(paths: Sequence[Path]) -> Path | None:
    """The G-EQDSK file among `paths` or directly in one of them, if there is exactly one."""
    files = [f for path in paths for f in (path.iterdir() if path.is_dir() else [path])]
    matches = {file for file in files if re.fullmatch(GEQDSK_NAMES, file.name)}
    return matches.pop() if len(matches) == 1 else None


def _case_around(path: Path) -> Source:
    """What is no source itself may be a part of an OpenFOAM case, such as its .foam file."""
    if case := next(filter(is_case, path.parents[:2]), None):
        return Source("openfoam", case)
    raise ModescopeError(
        f"{path} holds nothing that Modescope reads. Give OpenFOAM cases, GBS results_*.h5, BOUT++ "
        "dumps, VTK or XDMF series, arrays (.h5, .npy, .npz, .mat) or a Modescope dataset."
    )


def _walk(top: Path, progress: Report, denied: Denied | None) -> Iterator[Source]:
    seen: set[Path] = set()
    for name, folders, names in os.walk(top, onerror=denied, followlinks=True):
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
    if is_case(folder):
        return [Source("openfoam", folder)]
    try:
        return [Source("native", folder)] if is_format_1(folder) else sources_among(folder, files)
    except ModescopeError as error:  # it may be a stray file, which must not stop the search
        return [Source("arrays", folder, fault=str(error))]

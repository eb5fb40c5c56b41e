"""Reductions kept on disk, and found again only for the very same files and training runs."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np

from modescope.core import home
from modescope.core.data.dataset import Dataset
from modescope.core.data.frames import CACHE_BYTES
from modescope.core.data.run import Run
from modescope.core.errors import ModescopeError
from modescope.core.files import atomic_output
from modescope.core.formats.hdf5 import StoredFrames, open_hdf5
from modescope.core.formats.native import stored_bytes
from modescope.core.models.pod import POD
from modescope.core.models.projection import Projection
from modescope.core.models.reduction import Reduction
from modescope.core.models.storage import load_tree, store_tree
from modescope.core.progress import Progress, Report, ignore

MAX_BYTES = 5_000_000_000
_LAYOUT = 2  # Raise it when the stored arrays or the way they are computed change.


def cached_reduction(
    dataset: Dataset, rank: int | None = None, centre: bool = True, progress: Report = ignore
) -> Reduction:
    """`Reduction.fit`, from the cache where it can be. Only format 1 data are cached.

    Where runs have been added to a cached scan, its bases are updated and reported at once, as
    provisional. The result is always that of a whole fit, so that a script reproduces it.
    """
    path = _cache_file(dataset, rank, centre)
    early = {}
    # The cache only saves time: a damaged entry or a full disk must not stop the work.
    if path is not None:
        with suppress(ModescopeError, OSError):
            if path.exists():
                return _read(path, dataset)
            for name, pod in _updated_bases(path, dataset):
                early[name] = pod
                progress(Progress(0, "Adding runs", Reduction(dataset, dict(early), {})))
    reduction = Reduction.fit(dataset, rank, centre=centre, progress=progress, provisional=early)
    if path is not None and path == _cache_file(dataset, rank, centre):
        with suppress(ModescopeError, OSError):
            _write(path, reduction)
            _evict(path.parent)
    return reduction


def _cache_file(dataset: Dataset, rank: int | None, centre: bool) -> Path | None:
    """Named by mesh and options, then by runs."""
    runs = [_identity(run) for run in dataset.runs]
    if None in runs:
        return None
    volumes = hashlib.sha256(dataset.mesh.volumes.tobytes()).hexdigest()
    setting = _digest([_LAYOUT, rank, centre, volumes, list(dataset.fields)])
    return home.folder("cache") / "bases" / f"{setting}-{_digest(runs)}.h5"


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:24]


def _training_runs(dataset: Dataset) -> dict[str, Run]:
    return {_digest(_identity(run)): run for run in dataset.split("train")}


def _updated_bases(path: Path, dataset: Dataset) -> Iterator[tuple[str, POD]]:
    runs = _training_runs(dataset)
    for entry in path.parent.glob(path.name.split("-")[0] + "-*.h5"):
        tree = {}
        with suppress(ModescopeError), open_hdf5(entry) as file:
            known = set(file["training"].asstr()[()])
            added = [run for key, run in runs.items() if key not in known]
            if known < set(runs) and sum(map(stored_bytes, added)) <= CACHE_BYTES:
                tree = load_tree(file)
        for name, part in tree.items():
            snapshots = np.concatenate([dataset.snapshots(run, name) for run in added])
            pod = POD.from_tree(part["pod"]).updated(snapshots)
            pod.provisional_ = True
            yield name, pod
        if tree:
            return


def _identity(run: Run) -> list[object] | None:
    identity: list[object] = [run.name, run.split == "train"]
    for name, frames in run.fields.items():
        if not isinstance(frames, StoredFrames) or not frames.path.exists():
            return None
        status = frames.path.stat()
        # The change time also catches a copy that kept the size and the modification time.
        times = status.st_mtime_ns, status.st_ctime_ns
        identity += [name, str(frames.path), frames.key, frames.written, times]
    return identity


def _read(path: Path, dataset: Dataset) -> Reduction:
    with open_hdf5(path) as file:
        tree = load_tree(file)
    path.touch()
    return Reduction(
        dataset,
        {name: POD.from_tree(part["pod"]) for name, part in tree.items()},
        {
            name: {run: Projection(**arrays) for run, arrays in part["runs"].items()}
            for name, part in tree.items()
        },
    )


def _write(path: Path, reduction: Reduction) -> None:
    tree = {
        name: {
            "pod": pod.to_tree(),
            "runs": {run: asdict(part) for run, part in reduction.projections[name].items()},
        }
        for name, pod in reduction.pods.items()
    }
    with atomic_output(path, overwrite=True) as draft, h5py.File(draft, "w") as file:
        store_tree(file, tree)
        file["training"] = list(_training_runs(reduction.dataset))


def _evict(folder: Path) -> None:
    kept = 0
    for path in sorted(folder.glob("*.h5"), key=lambda path: -path.stat().st_mtime):
        kept += path.stat().st_size
        if kept > MAX_BYTES:
            path.unlink()

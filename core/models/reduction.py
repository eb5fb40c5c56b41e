"""A dataset in reduced form: a basis per field, and every run's coordinates in it."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from itertools import cycle
from math import prod
from typing import Self

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.dataset import Dataset
from modescope.core.data.frames import CACHE_BYTES, LazyFrames, frame_blocks, size_in_bytes
from modescope.core.data.run import Run
from modescope.core.errors import ModescopeError
from modescope.core.models.pod import POD
from modescope.core.models.pod.blocks import Block, Unread
from modescope.core.models.projection import Projection, project
from modescope.core.parallel import Mapper, map_here, one_blas_thread
from modescope.core.progress import Progress, Report, ignore, stage

DEFAULT_RANK = 200
_MODE_BYTES = 400_000_000
_PREVIEW_FROM_BYTES, _PREVIEW_BYTES, _PREVIEW_SECONDS = 250_000_000, 60_000_000, 0.7


class Reduction:
    """One volume-weighted POD per field, from the training runs alone.

    `pods[field]` is the basis, `projections[field][run name]` a `Projection` for every run, and
    `ranges[field]` the lowest and highest training value. Errors at any rank follow from these
    without reading the data again. A provisional basis, reported by `fit`, has no projections.
    """

    def __init__(
        self, dataset: Dataset, pods: dict[str, POD], projections: dict[str, dict[str, Projection]]
    ) -> None:
        self.dataset = dataset
        self.pods = pods
        self.projections = projections
        self.ranges = {
            name: (
                min(float(by_run[run.name].low.min()) for run in dataset.split("train")),
                max(float(by_run[run.name].high.max()) for run in dataset.split("train")),
            )
            for name, by_run in projections.items()
        }

    @classmethod
    def fit(
        cls,
        dataset: Dataset,
        rank: int | None = None,
        *,
        fields: Sequence[str] | None = None,
        centre: bool = True,
        progress: Report = ignore,
        mapper: Mapper = map_here,
        provisional: Mapping[str, POD] | None = None,
    ) -> Self:
        """Reduce `fields` (default: all) to `rank` (default: 200, less on very large meshes).

        What is known so far is reported as a `Reduction` in `Progress.detail`. On large data that
        is at first a provisional basis: one of `provisional`, or else one from a few snapshots.
        """
        names = list(fields or dataset.fields)
        pods, projections = dict(provisional or {}), {}
        for name in [name for name in names if name not in pods]:
            if progress is not ignore and _size(dataset.split("train"), name) > _PREVIEW_FROM_BYTES:
                pods[name] = _provisional_pod(dataset, name, centre)
                progress(Progress(0, f"First look at {name}", cls(dataset, dict(pods), {})))
        for order, name in enumerate(names):
            report = stage(progress, order / len(names), (order + 1) / len(names), f"POD of {name}")
            pods[name] = fit_pod(dataset, name, rank, centre, stage(report, 0, 0.75), mapper)
            projections[name] = project_runs(
                dataset, dataset.runs, name, pods[name], stage(report, 0.75, 1), mapper
            )
            if name != names[-1]:
                report(Progress(1, detail=cls(dataset, dict(pods), dict(projections))))
        return cls(dataset, {name: pods[name] for name in names}, projections)

    def key(self) -> str:
        """Tells this reduction from those of other data, splits or options, on any machine."""
        runs = self.dataset.split("train", "validation")
        parts: list[object] = [[(run.name, run.split, len(run.times)) for run in runs]]
        for name, by_run in self.projections.items():
            # Extremes are values of the data themselves, so no rounding can alter them.
            extremes = [(by_run[r.name].low.tolist(), by_run[r.name].high.tolist()) for r in runs]
            parts.append((name, len(self.pods[name].modes_), self.pods[name].centre, extremes))
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def coefficients(self, run: Run, name: str) -> Array:
        """(T x planes, rank)."""
        return self.projections[name][run.name].coefficients

    def expand(self, name: str, coefficients: Array) -> Array:
        """Snapshots (..., N) or (..., N, components) from their first k coefficients (..., k)."""
        shape = (*coefficients.shape[:-1], *self.dataset.snapshot_shape(name))
        return self.pods[name].inverse_transform(coefficients).reshape(shape)

    def reconstruct(self, run: Run, name: str, index: int, k: int, plane: int = 0) -> Array:
        """The rank-k approximation of one frame, or of one of its toroidal planes."""
        by_frame = self.coefficients(run, name).reshape(len(run.times), self.dataset.planes, -1)
        return self.expand(name, by_frame[index, plane, :k])

    def truncated(self, run: Run, k: int) -> Run:
        """The rank-k approximation of a whole run, expanded frame by frame when read."""

        def frames(name: str) -> LazyFrames:
            shape = run.fields[name].shape
            by_frame = self.coefficients(run, name).reshape(shape[0], self.dataset.planes, -1)
            return LazyFrames(
                shape, lambda i: self.expand(name, by_frame[i, :, :k]).reshape(shape[1:])
            )

        return Run(
            f"{run.name}_rank_{k}",
            run.parameters,
            run.times,
            {name: frames(name) for name in self.pods},
            run.info,
            attributes={"content": "prediction", "model": f"rank {k} of run {run.name}"},
        )


def fit_pod(
    dataset: Dataset,
    name: str,
    rank: int | None = None,
    centre: bool = True,
    progress: Report = ignore,
    mapper: Mapper = map_here,
) -> POD:
    """The volume-weighted POD of one field over the training runs, streamed if they are large."""
    runs = dataset.split("train")
    if not runs:
        raise ModescopeError(f"{dataset.source}: no run is in the split 'train'. Put one there.")
    width = prod(dataset.snapshot_shape(name))
    if rank is None:
        rank = max(10, min(DEFAULT_RANK, _MODE_BYTES // (4 * width)))
    load = mapper is map_here and _fits_in_memory(runs, name)
    blocks: list[Block] = []
    for order, run in enumerate(runs):
        progress(Progress(0.3 * load * order / len(runs)))
        blocks += [dataset.snapshots(run, name)] if load else _readers(dataset, run, name)
    report = stage(progress, 0.3 * load, 1)
    return POD(rank, centre).fit_blocks(blocks, dataset.weights(name), report, mapper)


def _provisional_pod(dataset: Dataset, name: str, centre: bool) -> POD:
    """A POD of the snapshots that can be read in a moment, from runs in random order."""
    runs, width = dataset.split("train"), prod(dataset.snapshot_shape(name))
    wanted, random = int(np.clip(_PREVIEW_BYTES // (4 * width), 12, 200)), np.random.default_rng(0)
    deadline = time.monotonic() + _PREVIEW_SECONDS
    rows: list[Array] = []
    for number in cycle(random.permutation(len(runs))):
        run = runs[number]
        planes = run.frame(name, int(random.integers(len(run.times)))).reshape(-1, width)
        rows += list(planes[random.permutation(len(planes))[: -(-wanted // len(runs))]])
        if len(rows) >= wanted or (len(rows) > 3 and time.monotonic() > deadline):
            break
    pod = POD(len(rows) // 2, centre).fit(rows, dataset.weights(name))
    pod.provisional_, pod.resolved_[:] = True, False
    return pod


@one_blas_thread()
def project_runs(
    dataset: Dataset,
    runs: Sequence[Run],
    name: str,
    pod: POD,
    progress: Report = ignore,
    mapper: Mapper = map_here,
) -> dict[str, Projection]:
    """The `Projection` of each run, by name."""
    keep = mapper is map_here and _fits_in_memory(dataset.runs, name)
    owners, blocks = [], []
    for run in runs:
        whole = Unread(len(run.times) * dataset.planes, partial(dataset.snapshots, run, name))
        for reader in [whole] if keep else _readers(dataset, run, name):
            owners.append(run.name)
            blocks.append(reader)
    parts: dict[str, list[Projection]] = {run.name: [] for run in runs}
    for done, part in enumerate(mapper(project, blocks, pod)):
        progress(Progress(done / len(blocks)))
        parts[owners[done]].append(part)
    columns = [column.name for column in fields(Projection)]
    return {
        run: Projection(*(np.concatenate([getattr(p, c) for p in pieces]) for c in columns))
        for run, pieces in parts.items()
    }


def _size(runs: Sequence[Run], name: str) -> int:
    return size_in_bytes(*(run.fields[name] for run in runs))


def _fits_in_memory(runs: Sequence[Run], name: str) -> bool:
    return _size(runs, name) <= 1.2 * CACHE_BYTES


def _readers(dataset: Dataset, run: Run, name: str) -> list[Block]:
    # Only this field travels with a reader that is sent to a cluster.
    alone = replace(run, fields={name: run.fields[name]}, std={}, mean={}, fluctuation={})
    width = prod(dataset.snapshot_shape(name))
    return [
        Unread((part.stop - part.start) * dataset.planes, partial(_read, alone, name, part, width))
        for part in frame_blocks(run.fields[name])
    ]


def _read(run: Run, name: str, frames: slice, width: int) -> Array:
    return run.read(name, frames).reshape(-1, width)

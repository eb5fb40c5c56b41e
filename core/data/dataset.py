"""A parameter scan: runs on one mesh."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.mesh import Mesh
from modescope.core.data.run import SPLITS, FieldInfo, Run, Split
from modescope.core.data.splits import choose_splits
from modescope.core.errors import ModescopeError


class Dataset:
    """Runs that share a mesh, fields and parameter names, sorted by parameter. Never changed.

    `source` is what `open_dataset` was given, if that opens the same data again.
    """

    def __init__(self, mesh: Mesh, runs: Sequence[Run], source: str = "") -> None:
        if not runs:
            raise ModescopeError(f"{source or 'The dataset'} holds no runs. Add a run file.")
        self.mesh = mesh
        self.source = source
        self.parameter_names = tuple(dict.fromkeys(p for run in runs for p in run.parameters))
        self.fields = {
            name: describe_field(mesh, run, name) for run in runs[::-1] for name in run.fields
        }
        for run in runs:
            self._check(run)
        name, count = Counter(run.name for run in runs).most_common(1)[0]
        if count > 1:
            raise ModescopeError(f"{count} runs are named {name}. Give each a name of its own.")
        ordered = sorted(runs, key=lambda run: (self.parameters([run])[0].tolist(), run.name))
        self.runs = tuple(
            replace(run, split=split, info=self.fields)
            for run, split in zip(ordered, choose_splits(ordered), strict=True)
        )

    @classmethod
    def from_arrays(cls, fields: Mapping[str, Any], **described: Any) -> "Dataset":
        """A dataset of arrays in memory; `core.importing.memory.from_arrays` lists the keywords."""
        from modescope.core.importing.memory import from_arrays

        return from_arrays(fields, **described)

    def __repr__(self) -> str:
        return f"<Dataset {self.source}: {self.summary()}>"

    def summary(self) -> str:
        """One line on runs, mesh and fields."""
        runs = f"{len(self.runs)} run{'s' * (len(self.runs) > 1)}"
        planes = f" x {self.planes} toroidal planes" * self.mesh.toroidal
        return f"{runs}, {self.mesh.n_cells:,} cells{planes}, fields {', '.join(self.fields)}"

    def run(self, name: str) -> Run:
        for run in self.runs:
            if run.name == name:
                return run
        names = ", ".join(run.name for run in self.runs)
        raise ModescopeError(f"{self.source}: there is no run {name!r}. Choose from {names}.")

    def field(self, name: str) -> FieldInfo:
        if name not in self.fields:
            raise ModescopeError(
                f"{self.source}: there is no field {name!r}. Choose from {', '.join(self.fields)}."
            )
        return self.fields[name]

    def split(self, *splits: Split) -> tuple[Run, ...]:
        """The runs of the given splits."""
        return tuple(run for run in self.runs if run.split in splits)

    def with_splits(self, splits: Mapping[str, Split]) -> "Dataset":
        """The same data with the named runs moved to other splits. No file changes."""
        for name, split in splits.items():
            self.run(name)
            if split not in SPLITS:
                raise ModescopeError(f"{split!r} is no split. Choose from {', '.join(SPLITS)}.")
        runs = [replace(run, split=splits.get(run.name, run.split)) for run in self.runs]
        if not any(run.split == "train" for run in runs):
            raise ModescopeError("No training run would be left. Keep at least one.")
        return Dataset(self.mesh, runs, self.source)

    def parameters(self, runs: Sequence[Run] | None = None) -> Array:
        """(runs, parameters) in the order of `parameter_names`; by default of all runs."""
        chosen = self.runs if runs is None else runs
        return np.array([[run.parameters[p] for p in self.parameter_names] for run in chosen])

    def snapshot_shape(self, name: str) -> tuple[int, ...]:
        """(N,) or (N, components): one snapshot, which in toroidal data is one plane."""
        info = self.field(name)
        sites = self.mesh.n_cells if info.location == "cell" else len(self.mesh.points)
        return (sites, info.components) if info.components else (sites,)

    def snapshots(self, run: Run, name: str) -> Array:
        """(T x planes, N x components): a run's snapshots as rows, without a copy."""
        return run.load(name).reshape(-1, prod(self.snapshot_shape(name)))

    def weights(self, name: str) -> Array:
        """(N x components,) cell-volume weights of mean 1 for the entries of a snapshot."""
        info = self.field(name)
        return np.repeat(self.mesh.weights(info.location), max(1, info.components))

    @property
    def planes(self) -> int:
        """Snapshots in a frame: the toroidal planes, or 1."""
        return 1 if self.mesh.phi is None else len(self.mesh.phi)

    @property
    def paths(self) -> list[Path]:
        """The files and folders that the data are read from."""
        paths = [run.path for run in self.runs if run.path]
        return paths + [mesh for path in paths[:1] if (mesh := path.with_name("mesh.h5")).exists()]

    @property
    def notes(self) -> list[str]:
        """What users should know about how the data were read."""
        return [f"{run.name}: {note}" for run in self.runs for note in run.notes]

    def _check(self, run: Run) -> None:
        where = f"{run.path or self.source or 'dataset'}: run {run.name}"
        if not run.fields:
            raise ModescopeError(f"{where} has no fields. Add some, or remove the run.")
        for kind, names, present in (
            ("field", self.fields, run.fields),
            ("parameter", self.parameter_names, run.parameters),
        ):
            if missing := [name for name in names if name not in present]:
                raise ModescopeError(
                    f"{where} lacks the {kind} {', '.join(missing)}, which other runs have. "
                    "Add it, or leave the run out."
                )
        if not np.isfinite(list(run.parameters.values())).all():
            raise ModescopeError(f"{where} has a parameter that is not finite. Correct it.")
        times = run.times
        if not (times.ndim == 1 and times.size and np.isfinite(times).all()) or any(
            np.diff(times) <= 0
        ):
            raise ModescopeError(f"{where} needs one or more times, finite and increasing.")
        planes = (self.planes,) if self.mesh.toroidal else ()
        for name, frames in run.fields.items():
            expected = (len(times), *planes, *self.snapshot_shape(name))
            if tuple(frames.shape) != expected:
                raise ModescopeError(
                    f"{where}: field {name} has shape {tuple(frames.shape)}, but its times and "
                    f"the mesh call for {expected}. All runs must share one mesh."
                )
            units = run.info.get(name, FieldInfo()).units
            if units and self.fields[name].units not in ("", units):
                raise ModescopeError(
                    f"{where}: field {name} is in {units}, but in {self.fields[name].units} in "
                    "another run. Convert one of them."
                )


def describe_field(mesh: Mesh, run: Run, name: str) -> FieldInfo:
    """A field's description, with components and location read from its shape."""
    snapshot = run.fields[name].shape[2 if mesh.toroidal else 1 :]
    info = run.info.get(name, FieldInfo())
    on_points = snapshot[:1] == (len(mesh.points),) and len(mesh.points) != mesh.n_cells
    return replace(
        info,
        components=snapshot[1] if len(snapshot) > 1 else 0,
        location="point" if on_points else info.location,
    )

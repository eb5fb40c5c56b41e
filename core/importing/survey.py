"""What a user's files hold, and the dataset that they make."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from modescope.core.data.dataset import Dataset
from modescope.core.data.mesh import Mesh
from modescope.core.data.run import SPLITS, FieldInfo, Run
from modescope.core.errors import ModescopeError
from modescope.core.files import PathLike
from modescope.core.formats.arrays.roles import Role
from modescope.core.formats.equilibrium import with_geqdsk
from modescope.core.formats.source import ImportOptions, Simulation
from modescope.core.importing import parameters
from modescope.core.importing.discover import discover, find_equilibrium, never_run
from modescope.core.importing.parameters import Columns
from modescope.core.importing.readers import array_roles, read_source
from modescope.core.importing.sources import KINDS, Source
from modescope.core.progress import Progress, Report, ignore, stage


@dataclass(frozen=True)
class Survey:
    """What was found, with no field values read. `dataset` turns it into a `Dataset`.

    runs: those that opened. problems: why each other one did not. offers: the fields to choose
    from. candidates: every number that could be a parameter, and `chosen` those that are by
    default. roles: for plain arrays, what each array is taken to be. left_out: the
    folders passed over, and why.
    """

    kind: str
    mesh: Mesh | None
    runs: list[Run]
    problems: dict[str, str]
    offers: dict[str, FieldInfo]
    candidates: Columns
    chosen: list[str]
    roles: dict[str, Role]
    equilibrium: Path | None
    left_out: dict[str, str]

    def summary(self) -> str:
        """One line on the format, the runs and the mesh."""
        count = len(self.runs) + len(self.problems)
        parts = [f"{count:,} run{'s' * (count > 1)}"]
        if (mesh := self.mesh) is not None:
            shape = f" ({' × '.join(map(str, mesh.grid_shape))})" if mesh.grid_shape else ""
            parts.append(f"{mesh.n_cells:,} cells{shape} in {mesh.dimension}-D")
            parts += [] if mesh.phi is None else [f"{len(mesh.phi)} toroidal planes"]
            parts += [] if mesh.psi_n is None else ["a flux function"]
        label = KINDS[self.kind]
        return f"{label[0].upper()}{label[1:]}: {', '.join(parts)}"

    def parameter_table(self, options: ImportOptions) -> Columns:
        """The parameters that `options` choose, with their corrections."""
        typed = {name: dict[str, float]() for row in options.parameters.values() for name in row}
        typed |= parameters.by_column(options.parameters)  # NaN leaves a value to be filled in
        names = (
            [*self.chosen, *typed] if options.parameter_names is None else options.parameter_names
        )
        for name in names:
            if name not in self.candidates and name not in typed:
                choices = sorted(
                    self.candidates, key=lambda n: not parameters.varies(self.candidates[n])
                )
                raise ModescopeError(
                    f"There is no parameter {name!r}. Give it in a table"
                    + (f", or choose from {', '.join(choices[:30])}." if choices else ".")
                )
        return {name: {**self.candidates.get(name, {}), **typed.get(name, {})} for name in names}

    def dataset(self, options: ImportOptions, source: str = "") -> Dataset:
        for name, problem in self.problems.items():
            if name not in options.skip:
                others = f" (--skip {name} leaves this run out.)" * bool(self.runs)
                raise ModescopeError(problem + others)
        names = [run.name for run in self.runs]
        for name in set(options.parameters) - {*names, *options.skip}:
            raise ModescopeError(f"There is no run {name!r}. Choose from {', '.join(names)}.")
        table = self.parameter_table(options)
        runs, twins = [], dict[tuple[float, ...], str]()
        for run in self.runs:
            if run.name in options.skip:
                continue
            values = {
                name: column[run.name] for name, column in table.items() if run.name in column
            }
            twin = twins.setdefault(tuple(values.values()), run.name)
            note = [f"it has the same parameters as {twin}."] * bool(values and twin != run.name)
            runs.append(replace(run, parameters=values, notes=(*run.notes, *note)))
        if self.mesh is None or not runs:
            raise ModescopeError("Every run is left out. Keep one at least.")
        general = [f"beside it, {n} {why}, and is left out." for n, why in self.left_out.items()]
        if not table and len(runs) > 1:
            general.append("no parameters were found in names or inputs; a table can give them.")
        runs[0] = replace(runs[0], notes=(*runs[0].notes, *general))
        return Dataset(self.mesh, runs, source)


def survey(
    sources: Sequence[PathLike], options: ImportOptions | None = None, progress: Report = ignore
) -> Survey:
    """Find and open the runs in `sources`. One mesh stays in memory, however many there are."""
    options = options or ImportOptions()
    paths = [Path(os.path.abspath(Path(source).expanduser())) for source in sources]
    denied: list[OSError] = []
    found = discover(paths, stage(progress, 0, 0.05), denied.append)
    idle = never_run(found)
    found = [source for source in found if source not in idle]
    kind, labels = found[0].kind, _labels(found)
    first: Simulation | None = None
    runs: list[Run] = []
    problems, inputs, texts = {}, {}, {}
    offers: dict[str, FieldInfo] = {}
    for order, (source, label) in enumerate(zip(found, labels, strict=True)):
        name = label.replace("/", "_")
        progress(Progress(0.05 + 0.95 * order / len(found), f"Opening {name}"))
        if name in options.skip:
            problems[name] = ""
            continue
        try:
            simulations = list(read_source(source, options))
            for simulation in simulations:
                first = first or simulation
                run = simulation.run
                if len(simulations) == 1 and kind != "native":
                    run = replace(run, name=name)
                elif len(found) > 1 and source.files != (run.path,):
                    run = replace(run, name=f"{name}_{run.name}")
                runs.append(_on_one_mesh(run, simulation.mesh, first.mesh, runs))
                inputs[run.name] = simulation.inputs
                texts[run.name] = label if run.name == name else ""
                offers = {**simulation.offers, **offers}
        except ModescopeError as error:
            problems[name] = str(error)
        except OSError as error:
            problems[name] = f"{error.filename or source.path}: {error.strerror}. Check that path."
    problems |= _with_other_fields(runs)
    runs = [run for run in runs if run.name not in problems]
    inputs, texts = {r.name: inputs[r.name] for r in runs}, {r.name: texts[r.name] for r in runs}
    names = [run.name for run in runs]
    left_out = {source.path.name: "never ran" for source in idle}
    left_out |= {Path(error.filename).name: "cannot be read" for error in denied}
    if unknown := set(options.skip) - {*names, *problems, *left_out}:
        raise ModescopeError(f"There is no run {min(unknown)!r}. Choose from {', '.join(names)}.")
    stated = parameters.by_column({run.name: run.parameters for run in runs})
    named, given = parameters.from_names(texts), parameters.from_inputs(inputs)
    candidates = {**given, **named, **stated}
    chosen = parameters.usual_parameters(names, stated, named, given)
    if options.table is not None and runs:
        kept = {run.name: run.path or Path() for run in runs if run.name not in options.skip}
        columns, splits = parameters.from_table(options.table, kept)
        candidates, chosen = {**candidates, **columns}, list(columns) or chosen
        runs = [_with_split(run, splits, options.table) for run in runs]
    mesh = first.mesh if first else None
    equilibrium = Path(options.equilibrium).expanduser() if options.equilibrium else None
    equilibrium = equilibrium or (find_equilibrium(paths) if kind in ("arrays", "vtk") else None)
    if mesh is not None and equilibrium:
        mesh = with_geqdsk(mesh, equilibrium)
    roles = array_roles(found[0], options)
    return Survey(
        kind, mesh, runs, problems, offers, candidates, chosen, roles, equilibrium, left_out
    )


def _labels(sources: Sequence[Source]) -> list[str]:
    """The part of each path that sets it apart from the others."""
    paths = [s.path.with_suffix("") if s.path.is_file() else s.path for s in sources]
    if len(paths) == 1:
        generic = paths[0].name in ("data", "series") and paths[0].parent.name
        return [generic or paths[0].name or "run"]
    depth = len(Path(os.path.commonpath(paths)).parts)
    parts = [path.parts[depth:] or path.parts[-1:] for path in paths]
    # An ending that all share, such as data/, or that repeats its folder, says nothing.
    while min(map(len, parts)) > 1 and len({part[:-1] for part in parts}) == len(parts):
        if len({part[-1] for part in parts}) > 1 and any(p[-1] != p[-2] for p in parts):
            break
        parts = [part[:-1] for part in parts]
    return ["/".join(part) for part in parts]


def _on_one_mesh(run: Run, mesh: Mesh, usual: Mesh, earlier: Sequence[Run]) -> Run:
    """`run`, if it has the mesh of the first."""
    if not earlier:
        return run
    where, other = f"{run.path}: run {run.name}", earlier[0].name
    if mesh is not usual:
        planes = [0 if m.phi is None else len(m.phi) for m in (mesh, usual)]
        if mesh.n_cells != usual.n_cells or planes[0] != planes[1]:
            sizes = [
                f"{m.n_cells} cells" + f" on {n} planes" * (n > 0)
                for m, n in zip((mesh, usual), planes, strict=True)
            ]
            raise ModescopeError(
                f"{where} has {sizes[0]}, but {other} has {sizes[1]}. All runs must share one mesh."
            )
        slack = 1e-5 * np.ptp(usual.bounds, axis=0).max()
        if not all(
            a.shape == b.shape and np.abs(a - b).max() <= slack
            for a, b in ((mesh.centres, usual.centres), (mesh.points, usual.points))
        ):
            raise ModescopeError(
                f"{where} has its cells in other places, or in another order, than {other}. "
                "All runs must share one mesh."
            )
    if (
        mesh.psi_n is not None
        and usual.psi_n is not None
        and np.abs(mesh.psi_n - usual.psi_n).max() > 1e-3
    ):
        return replace(
            run, notes=(*run.notes, f"its flux function differs; that of {other} is used.")
        )
    return run


def _with_other_fields(runs: Sequence[Run]) -> dict[str, str]:
    """What is wrong with each run whose fields are not those of most."""
    counts = Counter(frozenset(run.fields) for run in runs)
    usual = max(counts, key=lambda fields: (counts[fields], len(fields)), default=frozenset[str]())
    problems = {}
    for run in runs:
        if differing := usual.symmetric_difference(run.fields):
            name = min(differing)
            fault = (
                "lacks the field {}, which others have"
                if name in usual
                else "has the extra field {}"
            )
            problems[run.name] = (
                f"{run.path}: run {run.name} {fault.format(name)}. "
                "Choose fields that all runs have, with --field."
            )
    return problems


def _with_split(run: Run, splits: Mapping[str, str], table: PathLike) -> Run:
    split: Any = splits.get(run.name, run.split)
    if split not in (*SPLITS, None):
        raise ModescopeError(f"{table}: the split {split!r} must be one of {', '.join(SPLITS)}.")
    return replace(run, split=split)

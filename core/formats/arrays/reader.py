"""Runs from plain arrays whose roles are known."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.mesh import Location, Mesh
from modescope.core.data.run import FieldInfo
from modescope.core.errors import ModescopeError
from modescope.core.formats.arrays.geometry import bare_mesh, completed
from modescope.core.formats.arrays.roles import Role, assign_roles
from modescope.core.formats.arrays.store import Stored, list_arrays
from modescope.core.formats.source import ImportOptions, Simulation, SourceField, lazy_run

_ORDER = ("run", "time", "plane", "x", "y", "z", "i", "j", "site", "component")


def arrays_in(files: Sequence[Path], own: Path | None = None) -> dict[str, Stored]:
    """The arrays of files that together hold a run or a scan. A later file's name wins.

    If the run's `own` file is a .npy, its name is the run's, and its array is called "values".
    """
    return {
        "values" if file == own and file.suffix.lower() == ".npy" else name: stored
        for file in files
        for name, stored in list_arrays(file).items()
    }


def with_frames(shared: Mapping[str, Stored], files: Sequence[Path]) -> dict[str, Stored]:
    """The arrays of files that hold one time each: fields and the time gain a first axis."""
    frames = [list_arrays(file) for file in files]
    arrays = {**shared, **frames[0]}

    def take(parts: list[Stored], index: tuple[slice, ...]) -> Array:
        return np.stack([part.take(index[1:]) for part in parts[index[0]]])

    for name, role in assign_roles(arrays, {}).items():
        if name in frames[0] and (
            role.kind == "time" or role.kind in ("field", "ignore") and role.shape
        ):
            first = arrays[name]
            for file, frame in zip(files, frames, strict=True):
                if name not in frame or frame[name].full_shape != first.full_shape:
                    raise ModescopeError(
                        f"{file} lacks {name} of shape {first.shape}, which {files[0].name} has. "
                        "Write it again, or move it away."
                    )
            parts = [frame[name] for frame in frames]
            shape = (len(files), *first.full_shape)
            arrays[name] = replace(first, full_shape=shape, take=partial(take, parts))
    return arrays


def read_arrays(
    path: Path, arrays: Mapping[str, Stored], options: ImportOptions, mesh: Mesh | None = None
) -> list[Simulation]:
    """One run, or one for each entry of a `run` axis. `path` names them in messages."""
    sites = () if mesh is None else (mesh.n_cells, len(mesh.points))
    roles = assign_roles(arrays, options.axes, sites)
    fields = {name: role for name, role in roles.items() if role.kind == "field"}
    if not fields:
        listed = ", ".join(f"{name} {role.shape}" for name, role in roles.items()) or "nothing"
        raise ModescopeError(
            f"{path} holds {listed}, and none fits as a field. Name the axes of one, as in "
            "--axes T=time,y,x, and the coordinates, as in --axes radius=x."
        )
    for name, role in fields.items():
        if role.doubt and (options.fields is None or name in options.fields):
            raise ModescopeError(
                f"{path}: the axes of {name} {role.shape} are unclear, as {role.doubt}. "
                f"Name them, as in --axes {name}={role.text}."
            )
    single = {role.kind: arrays[name] for name, role in roles.items() if role.kind != "field"}
    sizes = _axis_sizes(path, fields)
    notes: list[str] = []
    mesh = completed(mesh or bare_mesh(path, single, sizes, notes), single, sizes, roles)
    times = np.atleast_1d(single["time"].load()) if "time" in single else np.arange(sizes["time"])
    if times.shape != (sizes["time"],) or (np.diff(times) < 0).any():
        raise ModescopeError(
            f"{path}: the times must rise, one for each of the fields' {sizes['time']} frames. "
            "Check which array is the time, and which axis."
        )
    parts: dict[str, tuple[FieldInfo, Stored, Role, slice]] = {}
    usual = []
    for name, role in fields.items():
        location = _location(path, name, role, mesh)
        components = dict(zip(role.axes, role.shape, strict=True)).get("component", 0)
        info = FieldInfo(arrays[name].units, components, location, source_name=name)
        guessed = name not in options.axes
        for part, along in _unstack(name, arrays[name], role, mesh, location, guessed).items():
            parts[part] = (
                info if part == name else replace(info, source_name=""),
                arrays[name],
                role,
                along,
            )
            usual += [part] * all(a in role.axes or sizes[a] == 1 for a in ("run", "time"))
    offers = {name: part[0] for name, part in parts.items()}
    chosen = options.choose(path, offers, usual)
    parameters = _parameters(path, arrays, roles, sizes["run"])
    inputs = {
        n: float(a.load()) for n, a in arrays.items() if not a.shape and roles[n].kind == "ignore"
    }
    simulations = []
    for number in range(sizes["run"]):
        sources = {}
        for name in chosen:
            info, stored, role, along = parts[name]
            shape = (sizes["plane"],) * mesh.toroidal + (len(mesh.sites(info.location)),)
            shape += (info.components,) * (info.components > 0)
            sources[name] = SourceField(
                info, shape, partial(_read, stored, role, along, number, shape)
            )
        run = lazy_run(path, times, sources, options, notes if number == 0 else ())
        run = replace(
            run,
            name=f"{run.name}_{number:0{len(str(sizes['run'] - 1))}}"
            if sizes["run"] > 1
            else run.name,
            parameters={name: float(values[number]) for name, values in parameters.items()},
            time_units=single["time"].units if "time" in single else "",
        )
        simulations.append(Simulation(mesh, run, offers, inputs))
    return simulations


def _axis_sizes(path: Path, fields: Mapping[str, Role]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for name, role in fields.items():
        for axis, size in zip(role.axes, role.shape, strict=True):
            if sizes.setdefault(axis, size) != size and axis not in ("site", "component"):
                raise ModescopeError(
                    f"{path}: {name} has {size} entries along {axis}, and another field "
                    f"{sizes[axis]}. Leave one out, as in --axes {name}=ignore."
                )
    return {"run": 1, "time": 1, "plane": 1, **sizes}


def _location(path: Path, name: str, role: Role, mesh: Mesh) -> Location:
    spatial = [n for axis, n in zip(role.axes, role.shape, strict=True) if axis in _ORDER[3:-1]]
    count = prod(spatial) / max(1, len(role.stacked))
    if count not in (mesh.n_cells, len(mesh.points)):
        raise ModescopeError(
            f"{path}: {name} has {count:g} values in space, but the mesh has {mesh.n_cells} cells "
            f"and {len(mesh.points)} points. Check its axes, {role.text}."
        )
    return "cell" if count == mesh.n_cells else "point"


def _unstack(
    name: str, stored: Stored, role: Role, mesh: Mesh, location: Location, guessed: bool
) -> dict[str, slice]:
    """The fields in an array, and where each lies along its site axis."""
    if not (names := role.stacked):
        return {name: slice(None)}
    count = len(mesh.sites(location))
    blocks = {part: slice(k * count, (k + 1) * count) for k, part in enumerate(names)}
    woven = {part: slice(k, None, len(names)) for k, part in enumerate(names)}
    if not guessed:
        return woven if "/" in role.text else blocks
    # Read the right way, values differ little between neighbours.
    last = dict(zip(role.axes, role.shape, strict=True))
    row = _block(stored, role, {a: slice(last[a] - 1, None) for a in ("run", "time") if a in last})
    row = np.moveaxis(row, _ORDER.index("site"), 0).reshape(count * len(names), -1)[:, 0]
    ends = mesh.edges.T if location == "point" else mesh.edge_cells[np.argsort(mesh.connectivity)]
    first, second = ends if location == "point" else (ends[1:], ends[:-1])

    def roughness(split: dict[str, slice]) -> float:
        return sum(float(np.abs(row[s][first] - row[s][second]).mean()) for s in split.values())

    return woven if roughness(woven) < roughness(blocks) else blocks


def _parameters(
    path: Path, arrays: Mapping[str, Stored], roles: Mapping[str, Role], count: int
) -> dict[str, Array]:
    parameters: dict[str, Array] = {}
    for name, role in roles.items():
        if role.kind != "parameter":
            continue
        values = np.atleast_1d(arrays[name].load())
        values = values[None] if count == 1 else values if len(values) == count else values.T
        table = values.reshape(len(values), -1).T
        stem = "mu" if name.lower().startswith("param") else name
        usual = [stem] if len(table) == 1 else [f"{stem}{k + 1}" for k in range(len(table))]
        names = role.text.partition(":")[2].split("+") if ":" in role.text else usual
        if table.shape != (len(names), count):
            raise ModescopeError(
                f"{path}: {name} {role.shape} is not {len(names)} parameter(s) for each of {count} "
                "run(s). Check which axis of the fields is the run."
            )
        parameters.update(zip(names, table, strict=True))
    return parameters


def _block(stored: Stored, role: Role, cuts: Mapping[str, slice]) -> Array:
    """Part of an array, with every axis of `_ORDER`, in that order."""
    named = iter(role.axes)
    axes = ["" if size == 1 else next(named) for size in stored.full_shape]
    block = np.asarray(stored.take(tuple(cuts.get(axis, slice(None)) for axis in axes)))
    block = block.squeeze(tuple(at for at, axis in enumerate(axes) if not axis))
    absent = [axis for axis in _ORDER if axis not in role.axes]
    block = block.reshape(*block.shape, *[1] * len(absent))
    return block.transpose([[*role.axes, *absent].index(axis) for axis in _ORDER])


def _read(
    stored: Stored, role: Role, along: slice, run: int, shape: tuple[int, ...], numbers: Array
) -> Array:
    first, last = int(numbers.min()), int(numbers.max())
    cuts = {"run": slice(run, run + 1), "time": slice(first, last + 1), "site": along}
    block = _block(stored, role, cuts)[0]
    if len(block) != len(numbers):  # a field without a time axis, or repeated times
        block = block[(numbers - first) % len(block)]
    planes = prod(shape) // prod(block.shape[2:])
    return np.ascontiguousarray(np.broadcast_to(block, (len(block), planes, *block.shape[2:])))

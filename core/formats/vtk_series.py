"""VTK and XDMF files as a run: a .pvd or .xdmf index, or numbered files in a folder."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zlib import crc32

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.mesh import VTK_POLYGON, VTK_QUAD, VTK_TRIANGLE, Location, Mesh
from modescope.core.data.run import FieldInfo
from modescope.core.errors import ModescopeError
from modescope.core.formats.grids import cell_mesh, spanned_axes
from modescope.core.formats.source import (
    FrameByFrame,
    ImportOptions,
    Simulation,
    SourceField,
    lazy_run,
)
from modescope.core.formats.transform import Transform
from modescope.core.formats.vtk_files import XDMF, Step, load_step, vtk_reader

INDEXES = (".pvd", *XDMF)
PARALLEL = (".pvtu", ".pvts", ".pvtr", ".pvti", ".vtm")
GRIDS = (*PARALLEL, ".vtu", ".vts", ".vtr", ".vti", ".vtp", ".vtk")
_PIXEL, _VOXEL, _POLYHEDRON, _CONVEX = 8, 11, 42, 41
# Quadratic cells list their corners first: VTK type -> linear type and its corners.
_LINEAR = {22: (5, 3), 23: (9, 4), 28: (9, 4), 69: (5, 3), 70: (9, 4)}
_BOOKKEEPING = re.compile(r"vtk.*|cellID|patchID|proc(essor)?_?id|psi_n|std_.*", re.IGNORECASE)


def read_series(files: Sequence[Path], options: ImportOptions | None = None) -> Simulation:
    """Open one index file, or the numbered files of one series, lazily."""
    options = options or ImportOptions()
    path, notes = files[0] if len(files) == 1 else files[0].parent, list[str]()
    steps = sorted(_steps(files, notes), key=lambda step: step.time)
    while True:
        try:
            last = load_step(steps[-1])
            break
        except ModescopeError:
            if len(steps) == 1 or len(notes) > 2:
                raise
            notes.append(f"time {steps.pop().time:g} is truncated or missing, and is left out.")
    if len(steps) > 1:
        with suppress(ModescopeError):  # a damaged frame is named when it is read
            before = load_step(steps[-2])
            if set(last.array_names) < set(before.array_names):
                notes.append(f"time {steps.pop().time:g} lacks some fields, and is left out.")
                last = before
    mesh, axes, kept = _mesh(path, last)
    offers = _offers(last, axes)
    usual = [name for name in offers if not _BOOKKEEPING.fullmatch(name)]
    if "psi_n" in last.cell_data:
        mesh = replace(mesh, psi_n=np.array(last.cell_data["psi_n"])[kept])
    signature, fields = _signature(last), {}
    times = np.array([step.time for step in steps])
    for name in options.choose(path, offers, usual):
        info = offers[name]
        shape = (len(mesh.sites(info.location)), *[info.components] * (info.components > 0))
        read = partial(_frame, steps, info, signature, kept)
        fields[name] = SourceField(info, shape, FrameByFrame(read, path.stem, info, times))
    return Simulation(mesh, lazy_run(path, times, fields, options, notes), offers)


def _steps(files: Sequence[Path], notes: list[str]) -> list[Step]:
    if files[0].suffix.lower() == ".pvd":
        return _collection(files[0])
    if len(files) == 1 and files[0].suffix.lower() in XDMF:
        with vtk_reader(files[0]) as reader:
            times = list(reader.time_values)
        steps = [Step(time, (files[0],), number) for number, time in enumerate(times)]
        return steps or [Step(0, (files[0],))]
    stated = [_stated_time(file) for file in files]
    if None not in stated and len(set(stated)) == len(files):
        return [Step(time or 0, (file,)) for time, file in zip(stated, files, strict=True)]
    if len(files) > 1:
        notes.append("the files state no times, so the numbers in their names stand in for them.")
    return [Step(float(split_number(file.stem)[1] or 0), (file,)) for file in files]


def split_number(stem: str) -> tuple[str, str]:
    """A name without the number that ends it, and that number."""
    match = re.fullmatch(r"(.*?)(\d+(?:\.\d+)?(?:e[-+]?\d+)?)?", stem, re.DOTALL)
    assert match is not None  # both parts are optional
    return match[1], match[2] or ""


def _collection(path: Path) -> list[Step]:
    parts: dict[float, dict[str, Path]] = {}
    try:
        for entry in ElementTree.parse(path).iter("DataSet"):
            file = path.parent / entry.attrib["file"].replace("\\", "/")
            parts.setdefault(float(entry.get("timestep") or 0), {})[entry.get("part", "")] = file
    except (ElementTree.ParseError, KeyError, ValueError) as error:
        raise ModescopeError(
            f"{path} is not a readable .pvd file: {error}. Write it again, or open its files."
        ) from error
    if not parts:
        raise ModescopeError(f"{path} lists no files. Check that the run wrote its output.")
    return [Step(time, tuple(files.values())) for time, files in parts.items()]


def _stated_time(path: Path) -> float | None:
    """The time that ParaView would show, which XML readers find without reading the arrays."""
    try:
        if path.suffix.lower() == ".vtk":
            data = load_step(Step(0, (path,))).field_data
            times: Any = next((data[key] for key in ("TimeValue", "TIME") if key in data), ())
        else:
            from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline as flow

            with vtk_reader(path) as reader:
                reader.reader.UpdateInformation()
                times = reader.reader.GetOutputInformation(0).Get(flow.TIME_STEPS()) or ()
    except ModescopeError:
        return None
    return float(times[0]) if len(times) else None


def _signature(grid: Any) -> tuple[int, int, int]:
    return grid.n_cells, grid.n_points, crc32(np.ascontiguousarray(grid.points, np.float32).data)


def _mesh(path: Path, source: Any) -> tuple[Mesh, list[int], Array | slice]:
    """The mesh, the axes that it spans, and which cells it keeps: those of full dimension."""
    grid = source.cast_to_unstructured_grid()
    points, types = np.array(grid.points, float), np.array(grid.celltypes)
    starts, corners = np.array(grid.GetCells().GetOffsetsArray()), np.array(grid.cell_connectivity)
    axes, sizes = spanned_axes(points), np.diff(starts)
    examples = np.unique(types, return_index=True)[1]
    full = [types[cell] for cell in examples if grid.get_cell(cell).dimension == len(axes)]
    kept = np.isin(types, full)
    for kind, swaps in ((_PIXEL, [2]), (_VOXEL, [2, 6])):
        swapped = (starts[:-1][types == kind, None] + swaps).ravel()
        corners[swapped], corners[swapped + 1] = corners[swapped + 1], corners[swapped]
        types[types == kind] = kind + 1
    types[types == _POLYHEDRON] = _CONVEX
    lengths = sizes * kept
    for kind, (linear, count) in _LINEAR.items():
        lengths[(types == kind) & kept], types[types == kind] = count, linear
    plain = len(axes) == 3 or np.isin(types[kept], (VTK_TRIANGLE, VTK_QUAD, VTK_POLYGON)).all()
    if not (kept.any() and plain):
        raise ModescopeError(
            f"{path} holds lines, strips or a curved surface. Give a plane mesh or a volume."
        )
    place = np.arange(len(corners)) - np.repeat(starts[:-1], sizes)
    corners, lengths = corners[place < np.repeat(lengths, sizes)], lengths[kept]
    shape = tuple(n - 1 for n in getattr(source, "dimensions", ())[::-1] if n > 1) or None
    if len(axes) == 2 and np.ptp(lengths) == 0:
        mesh = cell_mesh(path, points[:, axes], corners.reshape(len(lengths), -1), grid_shape=shape)
    else:
        offsets = np.r_[0, np.cumsum(lengths)]
        mesh = cell_mesh(path, points[:, axes], corners, offsets, types[kept], shape)
    return mesh, axes, slice(None) if kept.all() else kept


def _offers(grid: Any, axes: list[int]) -> dict[str, FieldInfo]:
    """Where a name is on both points and cells, the cells' is the solver's own."""
    offers = {}
    groups: dict[Location, Any] = {"point": grid.point_data, "cell": grid.cell_data}
    for location, arrays in groups.items():
        for name, values in arrays.items():
            if values.dtype.kind not in "fiu":
                continue
            components, dropped = values.shape[1] if values.ndim > 1 else 0, ""
            if components == 3 and len(axes) == 2:
                normal = 3 - sum(axes)
                if np.abs(values[:, normal]).max() <= 1e-12 * np.abs(values).max():
                    components, dropped = 2, "xyz"[normal]
            offers[name.replace("/", "_")] = FieldInfo(
                "", components, location, "", name, str(Transform(dropped=dropped))
            )
    return offers


def _frame(
    steps: list[Step],
    info: FieldInfo,
    signature: tuple[int, int, int],
    kept: Array | slice,
    number: int,
) -> Array:
    step = steps[number]
    grid = load_step(step, info.source_name)
    arrays = grid.cell_data if info.location == "cell" else grid.point_data
    if info.source_name not in arrays:
        raise ModescopeError(f"{step.files[0]} lacks it. Leave out that field or time.")
    if _signature(grid) != signature:
        raise ModescopeError(
            f"{step.files[0]} is on another mesh than the last frame. Resample all to one mesh."
        )
    values = np.array(arrays[info.source_name])
    if dropped := Transform.parse(info.transform).dropped:
        normal = "xyz".index(dropped)
        if np.abs(values[:, normal]).max() > 1e-9 * np.abs(values).max():
            raise ModescopeError(
                f"it has a {dropped} component, which the last frame lacks. End earlier."
            )
        values = np.delete(values, normal, axis=1)
    return np.asarray(values[kept] if info.location == "cell" else values)

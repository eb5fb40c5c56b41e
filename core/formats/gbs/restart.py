"""A GBS restart, made by overwriting the fields in a copy of the user's own.

The layout of such files is not public, so nothing is assumed that the template can tell: which
datasets are fields, their axis order and ghost cells, and whether they hold logarithms.
No GBS run has confirmed the result.
"""

import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations

import h5py
import numpy as np

from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError
from modescope.core.formats.gbs.reader import FIELDS, LOGGED, RESULTS, read_inputs
from modescope.core.formats.hdf5 import open_hdf5
from modescope.core.formats.regrid import resample_cells, resample_periodic
from modescope.core.formats.state import Request, State, require_positive
from modescope.core.progress import Progress


@dataclass(frozen=True)
class Layout:
    """`axes` names a dataset's axes in order; x and y have `ghosts` cells at each end."""

    axes: str
    ghosts: int
    toroidal_ghosts: int = 0

    def __str__(self) -> str:
        return f"{','.join(self.axes)}:{self.ghosts}" + f",{self.toroidal_ghosts}" * (
            self.toroidal_ghosts > 0
        )

    def interior(self, stored: Array) -> Array:
        """A dataset as (z, x, y), without ghosts."""
        ordered = stored.transpose([self.axes.index(axis) for axis in "zxy"])
        widths = zip((self.toroidal_ghosts, self.ghosts, self.ghosts), ordered.shape, strict=True)
        return ordered[tuple(slice(width, size - width) for width, size in widths)]

    def stored(self, interior: Array) -> Array:
        """The reverse: ghosts repeat the nearest cell in R and Z, and wrap around the torus."""
        walled = np.pad(interior, ((0, 0), (self.ghosts,) * 2, (self.ghosts,) * 2), "edge")
        wrapped = np.pad(walled, ((self.toroidal_ghosts,) * 2, (0, 0), (0, 0)), "wrap")
        return wrapped.transpose(["zxy".index(axis) for axis in self.axes])


def write_restart(state: State, request: Request) -> None:
    mesh = state.mesh
    if mesh.phi is None or mesh.grid_shape is None or len(mesh.grid_shape) != 2:
        raise ModescopeError(
            "A GBS restart needs toroidal planes on an R-Z grid, and this state has none. "
            "Choose another format."
        )
    shape = (len(mesh.phi), *mesh.grid_shape)
    with open_hdf5(request.template, "GBS restart file") as template:
        keys = _volumes(template)
        last_parts = [key.rpartition("/")[2] for key in keys]
        labels = last_parts if len(set(last_parts)) == len(keys) else keys
        request.check_variables(state, labels)
        inputs = _inputs(template, request)
    sizes = [tuple(stated.get(f"n{axis}") for axis in "zxy") for stated in inputs]
    shutil.copyfile(request.template, request.draft)
    written = {}
    with h5py.File(request.draft, "r+") as file:
        for order, (key, label) in enumerate(zip(keys, labels, strict=True)):
            request.progress(Progress(order / len(keys), f"Writing {label}"))
            own = last_parts[order].lower()
            guess = state.find(own, FIELDS.get(own, (own,))[0]) or "keep"
            scale, _, name = request.variables.get(label, guess).rpartition(":")
            if name == "keep":
                continue
            if label not in request.variables and last_parts.count(last_parts[order]) > 1:
                raise ModescopeError(
                    f"{request.template} has several datasets named {own}. Say what each is to "
                    f"hold, as in --variable {label}={name} or --variable {label}=keep."
                )
            if state.info[name].components or scale not in ("", "log", "linear"):
                raise ModescopeError(f"{label} takes a scalar: FIELD, log:FIELD or linear:FIELD.")
            old = file[key][()]
            layout = _layout(old, shape, sizes, request)
            old = layout.interior(old)
            values = resample_periodic(state.values[name].reshape(shape), len(old))
            for axis in (1, 2):
                values = resample_cells(values, old.shape[axis], axis)
            if own in LOGGED or name in ("n", "Te", "Ti"):
                require_positive(name, values)
                scale = scale or ("log" if _holds_logarithm(old, values, own) else "linear")
            if scale == "log":
                values = np.log(require_positive(name, values))
            file[key][...] = layout.stored(values)
            written[label] = f"ln {name}" if scale == "log" else name
            grid = f"Layout {layout}: {len(old)} planes of {old.shape[1]} x {old.shape[2]} cells"
            request.note(grid + (", interpolated from the state." if old.shape != shape else "."))
    request.report(state, written, labels)
    request.compare(state, inputs[0])


def _volumes(file: h5py.File) -> list[str]:
    """The 3-D datasets. Links to other files are not followed, so no write can reach those."""
    keys: list[str] = []

    def visit(key: str, item: h5py.HLObject) -> None:
        if isinstance(item, h5py.Dataset) and item.ndim == 3 and item.dtype.kind == "f":
            if item.is_virtual or item.external:
                raise ModescopeError(
                    f"{file.filename} keeps {key} in other files. Join them first, with h5repack."
                )
            keys.append(key)

    file.visititems(visit)
    return keys


def _inputs(template: h5py.File, request: Request) -> list[dict[str, float]]:
    """The namelist in the template, and that of the results beside it."""
    found = [read_inputs(template)]
    beside = [path for path in request.template.parent.iterdir() if RESULTS.fullmatch(path.name)]
    for path in sorted(beside)[:1]:
        with suppress(ModescopeError), open_hdf5(path) as results:
            found.append(read_inputs(results))
    return found


def _layout(
    stored: Array, shape: tuple[int, ...], stated: list[tuple[float | None, ...]], request: Request
) -> Layout:
    if request.layout is not None:
        typed = re.fullmatch(r"([xyz]{3}):(\d)(\d?)", re.sub(r"[\s,]", "", request.layout.lower()))
        if typed and len(set(typed[1])) == 3:
            layout = Layout(typed[1], int(typed[2]), int(typed[3] or 0))
            if layout.interior(stored).size:
                return layout
        raise ModescopeError(
            f"The layout {request.layout!r} does not fit {stored.shape}. Write it like z,x,y:2: "
            "the order of the toroidal (z), R (x) and Z (y) axes, then the ghost cells per side."
        )
    sizes = {}
    for axes in map("".join, permutations("zxy")):
        planes = np.moveaxis(stored, axes.index("z"), 0)
        # Toroidal ghosts show themselves by repeating the planes at the other end.
        repeats = [
            width
            for width in (2, 1)
            if len(planes) > 3 * width
            and np.array_equal(planes[: 2 * width], planes[-2 * width :])
            and not np.array_equal(planes[0], planes[1])
        ]
        for ghosts in range(4):
            layout = Layout(axes, ghosts, repeats[0] if repeats else 0)
            sizes[layout] = layout.interior(stored).shape
    sizes = {layout: size for layout, size in sizes.items() if min(size) > 0}
    scaled = [k for k, (_, x, y) in sizes.items() if x * shape[2] == y * shape[1] and x > shape[1]]
    for fitting in (
        [layout for layout, size in sizes.items() if size in stated],
        [layout for layout, size in sizes.items() if size == shape],
        [layout for layout, size in sizes.items() if size[1:] == shape[1:]],
        [layout for layout in scaled if sizes[layout][0] >= shape[0]],
    ):
        if len(fitting) == 1:
            return fitting[0]
        if fitting:
            break
    cause = f"fit the layouts {' and '.join(map(str, fitting))}" if fitting else "fit no layout"
    raise ModescopeError(
        f"{request.template}: datasets of shape {stored.shape} {cause} of a state with "
        f"(planes, R, Z) = {shape}. Give the axis order and ghost cells, as in --layout z,x,y:2."
    )


def _holds_logarithm(old: Array, new: Array, name: str) -> bool:
    """By the template's own values where they resemble the state; else as in GBS's results."""
    if old.min() <= 0:
        return True
    profile, expected = old.mean(axis=0).ravel(), new.mean(axis=0).ravel()
    if np.ptp(profile) and np.ptp(expected) and np.corrcoef(profile, expected)[0, 1] > 0.5:
        as_log, as_linear = (np.abs(profile - v).mean() for v in (np.log(expected), expected))
        if max(as_log, as_linear) > 3 * min(as_log, as_linear):
            return bool(as_log < as_linear)
    return name in LOGGED

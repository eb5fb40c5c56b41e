"""The mesh that plain arrays describe.

`single` holds the arrays that are not fields, by role; `sizes` the length of each named axis.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from modescope.core.data.mesh import Mesh
from modescope.core.errors import ModescopeError
from modescope.core.formats.arrays.roles import Role
from modescope.core.formats.arrays.store import Stored
from modescope.core.formats.grids import box_mesh, cell_mesh, edges_between, spanned_axes


def bare_mesh(
    path: Path, single: Mapping[str, Stored], sizes: Mapping[str, int], notes: list[str]
) -> Mesh:
    lines = {axis: single[axis].load().astype(float) for axis in "xyz" if axis in single}
    if (
        "i" in sizes
        and len(lines) == 2
        and {v.shape for v in lines.values()} == {(sizes["i"], sizes.get("j"))}
    ):
        corners = edges_between(edges_between(np.stack(list(lines.values()), axis=-1)), 1)
        cells = Mesh.rectilinear(np.arange(sizes["i"] + 1), np.arange(sizes["j"] + 1)).cells
        return cell_mesh(path, corners.reshape(-1, 2), cells, grid_shape=(sizes["i"], sizes["j"]))
    if axes := [axis for axis in "xyz" if axis in sizes]:
        coordinates = [lines.get(axis, np.arange(sizes[axis])) for axis in axes]
        shape = [sizes[axis] for axis in axes]
        if len(axes) == 1:  # a line, drawn as a strip
            coordinates.append(np.array([0, np.ptp(coordinates[0]) / 10]))
            shape.append(1)
        return box_mesh(path, *coordinates, shape=shape)
    if "points" in single:
        points = single["points"].load().astype(float)
    elif len(lines) > 1 and len({line.shape for line in lines.values()}) == 1:
        points = np.column_stack([line.ravel() for line in lines.values()])
    else:
        raise ModescopeError(
            f"{path}: nothing says where its values lie. Add an array of points, and name it as "
            "in --axes nodes=points."
        )
    points = points.T if points.shape[-1] not in (2, 3) else points
    if points.ndim != 2 or points.shape[1] not in (2, 3) or not np.isfinite(points).all():
        raise ModescopeError(f"{path}: the points must be finite and (P, 2 or 3). Correct them.")
    points = points[:, spanned_axes(points)]
    if "cells" not in single:
        from scipy.spatial import Delaunay, QhullError

        notes.append("no cells are given, so the points are triangulated, across any holes.")
        try:
            return cell_mesh(path, points, Delaunay(points).simplices)
        except QhullError as error:
            raise ModescopeError(f"{path}: its points span no area. Give its cells.") from error
    cells = np.atleast_2d(single["cells"].load())
    cells = cells.T if cells.shape[1] > 8 else cells
    from_one = cells.min() == 1 and cells.max() == len(points)  # as in MATLAB and Fortran
    return cell_mesh(path, points, cells - int(from_one))


def completed(
    mesh: Mesh,
    single: Mapping[str, Stored],
    sizes: Mapping[str, int],
    roles: Mapping[str, Role],
) -> Mesh:
    """`mesh` with the toroidal angles, flux function and units that the arrays give."""
    extras: dict[str, Any] = {}
    if sizes["plane"] > 1 and not mesh.toroidal:
        whole_turn = 2 * np.pi * np.arange(sizes["plane"]) / sizes["plane"]
        extras["phi"] = single["phi"].load().astype(float) if "phi" in single else whole_turn
    if "psi_n" in single:
        flux = single["psi_n"].load()
        field = next(role for role in roles.values() if role.kind == "field")
        extras["psi_n"] = (flux.T if re.search(r"\by,.*x\b", field.text) else flux).ravel()
    if lengths := single.get("points", single.get("x")):
        extras["units"] = lengths.units
    return replace(mesh, **extras) if extras else mesh

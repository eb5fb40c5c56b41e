"""A dataset from arrays that a script already holds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from modescope.core.data.dataset import Dataset
from modescope.core.data.mesh import Mesh
from modescope.core.errors import ModescopeError
from modescope.core.formats.arrays.reader import read_arrays
from modescope.core.formats.arrays.roles import guess_field_axes
from modescope.core.formats.arrays.store import Stored
from modescope.core.formats.source import ImportOptions


def from_arrays(
    fields: Mapping[str, ArrayLike],
    *,
    mesh: Mesh | None = None,
    points: ArrayLike | None = None,
    cells: ArrayLike | None = None,
    x: ArrayLike | None = None,
    y: ArrayLike | None = None,
    z: ArrayLike | None = None,
    phi: ArrayLike | None = None,
    times: ArrayLike | None = None,
    parameters: Mapping[str, ArrayLike] | None = None,
    axes: str | Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    names: Sequence[str] | None = None,
) -> Dataset:
    """Wrap `fields` (name -> array) without copying them.

    Space is a `mesh`; or `points` (P, 2 or 3) with `cells` (N, corners); or the cell centres or
    edges `x`, `y` and `z` of a box. `phi` holds toroidal angles, `times` the time of each frame,
    `parameters` one value per run for each name, and `names` a name for each run.
    `axes` says what the axes of the fields are, such as "run,time,y,x", for all or by name. It is
    needed only where their lengths leave a doubt.
    """
    geometry = {"points": points, "cells": cells, "x": x, "y": y, "z": z, "phi": phi, "time": times}
    # Roles are keyed apart from the fields, of which one may well be called phi or z.
    described = {f"<{role}>": (role, v) for role, v in geometry.items() if v is not None}
    described |= {f"<parameter {n}>": (f"parameter:{n}", v) for n, v in (parameters or {}).items()}
    roles = {key: role for key, (role, _) in described.items()}
    roles |= dict.fromkeys(fields, axes) if isinstance(axes, str) else dict(axes or {})
    arrays = {}
    for name, values in {**{key: v for key, (_, v) in described.items()}, **fields}.items():
        try:
            array = np.asarray(values)
        except ValueError:
            array = np.array(None)
        if array.dtype.kind not in "fiu" or not array.size:
            raise ModescopeError(f"{name} must be one array of real numbers, with no ragged rows.")
        arrays[name] = Stored.of(array, (units or {}).get(name, ""))
    sites = () if mesh is None else (mesh.n_cells, len(mesh.points))
    planes = len(mesh.phi) if mesh is not None and mesh.phi is not None else None
    roles |= guess_field_axes(arrays, roles, sites, planes)
    options = ImportOptions(axes=roles)
    offered = read_arrays(Path("run"), arrays, options, mesh)[0].offers
    found = read_arrays(Path("run"), arrays, replace(options, fields=list(offered)), mesh)
    if names is not None and len(names) != len(found):
        raise ModescopeError(f"There are {len(found)} runs but {len(names)} names. Give one each.")
    runs = [
        replace(simulation.run, name=names[at] if names else simulation.run.name, path=None)
        for at, simulation in enumerate(found)
    ]
    return Dataset(found[0].mesh, runs)

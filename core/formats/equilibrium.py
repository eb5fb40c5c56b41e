"""The normalised poloidal flux psi_n = (psi - psi_axis) / (psi_separatrix - psi_axis)."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.mesh import Mesh
from modescope.core.errors import ModescopeError

GEQDSK_NAMES = r"(?i).*\.(g?eqdsk|geq|gfile)|g\d{5,6}\.\d+"


def with_geqdsk(mesh: Mesh, path: Path) -> Mesh:
    """`mesh`, whose coordinates are (R, Z) in metres, with psi_n from a G-EQDSK file."""
    from freeqdsk import geqdsk
    from scipy.interpolate import RegularGridInterpolator

    try:
        with path.open(encoding="utf-8-sig", errors="replace") as stream, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about headers, which every code writes its own way
            data = geqdsk.read(stream)
        radii = data.rleft + np.linspace(0, data.rdim, data.nx)
        heights = data.zmid + np.linspace(-0.5, 0.5, data.ny) * data.zdim
        flux = (data.psi - data.simagx) * (1 / float(data.sibdry - data.simagx))
        sample = RegularGridInterpolator(
            (radii, heights), flux, bounds_error=False, fill_value=None
        )
    except (OSError, EOFError, ValueError, IndexError, TypeError, ZeroDivisionError) as error:
        raise ModescopeError(
            f"{path} is not a readable G-EQDSK file: {error}. Check the path, or copy it again."
        ) from error
    low, high = (radii[0], heights[0]), (radii[-1], heights[-1])
    if mesh.dimension != 2 or ((mesh.centres >= low) & (mesh.centres <= high)).all(1).mean() < 0.5:
        raise ModescopeError(
            f"{path} covers R = {low[0]:.3g} to {high[0]:.3g} m and Z = {low[1]:.3g} to "
            f"{high[1]:.3g} m, but the mesh spans {mesh.bounds.T.round(3).tolist()}. "
            "Give the mesh as (R, Z) in metres, or another equilibrium."
        )
    return replace(mesh, psi_n=sample(mesh.centres), units="m")


def normalised_flux(psi: Array) -> Array | None:
    """psi_n from psi (nx, ny) on a uniform grid; None if it has no magnetic axis.

    The axis is the extremum nearest the middle of the box. The separatrix is the X-point nearest
    to it in flux or, in a limited plasma, the first surface that touches the box.
    """
    if min(psi.shape) < 5 or not np.isfinite(psi).all():
        return None
    from scipy.ndimage import minimum_filter

    along_x, along_y = np.gradient(psi.astype(float))
    (xx, xy), yy = np.gradient(along_x), np.gradient(along_y, axis=1)
    slope, determinant = np.hypot(along_x, along_y), xx * yy - xy**2
    with np.errstate(divide="ignore", invalid="ignore"):
        # One Newton step leads from a grid point to the critical point beside it.
        step_x = (xy * along_y - yy * along_x) / determinant
        step_y = (xy * along_x - xx * along_y) / determinant
        critical = (slope == minimum_filter(slope, 3)) & (np.hypot(step_x, step_y) < 1)
        level = psi + (along_x * step_x + along_y * step_y) / 2
    critical[[0, -1]] = critical[:, [0, -1]] = False
    extrema = np.argwhere(critical & (determinant > 0))
    if not len(extrema):
        return None
    axis = tuple(extrema[np.linalg.norm(extrema / psi.shape - 0.5, axis=1).argmin()])
    outwards = np.sign(xx[axis])
    rim = np.concatenate([psi[0], psi[-1], psi[:, 0], psi[:, -1]])
    for candidates in (level[critical & (determinant < 0)], rim):
        rises = outwards * (candidates - level[axis])
        if (rises > 0).any():
            return np.asarray(outwards * (psi - level[axis]) / rises[rises > 0].min())
    return None

"""A synthetic toroidal scan whose equilibria and amplitudes are known in closed form."""

from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
from scipy.ndimage import gaussian_filter, laplace
from scipy.stats import qmc

from modescope.core import Dataset, Mesh, Run
from modescope.core.data.frames import LazyFrames

FIELDS = ("n", "Te", "Ti", "v_par_e", "v_par_i", "phi", "Omega")
TAU = 0.7
AXIS, MINOR_RADIUS = (3.0, 0.1), 0.6


def torus_mesh(nr=30, nz=36, planes=12):
    """Circular flux surfaces around AXIS, in a box of 2 x 2.4."""
    mesh = Mesh.rectilinear(np.linspace(2, 4, nr + 1), np.linspace(-1.2, 1.2, nz + 1))
    psi_n = ((mesh.centres - AXIS) ** 2).sum(axis=1) / MINOR_RADIUS**2
    return replace(mesh, phi=np.linspace(0, 2 * np.pi, planes, endpoint=False), psi_n=psi_n)


def equilibrium(mesh, p):
    """The true <n> and <Te>, and sigma / mean of both."""
    rho = np.sqrt(mesh.psi_n)
    width = 0.25 * p["nu"] ** 0.25
    shape = np.exp(-np.logaddexp(0, (rho - 0.8) / 0.1) * 0.1 / width)
    level = 0.05 + 0.45 * p["nu"] ** 0.4 / (1 + np.exp(-(rho - 0.9) / 0.15))
    return {
        "n": 3 * p["fuel"] ** 0.8 * p["nu"] ** -0.3 * shape + 0.02,
        "Te": (1 + 6 * p["heat"]) / (1 + p["fuel"]) * shape + 0.05,
        "level": level,
    }


def laplacian(mesh, values):
    """Five points, on planes (P, N); the edge cells see no flux."""
    spacing = np.ptp(mesh.bounds, axis=0) / mesh.grid_shape
    grid = values.reshape(-1, *mesh.grid_shape)
    total = sum(laplace(grid, axes=[1 + i]) / spacing[i] ** 2 for i in range(2))
    return total.reshape(values.shape)


def snapshot(mesh, p, seed):
    """All seven fields (planes, N), with Omega = lap(phi + TAU Ti)."""
    random = np.random.default_rng(seed)
    truth, planes = equilibrium(mesh, p), len(mesh.phi)

    def eddies():
        noise = random.standard_normal((planes, *mesh.grid_shape), np.float32)
        noise = gaussian_filter(noise, (0, 1.3, 1.3), mode="wrap").reshape(planes, -1)
        return noise / noise.std()

    def skewed(mean, noise):
        width = np.sqrt(np.log1p(truth["level"] ** 2)).astype(np.float32)
        return mean.astype(np.float32) * np.exp(width * noise - width**2 / 2)

    a, b, c = eddies(), eddies(), eddies()
    height = mesh.centres[:, 1]
    fields = {
        "n": skewed(truth["n"], a),
        "Te": skewed(truth["Te"], 0.8 * a + 0.6 * b),
        "Ti": skewed(1.5 * truth["Te"], 0.6 * a + 0.8 * c),
        "v_par_e": height * (1 + p["heat"]) + truth["level"] * b,
        "v_par_i": height * np.sqrt(1 + p["heat"]) + 0.3 * truth["level"] * c,
        "phi": 2 * truth["Te"] - 1 + truth["level"] * truth["Te"] * (0.6 * b - 0.8 * c),
    }
    fields = {name: values.astype(np.float32) for name, values in fields.items()}
    fields["Omega"] = laplacian(mesh, fields["phi"] + TAU * fields["Ti"]).astype(np.float32)
    return fields


def torus_scan(train=14, test=3, frames=2, mesh=None, lazy=False):
    """Halton runs over nu, fuel and heat; the test runs lie well inside their box."""
    mesh = mesh or torus_mesh()
    points = qmc.Halton(3, scramble=False).random(train + test + 1)[1:]
    points[train:] = 0.25 + 0.4 * points[train:]
    values = qmc.scale(points, [0.1, 0.1, 0.05], [1, 0.6, 0.3])
    scan = [dict(zip(("nu", "fuel", "heat"), row.tolist(), strict=True)) for row in values]

    @lru_cache(maxsize=1 if lazy else None)
    def fields(run, frame):
        return snapshot(mesh, scan[run], (run, frame))

    def frames_of(run, name):
        shape = (frames, len(mesh.phi), mesh.n_cells)
        source = LazyFrames(shape, partial(lambda r, frame: fields(r, frame)[name], run))
        return source if lazy else source[:]

    runs = [
        Run(
            f"run_{number:02}",
            p,
            np.arange(frames, dtype=float),
            {name: frames_of(number, name) for name in FIELDS},
            split="train" if number < train else "test",
        )
        for number, p in enumerate(scan)
    ]
    return Dataset(mesh, runs)

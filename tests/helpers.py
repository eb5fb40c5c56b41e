"""Small synthetic scans, and a way to run the command line in this process."""

import contextlib
import io
from types import SimpleNamespace

import numpy as np

from modescope.core import Dataset, FieldInfo, Mesh, Run
from modescope.core.cli.app import main


def stepped_mesh(nx=40, ny=8):
    """A graded 2 x 0.4 channel with a solid step at 0.6 < x < 0.8, y < 0.2."""
    x = np.linspace(0, 2, nx + 1)
    y = 0.2 - 0.2 * np.cos(np.linspace(0, np.pi, ny + 1))
    middle_x, middle_y = (x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2
    solid = (np.abs(middle_x - 0.7) < 0.1)[:, None] & (middle_y < 0.2)
    return Mesh.rectilinear(x, y, ~solid)


def wave_run(mesh, speed, frames=30, split=None):
    """A wave that travels at `speed`: a scalar with a large offset, and a vector."""
    x, y = mesh.centres.T
    times = np.linspace(0.1, 3, frames)
    phase = 4 * (x - speed * times[:, None])
    heat = 600 + 20 * speed * np.sin(phase) * (0.5 + y) + 5 * np.cos(2 * phase)
    flow = np.stack([speed + 0.2 * np.cos(phase), 0.3 * y * np.sin(phase)], axis=-1)
    return Run(
        f"speed_{speed:g}",
        {"speed": float(speed)},
        times,
        {"heat": heat.astype(np.float32), "flow": flow.astype(np.float32)},
        {"heat": FieldInfo("K"), "flow": FieldInfo("m/s")},
        split,
    )


def wave_scan(runs=9, frames=30):
    mesh = stepped_mesh()
    speeds = np.linspace(0.5, 1, runs).round(4)
    return Dataset(mesh, [wave_run(mesh, speed, frames) for speed in speeds])


def cli(*arguments):
    """Run modescope-cli; returns its `status`, `out` and `err`."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code or 0
    if isinstance(status, str):
        err.write(status)
        status = 1
    return SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue())

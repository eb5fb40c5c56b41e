"""Large inputs for timing. They have the sizes and spectra of real data, and no physics."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from modescope.core import Dataset, FieldInfo, Mesh, Run, write_dataset
from modescope.core.arrays import Array
from modescope.core.data.frames import LazyFrames

PAPER_PLANES, PAPER_RUNS = 80, 26


class Snapshots:
    """Random snapshots on an offset of 600, with singular values that fall as k^-decay."""

    def __init__(self, width: int, decay: float = 0.8, structures: int = 500) -> None:
        self._shapes = np.random.default_rng(0).standard_normal((structures, width), np.float32)
        self._sizes = 10 * np.arange(1, structures + 1, dtype=np.float32) ** -decay

    def draw(self, count: int, *seed: int) -> Array:
        random = np.random.default_rng(seed)
        mixtures = random.standard_normal((count, len(self._sizes)), np.float32) * self._sizes
        rows: Array = mixtures @ self._shapes
        rows += random.random(rows.shape, np.float32) + np.float32(600)
        return rows


def toroidal_scan(frames: int) -> Dataset:
    """The plasma paper's grid and training runs, with one field and `frames` frames a run."""
    mesh = Mesh.rectilinear(np.linspace(400, 1000, 241), np.linspace(-400, 400, 321))
    radius, height = mesh.centres.T
    angles = np.linspace(0, 2 * np.pi, PAPER_PLANES, endpoint=False)
    mesh = replace(mesh, phi=angles, psi_n=((radius - 700) ** 2 + (height / 1.4) ** 2) / 200**2)
    source = Snapshots(mesh.n_cells)
    shape = (frames, PAPER_PLANES, mesh.n_cells)
    runs = [
        _run(number, LazyFrames(shape, partial(source.draw, PAPER_PLANES, number)))
        for number in range(PAPER_RUNS)
    ]
    return Dataset(mesh, runs)


def million_cells() -> Dataset:
    """Eight runs of 15 frames on 2,000 x 500 cells."""
    mesh = Mesh.rectilinear(np.linspace(0, 4, 2001), np.linspace(0, 1, 501))
    source = Snapshots(mesh.n_cells, structures=60)

    def frame(number: int, index: int) -> Array:
        return np.asarray(source.draw(1, number, index)[0])

    runs = [_run(n, LazyFrames((15, mesh.n_cells), partial(frame, n))) for n in range(8)]
    return Dataset(mesh, runs)


def _run(number: int, frames: LazyFrames) -> Run:
    times, info = np.arange(frames.shape[0]) + 1.0, {"T": FieldInfo("K")}
    return Run(f"run_{number:02}", {"a": 1.0 + number}, times, {"T": frames}, info, "train")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    frames = {"paper": 1, "paper-x10": 10}.get(folder.name)
    write_dataset(folder, toroidal_scan(frames) if frames else million_cells())

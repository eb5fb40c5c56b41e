"""Make `sample:channel`: simulate 19 field strengths with OpenFOAM, then coarsen and pack them.

    python -m modescope.sample_data.make_channel SCAN SAMPLE

SCAN receives the runs at full size in format 1; those already there are not simulated again.
A run takes about a minute, and needs OpenFOAM v2412 on the PATH.
"""

import argparse
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from modescope.core.arrays import Array
from modescope.core.data.dataset import Dataset
from modescope.core.data.mesh import Mesh
from modescope.core.data.run import Run, Split
from modescope.core.formats import native
from modescope.core.formats.openfoam.reader import read_case
from modescope.core.formats.source import ImportOptions
from modescope.sample_data import channel_case

FIELD_STRENGTHS: dict[Split, tuple[float, ...]] = {
    "train": (0.01, 0.02, 0.03, 0.04, 0.05, 0.07, 0.08, 0.1, 0.125, 0.15, 0.2, 0.25, 0.4, 0.5),
    "validation": (0.045, 0.09, 0.35),
    "test": (0.06, 0.3),
}
CELL_SIZE = 0.001
LEVELS = {"T": 500, "U": 320, "p": 1000}
"""Each run is rounded to at least so many levels over its range."""


def simulate(scan: Path, b0: float, split: Split) -> None:
    with tempfile.TemporaryDirectory() as case:
        channel_case.write_case(Path(case), b0)
        for program in ("blockMesh", channel_case.SOLVER):
            subprocess.run([program], cwd=case, check=True, stdout=subprocess.DEVNULL)
        options = ImportOptions(
            density=channel_case.RHO, remove_hydrostatic=True, start=0.01, single=True
        )
        result = read_case(Path(case), options)
        if not (scan / native.MESH_FILE).exists():
            native.write_mesh(scan / native.MESH_FILE, result.mesh)
        run = replace(result.run, parameters={"B0": b0}, split=split)
        native.write_run(scan / f"B0_{b0:g}.h5", run, compress=True)


def coarse_mesh() -> Mesh:
    edges = [
        np.linspace(0, end, round(end / CELL_SIZE) + 1)
        for end in (channel_case.XS[-1], channel_case.YS[-1])
    ]
    block_x = np.searchsorted(channel_case.XS, edges[0][1:] - CELL_SIZE / 2) - 1
    block_y = np.searchsorted(channel_case.YS, edges[1][1:] - CELL_SIZE / 2) - 1
    fluid = [[(i, j) not in channel_case.STEPS for j in block_y] for i in block_x]
    return replace(Mesh.rectilinear(edges[0], edges[1], np.array(fluid)), units="m")


def averaging(fine: Mesh, coarse: Mesh) -> sparse.csr_array:
    """(coarse cells, fine cells): the share of each coarse cell that a fine one covers."""
    corners = fine.points[fine.connectivity].reshape(fine.n_cells, -1, 2)
    low, high = corners.min(axis=1), corners.max(axis=1)
    rows = []
    for centre in coarse.centres:
        overlap = np.minimum(high, centre + CELL_SIZE / 2) - np.maximum(low, centre - CELL_SIZE / 2)
        area = overlap.clip(0).prod(axis=1)
        rows.append(sparse.csr_array(area[None] / area.sum()))
    return sparse.vstack(rows)


def coarsen(dataset: Dataset) -> Dataset:
    """Conservative averages over 1 mm cells, rounded."""
    mesh = coarse_mesh()
    shares = averaging(dataset.mesh, mesh)

    def packed(run: Run, name: str) -> Array:
        averages = np.stack([shares @ frame for frame in run.read(name)])
        # A power of two, so that the values end in zero bits, which compress.
        step = 2.0 ** np.floor(np.log2(np.ptp(averages) / LEVELS[name]))
        return np.asarray(np.round(averages / step) * step + 0.0, np.float32)

    runs = [
        replace(run, fields={name: packed(run, name) for name in LEVELS}, time_units="s")
        for run in dataset.runs
    ]
    return Dataset(mesh, runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path)
    parser.add_argument("sample", type=Path)
    paths = parser.parse_args()
    for split, strengths in FIELD_STRENGTHS.items():
        for b0 in strengths:
            if not (paths.scan / f"B0_{b0:g}.h5").exists():
                print(f"Simulating B0 = {b0:g} T", flush=True)
                simulate(paths.scan, b0, split)
    native.write_dataset(paths.sample, coarsen(native.read_dataset(paths.scan)), compress=True)


if __name__ == "__main__":
    main()

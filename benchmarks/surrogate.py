"""The surrogate against common interpolators, on the test runs of a scan with no toroidal axis.

    python benchmarks/surrogate.py [DATA]
    python benchmarks/surrogate.py SMITHERS/navier_stokes --train 12

The second form reads the backward step of mathLab's Smithers. Its runs are sorted by speed, that
many spread evenly over them train, and the rest test. The interpolators get the whole snapshots.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline, RBFInterpolator, make_interp_spline

from modescope.core import Dataset, Mesh, Run, fit_surrogate, open_dataset
from modescope.core.arrays import Array


def backward_step(folder: Path, train: int) -> Dataset:
    speeds = np.load(next(folder.glob("params*.npy")))[:, 0]
    vx, vy, p = np.split(np.load(next(folder.glob("snapshots*.npy"))), 3, axis=1)
    points, cells = np.load(folder / "coords.npy").T, np.load(folder / "triangles.npy")
    areas = np.abs(np.linalg.det(points[cells[:, 1:]] - points[cells[:, :1]])) / 2
    chosen = np.argsort(speeds)[np.linspace(0, len(speeds) - 1, train).round().astype(int)]
    runs = [
        Run(
            f"run_{i}",
            {"speed": float(speed)},
            np.zeros(1),
            {"v": np.column_stack([vx[i], vy[i]])[None], "p": p[i][None]},
            split="train" if i in chosen else "test",
        )
        for i, speed in enumerate(speeds)
    ]
    return Dataset(Mesh(points, cells, areas), runs)


def peer_weights(known: Array, wanted: Array) -> dict[str, Array]:
    """(test runs, training runs) for each interpolator; all are linear in the snapshots."""
    low, width, runs = known.min(axis=0), np.ptp(known, axis=0), np.eye(len(known))
    weights = {
        "thin-plate RBF": RBFInterpolator((known - low) / width, runs)((wanted - low) / width)
    }
    if known.shape[1] == 1:
        weights["cubic spline"] = CubicSpline(known[:, 0], runs)(wanted[:, 0])
        weights["linear"] = make_interp_spline(known[:, 0], runs, k=1)(wanted[:, 0])
    return weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default="sample:channel")
    parser.add_argument("--train", type=int)
    options = parser.parse_args()
    dataset = (
        backward_step(Path(options.data), options.train)
        if options.train
        else open_dataset(options.data)
    )
    start = time.perf_counter()
    model = fit_surrogate(dataset)
    print(f"fit: {time.perf_counter() - start:.1f} s")
    train, test = dataset.split("train"), dataset.split("test")
    peers = peer_weights(dataset.parameters(train), dataset.parameters(test))
    predictions = [model.predict(run.parameters) for run in test]
    for name, info in dataset.fields.items():
        known, truth = (np.array([run.read(name) for run in runs], float) for runs in (train, test))
        estimates = {"surrogate": np.array([run.read(name) for run in predictions])}
        estimates |= {label: np.tensordot(weights, known, 1) for label, weights in peers.items()}
        print(f"{name}: RMS error [{info.units}]", *(run.name for run in test if len(test) < 5))
        for label, estimate in estimates.items():
            errors = np.sqrt(((estimate - truth) ** 2).reshape(len(test), -1).mean(axis=1))
            shown = errors if len(test) < 5 else [errors.mean()]
            print(f"  {label:16}", *(f"{error:10.3g}" for error in shown))
        std = np.array([run.std[name][:] for run in predictions])
        varying = np.ptp(known, axis=0) > 0
        miss = np.abs(estimates["surrogate"] - truth)
        shares = [f"{100 * (miss <= k * std)[:, varying].mean():.0f}%" for k in (1, 2)]
        print("  within one and two standard deviations:", *shares)


if __name__ == "__main__":
    main()

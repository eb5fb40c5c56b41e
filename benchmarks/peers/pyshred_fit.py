"""PySHRED on a format 1 dataset, scored like `benchmarks/sensors.py`.

It runs in an environment of its own, and does not import Modescope:

    python -m venv peers && peers/bin/pip install torch==2.13.0 "setuptools<81" pyshred==1.1.0 h5py
    peers/bin/python benchmarks/peers/pyshred_fit.py DATA TRIPLETS.csv --count 5

Rank 20, 30 lags, split by run, otherwise PySHRED's defaults. Only `fit` is timed.
"""

import argparse
import copy
import json
import time
from pathlib import Path

import h5py
import numpy as np
import torch
from pyshred import SHRED, ParametricDataManager, ParametricSHREDEngine


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("triplets", type=Path)
    parser.add_argument("--count", type=int, default=5)
    parser.add_argument("--field", default="T")
    options = parser.parse_args()
    torch.set_num_threads(1)

    with h5py.File(options.data / "mesh.h5") as mesh:
        centres = mesh["points"][()][mesh["cells"][()]].mean(axis=1)
    paths = sorted(path for path in options.data.glob("*.h5") if path.name != "mesh.h5")
    runs = [h5py.File(path) for path in paths]
    splits = np.array([run.attrs["split"] for run in runs])
    tests = np.flatnonzero(splits == "test")

    reduced = ParametricDataManager(lags=30)
    reduced.train_indices = np.flatnonzero(splits == "train")
    reduced.val_indices, reduced.test_indices = np.flatnonzero(splits == "validation"), tests
    truths = {}
    for name in runs[0]["fields"]:
        values = np.stack([run["fields"][name][()] for run in runs])
        if name == options.field:
            sensed = values
        truths[name] = values[tests], values[reduced.train_indices].min()
        reduced.add_data(values, name, compress=20)

    for triplet in np.loadtxt(options.triplets, delimiter=",", skiprows=1)[: options.count]:
        cells = [((centres - at) ** 2).sum(axis=1).argmin() for at in triplet.reshape(-1, 2)]
        manager = copy.copy(reduced)
        manager.sensor_measurements = sensed[:, :, cells]
        training, validation, testing = manager.prepare()
        torch.manual_seed(0)
        model = SHRED(sequence_model="LSTM", decoder_model="MLP", latent_forecaster=None)
        # PySHRED keeps references to its best weights; copies let it return to its best epoch.
        model.state_dict = lambda live=model.state_dict: copy.deepcopy(live())
        start = time.process_time()
        model.fit(training, validation, verbose=False)
        seconds = time.process_time() - start
        with torch.no_grad():
            latent = model.eval().sequence(testing.X)
        if isinstance(latent, dict):
            latent = latent["final_hidden_state"]
        errors = {paths[run].stem: {} for run in tests}
        for name, estimate in ParametricSHREDEngine(manager, model).decode(latent).items():
            truth, lowest = truths[name]
            truth = truth.reshape(*truth.shape[:2], -1)
            missed = np.linalg.norm(estimate.reshape(truth.shape) - truth, axis=2)
            percent = 100 * (missed / np.linalg.norm(truth - lowest, axis=2)).mean(axis=1)
            for by_field, value in zip(errors.values(), percent, strict=True):
                by_field[name] = round(float(value), 2)
        print(json.dumps({"cpu_seconds": round(seconds, 1), "errors": errors}), flush=True)


if __name__ == "__main__":
    main()

"""PySensors' QR placement of three sensors, as a table for `benchmarks/sensors.py --compare`.

    peers/bin/pip install python-sensors h5py
    peers/bin/python benchmarks/peers/pysensors_qr.py DATA > qr.csv

QR pivoting on the first three SVD modes of the centred training snapshots.
"""

import argparse
from pathlib import Path

import h5py
import numpy as np
from pysensors import SSPOR
from pysensors.basis import SVD

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--field", default="T")
options = parser.parse_args()

files = [h5py.File(path) for path in sorted(options.data.glob("*.h5"))]
training = [file for file in files if file.attrs.get("split") == "train"]
snapshots = np.concatenate([file["fields"][options.field][()] for file in training])
model = SSPOR(SVD(n_basis_modes=3, random_state=0), n_sensors=3)
chosen = model.fit(snapshots - snapshots.mean(axis=0), quiet=True).get_selected_sensors()
with h5py.File(options.data / "mesh.h5") as mesh:
    positions = mesh["points"][()][mesh["cells"][()][chosen]].mean(axis=1)
print("x1,y1,x2,y2,x3,y3", ",".join(f"{value:.6f}" for value in positions.ravel()), sep="\n")

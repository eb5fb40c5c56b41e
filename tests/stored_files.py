"""Keeps what a release stores, with its answers, for all later releases to open.

    python tests/stored_files.py tests/data/stored-VERSION.tar.xz

Run it with that release installed, whenever what a file holds has changed.
"""

import os
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from driver import Driver
from helpers import stepped_mesh, wave_run
from torus import torus_mesh, torus_scan

from modescope import core
from modescope.gui.app import start


def answers(folder):
    """Every model's first and last predicted frames and their uncertainties, by name."""
    scan, torus = (core.open_dataset(folder / name) for name in ("scan", "torus"))
    found = {"scan": scan.runs[2].read("flow"), "torus": torus.runs[2].read("n")}
    for path in sorted(folder.glob("*.h5")):
        model = core.load_model(path)
        if hasattr(model, "sensors"):
            run = scan.split("test")[0]
            cells = [scan.mesh.nearest(sensor.position) for sensor in model.sensors]
            predicted = model.estimate(run.times, run.read("heat")[:, cells]).to_run()
        else:
            dataset = torus if model.mesh.toroidal else scan
            predicted = model.predict(dataset.split("test")[0].parameters)
        for group in ("fields", "std"):
            for name, frames in getattr(predicted, group).items():
                found[f"{path.stem} {group} {name}"] = frames[:][[0, -1]]
    return found


def write_models(folder):
    mesh = stepped_mesh(20, 4)
    runs = [wave_run(mesh, speed, 12) for speed in np.linspace(0.5, 0.7, 9).round(3)]
    core.write_dataset(folder / "scan", core.Dataset(mesh, runs), compress=True)
    core.write_dataset(folder / "torus", torus_scan(8, 1, 1, torus_mesh(12, 14, 4)))
    scan, torus = (core.open_dataset(folder / name) for name in ("scan", "torus"))
    reduction = core.Reduction.fit(scan, 6)
    study = core.SensorStudy(reduction, method="filter")
    groups = core.random_groups(study, 2)
    models = {
        "filter": study.fit_live(groups[0]),
        "ridge": core.SensorStudy(reduction, method="ridge").fit_live(groups[0]),
        "ensemble": core.fit_ensemble(study, groups, "live"),
        "plain-surrogate": core.fit_surrogate(scan),
        "toroidal-surrogate": core.fit_surrogate(torus),
        "mlp": core.fit_mlp(torus, rank=3),
    }
    for name, model in models.items():
        core.save_model(model, folder / f"{name}.h5")


def write_projects(folder):
    user = Driver(start()[1])
    user.open(folder / "scan")
    user.state.set_basis(True, 6)
    user.state.set_splits({"speed_0.525": "validation"})
    panel = user.panel("Sensors")
    user.settle()
    user.choose(panel.training.preset, "quick")
    user.drag_on(panel.maps.maps[1], panel.sensors.sensors[0].position, (0.3, 0.1))
    user.settle()
    core.save_model(panel.sensors.shred.model, folder / "shred.h5")
    shown = {"sensors": panel.maps.maps[1].values}
    user.window.document.save(folder / "sensors.modescope")
    user.settle()
    user.open(folder / "torus")
    user.panel("Parameters")
    user.state.set_view(field="Te", plane=2)
    user.settle()
    user.window.document.save(folder / "plasma.modescope")
    user.settle()
    user.close()
    return shown


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MODESCOPE_HOME"] = f"{scratch}/home"
        (folder := Path(scratch, "stored")).mkdir()
        write_models(folder)
        np.savez(folder / "shown.npz", **write_projects(folder))
        np.savez(folder / "answers.npz", **answers(folder))
        with tarfile.open(sys.argv[1], "x:xz") as archive:
            archive.add(folder, ".")

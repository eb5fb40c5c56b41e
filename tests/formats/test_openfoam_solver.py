"""Restarts that the real solver runs. Skipped unless OpenFOAM is on the PATH."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from helpers import cli

from modescope.core import export_state, open_dataset
from modescope.sample_data.channel_case import RHO, SOLVER, write_case

TRAINING, UNSEEN = (0.04, 0.07, 0.1, 0.14, 0.2), 0.12
SENSORS = [(0.045, 0.013), (0.085, 0.009), (0.125, 0.013)]
RESTART, END, CELL = 0.5, 0.8, 0.002


def solve(case, *programs):
    for program in programs:
        done = subprocess.run(
            program.split(), cwd=case, capture_output=True, text=True, timeout=120, check=False
        )
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    if not shutil.which(SOLVER):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs OpenFOAM on the PATH")
    write_case(case := tmp_path_factory.mktemp("truth") / "case", UNSEEN, CELL, end=END)
    solve(case, "blockMesh", SOLVER)
    return case


def departure(run, true, field):
    """The error at the end, relative to the true field's variation in space."""
    last = true.frame(field, -1)
    return np.linalg.norm(run.frame(field, -1) - last) / np.linalg.norm(last - last.mean(axis=0))


@pytest.mark.parametrize("density", [RHO, None])
def test_an_exact_state_runs_on_as_the_original(truth, tmp_path, density):
    dataset = open_dataset(
        truth, stop=RESTART, fields=None if density else ["T", "U"], density=density
    )
    export_state(tmp_path / "on", dataset.mesh, dataset.runs[0], "openfoam", template=truth)
    solve(tmp_path / "on", SOLVER)
    run, true = open_dataset(tmp_path / "on").runs[0], open_dataset(truth).runs[0]
    errors = [departure(run, true, field) for field in ("T", "U")]
    print("exact state:", errors)
    assert run.times[[0, -1]].tolist() == [RESTART, END]
    assert max(errors) < 0.02


def test_it_runs_on_from_three_sensors_at_an_unseen_field(truth, tmp_path):
    for b0 in TRAINING:
        write_case(case := tmp_path / "scan" / f"B0_{b0}", b0, CELL, end=RESTART)
        shutil.copytree(truth / "constant/polyMesh", case / "constant/polyMesh")
        solve(case, SOLVER)
    data, model, log, restart = (tmp_path / name for name in ("data", "model.h5", "log.csv", "on"))
    dataset = open_dataset(truth)
    true, cells = dataset.runs[0], [dataset.mesh.nearest(sensor) for sensor in SENSORS]
    rows = np.column_stack([true.times, true.read("T")[:, cells]])[true.times <= RESTART]
    np.savetxt(log, rows, delimiter=",", header="time,T1,T2,T3", comments="")
    sensors = [word for x, y in SENSORS for word in ("--sensor", f"T@{x},{y}")]
    for command in (
        ["convert", tmp_path / "scan", "--density", RHO, "--remove-hydrostatic", "-o", data],
        ["fit", data, "--model", "live", *sensors, "-o", model],
        ["export", model, "--readings", log, "--format", "openfoam", "--template", truth,
         "-o", restart],
    ):  # fmt: skip
        assert (result := cli(*command)).status == 0, result.err
    solve(restart, SOLVER)
    run = open_dataset(restart).runs[0]
    errors = [departure(run, true, field) for field in ("T", "U")]
    # The yardstick: the true state itself, had the solver not moved it on.
    standing = [departure(open_dataset(truth, stop=RESTART).runs[0], true, f) for f in ("T", "U")]
    print("from sensors:", errors, "standing still:", standing)
    assert run.times[[0, -1]].tolist() == [RESTART, END]
    assert max(errors) < 0.03 and all(np.less(errors, np.divide(standing, 5)))


def test_it_restarts_on_a_finer_mesh(truth, tmp_path):
    write_case(fine := tmp_path / "fine", UNSEEN, CELL / 2, end=RESTART + 0.05)
    solve(fine, "blockMesh")
    coarse = open_dataset(truth, stop=RESTART)
    export_state(tmp_path / "on", coarse.mesh, coarse.runs[0], "openfoam", template=fine)
    solve(tmp_path / "on", SOLVER)
    finer, true = open_dataset(tmp_path / "on"), open_dataset(truth, stop=RESTART + 0.05).runs[0]
    assert finer.mesh.n_cells > 4 * coarse.mesh.n_cells * 0.9
    parents = [coarse.mesh.nearest(centre) for centre in finer.mesh.centres]
    heat = finer.runs[0].frame("T", -1)
    assert heat.min() >= 550 and heat.max() <= 650
    assert np.corrcoef(heat, true.frame("T", -1)[parents])[0, 1] > 0.9


@pytest.mark.parametrize("binary", [False, True])
def test_collated_ranks_give_the_same_values(truth, tmp_path, binary):
    write_case(tmp_path, UNSEEN, CELL, end=0.01, every=0.01, binary=binary)
    solve(tmp_path, "blockMesh", SOLVER, "decomposePar -time 0: -fileHandler collated")
    whole = open_dataset(tmp_path).runs[0].read("U")
    shutil.rmtree(tmp_path / "0.01")
    np.testing.assert_array_equal(open_dataset(tmp_path).runs[0].read("U"), whole)

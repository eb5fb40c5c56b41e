"""The shipped plasma sample, and the command that makes it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import skew

from modescope.core import open_dataset
from modescope.core.errors import ModescopeError
from modescope.core.formats.native import write_mesh
from modescope.sample_data.edge_solver.machine import SAMPLE_MACHINE, Machine
from modescope.sample_data.edge_solver.simulation import STEADY_DRIFT, Simulation
from modescope.sample_data.edge_solver.states import FIELDS, is_solver_mesh
from modescope.sample_data.make_plasma import cases, make_scan, rounded

MIDPLANE = SAMPLE_MACHINE.outer_midplane


@pytest.fixture(scope="module")
def sample():
    return open_dataset("sample:plasma")


def test_the_sample_is_the_scan_that_the_command_makes(sample):
    stored = {run.name: (run.split, run.parameters, run.attributes["seed"]) for run in sample.runs}
    assert stored == {case.name: case[1:] for case in cases()}
    assert is_solver_mesh(sample.mesh) and list(sample.fields) == list(FIELDS)
    assert sum(path.stat().st_size for path in sample.paths) < 35e6
    assert max(run.attributes["steady_drift"] for run in sample.runs) < STEADY_DRIFT


def test_test_runs_lie_inside_and_outside_the_training_range(sample):
    train, test = (sample.parameters(sample.split(name)) for name in ("train", "test"))
    inside = ((test >= train.min(axis=0)) & (test <= train.max(axis=0))).all(axis=1)
    assert (len(train), len(test), inside.sum()) == (26, 17, 10)


def test_every_run_has_a_quiet_core_and_blobs_outside(sample):
    psi_n = sample.mesh.psi_n
    separatrix = MIDPLANE[np.abs(psi_n[MIDPLANE] - 1).argmin()]
    outboard = (psi_n > 1.05) & (psi_n < 1.25) & (sample.mesh.centres[:, 0] > 550)
    for run in sample.runs:
        n, mean, sigma = run.frame("n", 0), run.mean["n"][:], run.fluctuation["n"][:]
        assert n.min() > 0
        assert 0.2 < sigma[separatrix] / mean[separatrix] < 0.7, run.name
        assert sigma[MIDPLANE[0]] / mean[MIDPLANE[0]] < 0.05, run.name
        assert skew((n / mean)[:, outboard], axis=None) > 0, run.name


def test_collisions_lower_the_core_density(sample):
    runs = {run.name: run for run in sample.runs}
    core = [runs[name].mean["n"][:][MIDPLANE[0]] for name in ("test_01", "test_02", "test_03")]
    assert core[0] > 1.1 * core[1] > 1.21 * core[2]


def test_a_stored_state_is_steady_in_this_solver(sample):
    pytest.importorskip("numba")
    run = next(run for run in sample.runs if run.name == "test_02")
    simulation = Simulation(start=run.path)
    mean, _ = simulation.advance(10).means()
    for name in ("n", "Te", "Ti"):
        stored = run.mean[name][:]
        assert np.linalg.norm(mean[name] - stored) < 0.06 * np.linalg.norm(stored)


@given(st.floats(-(2.0**60), 2.0**60, width=32, allow_subnormal=False), st.integers(4, 12))
def test_rounding_keeps_the_promised_bits(value, bits):
    result = rounded({"x": np.float32([value])}, bits)["x"]
    assert result.dtype == np.float32
    assert abs(float(result[0]) - value) <= abs(value) * 2.0**-bits


def test_a_scan_resumes_but_not_in_another_dataset(tmp_path):
    (tmp_path / "train_01.h5").write_text("finished earlier")
    make_scan(tmp_path, cases()[:1])
    assert (tmp_path / "train_01.h5").read_text() == "finished earlier"
    write_mesh(tmp_path / "mesh.h5", Machine(spacing=4.0).mesh, overwrite=True)
    with pytest.raises(ModescopeError, match="another mesh"):
        make_scan(tmp_path, cases()[:1])

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from modescope.core.errors import Cancelled, ModescopeError
from modescope.core.formats.native import write_run
from modescope.sample_data.edge_solver.machine import PLANES, SAMPLE_MACHINE, Machine
from modescope.sample_data.edge_solver.simulation import Simulation

PARAMETERS = {"nu0": 0.5, "s_n0": 0.3, "s_T0": 0.15}


@pytest.fixture(scope="module")
def start(coarse):
    simulation = Simulation(PARAMETERS, machine=coarse)
    return simulation.snapshot(simulation.advance(5))


def changed(run, **fields):
    return replace(run, fields={**run.fields, **fields})


def test_particles_balance():
    pytest.importorskip("numba")
    simulation = Simulation(PARAMETERS)
    simulation.advance(8)
    content = simulation.history.particles * simulation.plasma.fields()["n"].size
    injected = 8 * PLANES * 0.3 * SAMPLE_MACHINE.particle_source.sum()
    assert simulation.plasma.absorbed > injected / 2
    gained = injected - simulation.plasma.absorbed
    assert content[-1] - content[0] == pytest.approx(gained, abs=1e-5 * injected)


def test_a_seed_fixes_the_run(coarse):
    runs = [Simulation(PARAMETERS, seed=seed, machine=coarse) for seed in (1, 1, 2)]
    for simulation in runs:
        simulation.advance(1)
    first, again, other = (simulation.plasma.fields()["phi"] for simulation in runs)
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_restart_from_a_file_continues_the_run(coarse, tmp_path):
    unbroken = Simulation(PARAMETERS, machine=coarse)
    unbroken.advance(3)
    write_run(tmp_path / "state.h5", unbroken.snapshot(), coarse.mesh)
    resumed = Simulation(start=tmp_path / "state.h5", machine=coarse)
    assert resumed.parameters == PARAMETERS
    unbroken.advance(1)
    resumed.advance(1)
    for name, expected in unbroken.plasma.fields().items():
        difference = resumed.plasma.fields()[name] - expected
        assert np.abs(difference).max() < 1e-3 * np.abs(expected).max(), name


def test_averages_are_those_of_the_reported_frames(coarse, start):
    simulation, frames = Simulation(start=start, machine=coarse), []
    averages = simulation.advance(2, lambda _: frames.append(simulation.plasma.fields()["n"]))
    run = simulation.snapshot(averages)
    assert len(frames) == 8
    np.testing.assert_allclose(run.mean["n"], np.mean(frames, axis=(0, 1)), rtol=1e-5)
    np.testing.assert_allclose(run.fluctuation["n"], np.std(frames, axis=1).mean(0), rtol=1e-4)


def test_an_imperfect_state_is_repaired_and_runs(coarse, start):
    n = start.fields["n"].copy()
    n[..., :40] = -0.1
    rough = np.random.default_rng(0).normal(0, 1, n.shape)
    fields = {**start.fields, "n": n, "phi": rough}
    del fields["Omega"]
    simulation = Simulation(start=replace(start, fields=fields), machine=coarse)
    simulation.advance(2)
    assert simulation.notes == ("n was raised to 0.003 in 320 cells of the starting state.",)
    assert np.median(simulation.plasma.fields()["n"][:, :40]) > 0.01
    assert n.min() < 0


@pytest.mark.parametrize("name", ["phi", "v_par_i", "Te"])
def test_an_unstable_run_stops_with_a_message(coarse, start, name):
    wild = changed(start, **{name: start.fields[name] * 1e8})
    with pytest.raises(ModescopeError, match=r"went unstable at t = .*smoother state"):
        Simulation(start=wild, machine=coarse).advance(2)


def test_bad_starts_name_their_cause(coarse, start, tmp_path):
    write_run(tmp_path / "other.h5", start, replace(coarse, spacing=16.0).mesh)
    without_te = {name: values for name, values in start.fields.items() if name != "Te"}
    for bad, message in [
        (tmp_path / "other.h5", "other.h5 is not on the solver's mesh"),
        (tmp_path / "absent.h5", "no such file"),
        (replace(start, fields=without_te), "lacks the field Te"),
        (changed(start, n=np.log(start.fields["n"] / 10)), "not its logarithm"),
        (changed(start, phi=start.fields["phi"] * np.nan), "NaN"),
        (replace(start, parameters={"nu0": 0.5}), "s_n0 is missing"),
        (replace(start, parameters={**PARAMETERS, "nu0": -1.0}), "nu0 is -1"),
    ]:
        with pytest.raises(ModescopeError, match=message):
            Simulation(start=bad, machine=coarse)
    with pytest.raises(ModescopeError, match=r"needs one of \(8, 6912\)"):
        Simulation(start=start, machine=SAMPLE_MACHINE)


def test_progress_can_cancel(coarse):
    def cancel(step):
        if step.detail.times[-1] >= 1:
            raise Cancelled

    simulation = Simulation(PARAMETERS, machine=coarse)
    with pytest.raises(Cancelled):
        simulation.advance(100, cancel)
    assert simulation.time == 1


def test_without_numba_the_package_imports_and_says_what_to_install():
    script = (
        "import sys; sys.modules['numba'] = None\n"
        "from modescope.sample_data.edge_solver import settling\n"
        f"settling.Simulation({PARAMETERS})"
    )
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert "pip install '.[solver]'" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("shape", [(70, 96), (72, 100), (0, 8), (320, 240)])
def test_grids_that_the_kernels_cannot_index_are_refused(shape):
    with pytest.raises(ModescopeError, match="cannot use"):
        Machine(*shape)

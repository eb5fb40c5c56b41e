import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modescope.sample_data.edge_solver.history import INTERVAL, History
from modescope.sample_data.edge_solver.settling import HOLD, WINDOW, Band, verify_restart
from modescope.sample_data.edge_solver.simulation import QUANTITIES, Simulation, block_drift

TIMES = np.arange(0, 200 + INTERVAL, INTERVAL)
ONE = np.ones_like(TIMES)


def history(**factors):
    n, te, particles, energy = (factors.get(name, ONE) for name in QUANTITIES)
    profile = np.array([3.0, 2.0, 0.5])
    return History(
        TIMES, profile, np.outer(n, profile), np.outer(te, profile), particles, energy, ONE
    )


@given(name=st.sampled_from(QUANTITIES), tau=st.floats(3, 30), gap=st.sampled_from([-0.8, 0.5]))
def test_an_exponential_settles_when_calculus_says(name, tau, gap):
    relaxing = history(**{name: 1 + gap * np.exp(-TIMES / tau)})
    expected = tau * np.log(abs(gap) / 0.05) + WINDOW / 2
    assert Band.around(history()).settling_time(relaxing) == pytest.approx(expected, abs=0.3)


def test_passing_through_the_band_is_not_settling():
    band = Band.around(history())
    assert band.settling_time(history()) == WINDOW
    assert band.settling_time(history(energy=ONE + ((TIMES > 20) & (TIMES <= 25)))) == 25 + WINDOW
    assert band.settling_time(history(particles=1 + 0.2 * np.sin(TIMES / 5))) is None


def test_the_band_holds_the_steady_turbulence_but_not_an_offset():
    first, second = 1 + np.random.default_rng(0).normal(0, 0.06, (2, len(TIMES)))
    band = Band.around(history(energy=first))
    assert band.width["energy"] == pytest.approx(3.2 * 0.03, rel=0.15)
    assert band.settling_time(history(energy=second)) < 20
    assert band.settling_time(history(energy=1.1 * second)) is None


def test_drift_compares_the_last_two_blocks():
    assert block_drift(history(Te=ONE + (TIMES <= 80))) == 0
    assert block_drift(history(Te=ONE + 0.1 * (TIMES <= 140))) == pytest.approx(0.1)


def test_a_steady_state_settles_sooner_than_a_flat_one(coarse):
    parameters = {"nu0": 1.0, "s_n0": 0.3, "s_T0": 0.15}
    steady = Simulation(parameters, seed=5, machine=coarse).run_to_steady_state()
    reports = []
    result = verify_restart(steady, machine=coarse, progress=lambda p: reports.append(p.fraction))
    assert result.speedup > 2
    assert result.restart.times[-1] == result.restart_time + HOLD
    assert reports == sorted(reports) and reports[-1] <= 1

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modescope.core.models.parametric.kriging import SMOOTHNESS, Kernels, Kriging
from modescope.core.models.parametric.space import warp
from modescope.core.models.parametric.tuning import tune


def kernel(order=2.5, noise=1e-3):
    one = np.ones(1)
    lengths, bends, direction = np.array([[[0.6, 0.9]], [[0.7, 5]], [[1, -2]]])
    return Kernels(order * one, lengths, bends, direction, one, noise * one, one)


@given(st.integers(0, 10_000), st.sampled_from(SMOOTHNESS))
def test_weights_solve_the_ordinary_kriging_system(seed, order):
    random = np.random.default_rng(seed)
    inputs, query, kernels = random.random((9, 2)), random.random(2), kernel(order)
    system = np.ones((10, 10))
    system[:9, :9], system[9, 9] = kernels(inputs, inputs)[0] + 2e-3 * np.eye(9), 0
    right = np.append(kernels(inputs, query[None])[0, :, 0], 1)
    solution = np.linalg.solve(system, right)
    kriging = Kriging(inputs, kernels)
    assert kriging.weights(query) == pytest.approx(solution[:9], abs=1e-8)
    variance = kernels(query[None], query[None]).item() + 2e-3 - solution @ right
    assert kriging.covariance(query[None]).item() == pytest.approx(variance, rel=1e-6)


@given(st.integers(0, 10_000))
def test_left_out_weights_equal_a_refit_without_the_run_and_its_repeat(seed):
    inputs = np.random.default_rng(seed).random((8, 2))
    inputs[5] = inputs[2]
    weights = Kriging(inputs, kernel()).left_out_weights()
    for run in (0, 2):
        others = (inputs != inputs[run]).any(axis=1)
        refit = Kriging(inputs[others], kernel()).weights(inputs[run])
        assert weights[run, others] == pytest.approx(refit, abs=1e-8)
        assert weights[run, ~others] == pytest.approx(0, abs=1e-9)


@given(st.floats(1e-6, 1e3))
def test_the_warp_rises_everywhere_and_keeps_the_ends(bend):
    assert (np.diff(warp(np.linspace(-3, 4, 200), np.array(bend))) > 0).all()
    assert warp(np.array([0.0, 1.0]), np.array(bend)) == pytest.approx([0, 1])


def test_tuning_interpolates_clean_runs_and_averages_noisy_ones():
    random = np.random.default_rng(0)
    inputs = np.linspace(0, 1, 30)[:, None]
    clean = np.sin(2 * inputs + np.linspace(0, 3, 200))
    noisy = clean + 0.1 * random.standard_normal(clean.shape)
    for runs, limit in ((clean, 1e-5), (noisy, 0.05)):
        weights = Kriging(inputs, tune(inputs, np.array([10.0]), [runs])).weights(inputs[13])
        assert np.std(weights @ runs - clean[13]) < limit

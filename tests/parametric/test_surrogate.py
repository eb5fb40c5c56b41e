"""The surrogate on data with no toroidal axis."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import stepped_mesh, wave_run, wave_scan
from scipy.interpolate import CubicSpline
from scipy.stats import qmc

from modescope.core import Dataset, Mesh, ModescopeError, Run, fit_mlp, fit_surrogate

MESH = Mesh.rectilinear(np.linspace(0, 1, 61), np.arange(2.0))
X = MESH.centres[:, 0]


def steady(function, scan):
    runs = [
        Run(f"r{i}", p, np.array([100.0 + i]), {"f": function(**p)[None]}, split="train")
        for i, p in enumerate(scan)
    ]
    return Dataset(MESH, runs)


def error(estimate, truth):
    return np.linalg.norm(estimate - truth) / np.linalg.norm(truth)


def test_a_transient_with_a_vector_field_is_predicted_between_runs():
    scan = wave_scan()
    run, truth = fit_surrogate(scan).predict({"speed": 0.77}), wave_run(scan.mesh, 0.77)
    assert run.times == pytest.approx(truth.times)
    assert error(run.read("heat") - 600, truth.read("heat") - 600) < 0.1
    assert error(run.read("flow"), truth.read("flow")) < 0.01
    assert run.std["flow"][:].shape == truth.read("flow").shape
    assert run.notes == ()


def test_zero_negative_constant_and_repeated_parameters():
    def f(a, b, mass):
        return np.sin(2 * X + a) + b * X**2

    scan = [{"a": a, "b": b, "mass": 2.0} for a in (-1, -0.5, 0, 0.5, 1) for b in (-3.0, -2, 0)]
    model = fit_surrogate(steady(f, scan + scan[:3]))
    run = model.predict({"A": 0.2, "b": -1})
    assert error(run.frame("f", 0), f(0.2, -1, 2)) < 2e-3
    assert run.parameters == {"a": 0.2, "b": -1, "mass": 2}
    assert "ignores" in model.predict({"a": 0, "b": -1, "mass": 3}).notes[0]


def test_a_power_law_over_six_decades_stays_accurate_and_positive():
    def f(rate):
        return 1e19 * rate**-0.7 * np.exp(-X * (3 + np.log10(rate) / 2))

    model = fit_surrogate(steady(f, [{"rate": rate} for rate in np.logspace(-3, 3, 8)]))
    for rate in (0.003, 400):
        assert error(model.mean("f", {"rate": rate}).value, f(rate)) < 1e-3
    assert model.predict({"rate": 1e6}).frame("f", 0).min() > 0


def test_a_change_of_regime_along_a_dimensionless_group_is_followed():
    def f(a, b, c):
        return (2 + np.tanh(np.log(a * b / c))) * np.cos(X) + 0.1 * b * X

    points = 0.1 + 0.9 * qmc.Halton(3, seed=0).random(50)
    model = fit_surrogate(steady(f, [dict(zip("abc", p, strict=True)) for p in points[:26]]))
    estimates = [model.mean("f", dict(zip("abc", p, strict=True))).value for p in points[26:]]
    # Kernels with one length for each parameter and no direction miss by about 2% here.
    assert np.median([error(e, f(*p)) for e, p in zip(estimates, points[26:], strict=True)]) < 5e-3


def test_two_runs_give_the_line_between_them():
    model = fit_surrogate(steady(lambda a: a * X - 1, [{"a": 1.0}, {"a": 3.0}]))
    estimate = model.mean("f", {"a": 1.5})
    assert estimate.value == pytest.approx(1.5 * X - 1, abs=5e-3)
    assert np.isfinite(estimate.std).all()


def test_two_runs_do_not_claim_to_know_what_lies_between_them():
    model = fit_surrogate(steady(lambda a: np.exp(-a * X), [{"a": 1.0}, {"a": 2.0}]))
    estimate = model.mean("f", {"a": 1.5})
    assert (np.abs(estimate.value - np.exp(-1.5 * X)) < 2 * estimate.std).all()


def test_few_runs_in_eight_parameters_do_not_flatter_the_reported_error():
    def f(**parameters):
        p = np.array(list(parameters.values()))
        return np.sin(p) / np.arange(1, 9) @ np.cos(np.arange(1, 9)[:, None] * X) + p[0] * p[1] * X

    points = 2 * qmc.LatinHypercube(8, seed=0).random(56) - 1
    scan = [dict(zip("abcdefgh", point, strict=True)) for point in points]
    model = fit_surrogate(steady(f, scan[:16]))
    estimates = [model.mean("f", p) for p in scan[16:]]
    misses = np.array([e.value - f(**p) for e, p in zip(estimates, scan[16:], strict=True)])
    actual = np.sqrt((misses**2).mean(axis=1)).mean()
    assert 0.5 < model.cross_validation["f"].misses.mean() / actual < 2.5
    assert (np.abs(misses) < 2 * np.array([e.std for e in estimates])).mean() > 0.8


def test_a_scan_of_one_parameter_at_a_time_cannot_speak_for_two():
    base = {"a": 1.0, "b": 2.0, "c": 3.0}
    scan = [base, *(base | {name: base[name] + step} for name in base for step in (-1, 1))]
    space = fit_surrogate(steady(lambda a, b, c: a * b * X + c, scan)).space
    assert not space.warnings(base | {"b": 2.6})
    assert "changes a and c together" in space.warnings(base | {"a": 1.3, "c": 2.7})[0]


@pytest.mark.parametrize("fit, tolerance", [(fit_surrogate, 1e-3), (fit_mlp, 0.1)])
def test_a_steady_solver_gives_its_converged_states_however_long_each_took(fit, tolerance):
    runs = []
    for number, a in enumerate(np.linspace(1, 3, 7)):
        iterations = np.array([*range(100, 230 + 95 * number, 100), 231.0 + 95 * number])
        frames = np.outer(1 - np.exp(-10 * iterations / iterations[-1]), np.sin(a * X))
        runs.append(Run(f"r{number}", {"a": a}, iterations, {"f": frames}, split="train"))
    run = fit(Dataset(MESH, runs)).predict({"a": 1.2})
    assert len(run.times) == 1 and error(run.frame("f", 0), np.sin(1.2 * X)) < tolerance


def test_a_field_that_never_changes_is_returned_as_it_is():
    model = fit_surrogate(steady(lambda a: 0 * X + 7, [{"a": float(a)} for a in range(6)]))
    estimate = model.mean("f", {"a": 2.5})
    assert estimate.value == pytest.approx(7)
    assert estimate.std.max() < 1e-6
    assert len(model.summary()) == 3


def test_uncertainty_covers_noisy_runs_and_grows_outside_the_box():
    random = np.random.default_rng(3)

    def f(a, b):
        return (1 + a) * np.cos(3 * X * (1 + b / 2)) + 0.03 * random.standard_normal(len(X))

    points = qmc.Halton(2, seed=1).random(24)
    model = fit_surrogate(steady(f, [{"a": a, "b": b} for a, b in points]))
    scores = []
    for a, b in random.uniform(0.1, 0.9, (30, 2)):
        estimate = model.mean("f", {"a": a, "b": b})
        scores.append((estimate.value - f(a, b)) / estimate.std)
    assert 0.75 < np.std(scores) < 1.25
    inside, outside = (model.mean("f", {"a": a, "b": 0.5}).std.mean() for a in (0.5, 3))
    assert outside > 2 * inside


def test_the_suggested_run_fills_the_hole_in_the_scan():
    values = [0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.85, 0.9, 0.95, 1]
    model = fit_surrogate(steady(lambda a: np.sin(9 * a * X), [{"a": a} for a in values]))
    assert 0.4 < model.suggest()["a"] < 0.75


def test_a_corner_that_the_scan_never_visited_is_an_extrapolation():
    scan = [{"a": t, "b": t + 0.01 * (-1) ** i} for i, t in enumerate(np.linspace(0, 1, 9))]
    model = fit_surrogate(steady(lambda a, b: a * X + b, scan))
    assert not model.space.warnings({"a": 0.44, "b": 0.44})
    assert "no training run is near" in model.space.warnings({"a": 0.05, "b": 0.95})[0]


def test_a_killed_run_and_other_output_times_cost_no_frames():
    mesh = stepped_mesh()
    speeds = np.linspace(0.5, 0.8, 9)
    runs = [wave_run(mesh, speed, 90 - 10 * (i % 3), "train") for i, speed in enumerate(speeds)]
    cut = {name: values[:20] for name, values in runs[4].fields.items()}
    runs[4] = replace(runs[4], times=runs[4].times[:20], fields=cut)
    run = fit_surrogate(Dataset(mesh, runs), ["flow"]).predict({"speed": 0.66})
    assert error(run.read("flow"), wave_run(mesh, 0.66, 90).read("flow")) < 3e-3
    assert runs[4].name in run.notes[0]


@pytest.mark.parametrize(
    "parameters, words",
    [
        ({}, "No value was given for a"),
        ({"a": 1, "c": 1}, "no parameter"),
        ({"a": np.nan}, "finite"),
    ],
)
def test_bad_queries_name_the_cause(parameters, words):
    model = fit_surrogate(steady(lambda a: a * X, [{"a": 1.0}, {"a": 2.0}]))
    with pytest.raises(ModescopeError, match=words):
        model.predict(parameters)


@pytest.mark.parametrize("scan, words", [([{}] * 3, "no parameters"), ([{"a": 1.0}] * 3, "never")])
def test_a_scan_that_scans_nothing_is_refused(scan, words):
    with pytest.raises(ModescopeError, match=words):
        fit_surrogate(steady(lambda **_: X, scan))


def test_it_beats_a_spline_on_the_backward_step(shared_data):
    folder = shared_data / "public/smithers/navier_stokes"
    speeds = np.load(folder / "params_first200.npy")[:, 0]
    pressure = np.load(folder / "snapshots_first200_f32.npy").reshape(200, 3, -1)[:, 2]
    cells = np.load(folder / "triangles.npy")
    mesh = Mesh(np.load(folder / "coords.npy").T, cells, np.ones(len(cells)))
    train = np.argsort(speeds)[np.linspace(0, 199, 12).astype(int)]
    runs = [
        Run(f"r{i}", {"u": speeds[i]}, np.zeros(1), {"p": pressure[i][None]}, split="train")
        for i in train
    ]
    model = fit_surrogate(Dataset(mesh, runs))
    predicted = np.array([model.mean("p", {"u": speed}).value for speed in speeds[::5]])
    spline = CubicSpline(speeds[train], pressure[train])(speeds[::5])
    assert error(predicted, pressure[::5]) < 0.5 * error(spline, pressure[::5])

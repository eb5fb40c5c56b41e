import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import wave_scan
from hypothesis import given
from hypothesis import strategies as st
from sensing.scans import POSITIONS, TIMES, front, gain, line, make, study_of, triplet

from modescope.core import (
    Dataset,
    ModescopeError,
    Reduction,
    Sensor,
    SensorStudy,
    load_model,
    open_dataset,
    save_model,
    write_dataset,
)
from modescope.core.data.frames import cache
from modescope.core.models.sensing import probes
from modescope.core.models.sensing.interpolation import Axis, Spline, stencils, time_shift
from modescope.core.models.sensing.sensor import sensor_names
from modescope.core.models.sensing.summaries import true_summary

KINDS = {
    "line": "filter",
    "3-D": "filter",
    "points": "filter",
    "own clocks": "filter",
    "three runs": "filter",
    "no parameters": "filter",
    "repeats": "filter",
    "two parameters": None,
    "own lengths": "ridge",
    "two runs": "ridge",
    "steady": "ridge",
    "turbulent": "ridge",
    "one run": "ridge",
}


def case(kind="line", **options):
    study = study_of(kind)
    model, run = study.fit_live(triplet(study, **options)), study.dataset.split("test")[0]
    return study, model, run, study.readings(run, model.sensors, noisy=True)


def rms(estimate, run, rows=slice(None), frames=slice(None)):
    found = estimate.to_run().read("heat")[rows]
    return np.sqrt(np.mean((found - run.read("heat")[frames]) ** 2))


@pytest.mark.parametrize("kind", KINDS)
def test_every_shape_of_data_is_estimated_saved_and_streamed(kind, tmp_path):
    study, model, run, readings = case(kind, noise=0.3)
    assert KINDS[kind] in (model.method.name, None)
    assert gain(study, model) < 0.3

    untouched = readings.copy()
    estimate = model.estimate(run.times, readings)
    assert not estimate.flags
    np.testing.assert_array_equal(readings, untouched)

    save_model(model, tmp_path / "model.h5")
    loaded = load_model(tmp_path / "model.h5")
    again = loaded.estimate(run.times, readings)
    np.testing.assert_allclose(again.frame("heat", -1), estimate.frame("heat", -1), atol=1e-3)
    np.testing.assert_allclose(again.std("heat", -1), estimate.std("heat", -1), rtol=1e-3)

    # Row by row there is no future to look at, so this also shows causality.
    stream = loaded.stream()
    stepped = [stream.step(*row).states[0] for row in zip(run.times, readings, strict=True)]
    np.testing.assert_allclose(stepped, estimate.states, atol=2e-3 * np.abs(estimate.states).max())


def test_runs_that_start_at_different_times_or_stop_early_still_get_the_filter():
    mesh = study_of("line").dataset.mesh
    runs = [replace(run, times=run.times + 7 * n) for n, run in enumerate(line(mesh.centres))]
    runs.append(front(mesh.centres, 0.85, times=TIMES[:12], split="train"))
    study = SensorStudy(Reduction.fit(Dataset(mesh, runs), 30))
    model, run = study.fit_live(triplet(study, noise=0)), study.dataset.split("test")[0]
    assert model.method.name == "filter" and "1 of 10" in study.notes[0]
    assert rms(model.estimate(run.times, study.readings(run, model.sensors)), run) < 0.8


def test_with_several_parameters_the_better_method_is_taken():
    chosen = study_of("two parameters")
    both = [SensorStudy(chosen.reduction, method=method) for method in ("filter", "ridge")]
    gains = [gain(study, study.fit_live(triplet(study))) for study in (chosen, *both)]
    assert gains[0] == pytest.approx(min(gains[1:])) and max(gains) < 0.4


def test_test_runs_never_reach_a_model():
    data = make("line")
    spoilt = [
        replace(run, fields={f: 2 * v for f, v in run.fields.items()})
        if run.split == "test"
        else run
        for run in data.runs
    ]
    _, model, run, readings = case()
    other = SensorStudy(Reduction.fit(Dataset(data.mesh, spoilt), 30)).fit_live(model.sensors)
    one, two = (each.estimate(run.times, readings) for each in (model, other))
    np.testing.assert_array_equal(one.states, two.states)
    np.testing.assert_array_equal(one.std("p", 30), two.std("p", 30))


def test_scores_match_errors_taken_from_the_fields():
    study, model, run, _ = case()
    estimate, weights = study.estimate(model, run), study.dataset.mesh.weights()
    found, truth = estimate.to_run().read("heat"), run.read("heat")
    score = study.score(run, estimate)["heat"]
    expected = np.sqrt(np.average((found - truth) ** 2, axis=1, weights=weights))
    np.testing.assert_allclose(score.errors.physical, expected, atol=2e-3)
    np.testing.assert_allclose(score.mean, np.average(found, axis=1, weights=weights), atol=2e-3)
    assert (score.floor.physical <= score.errors.physical + 1e-6).all()


@pytest.mark.parametrize("kind", ["line", "turbulent"])
def test_error_bars_cover_about_nine_in_ten(kind):
    study, model, _, _ = case(kind, noise=0.5)
    covered = []
    for seed, run in enumerate(study.dataset.split("test") * 4):
        estimate = study.estimate(model, run, study.readings(run, model.sensors, True, seed))
        for row in range(seed, len(run.times), 5):
            error = np.abs(estimate.frame("heat", row) - run.frame("heat", row))
            covered.append(error <= 1.645 * estimate.std("heat", row))
    assert 0.82 < np.mean(covered) < 0.96


def test_the_parameter_interval_narrows_onto_the_truth_and_a_known_value_helps():
    study, model, run, readings = case(noise=0.5)
    found = model.estimate(run.times, readings).parameters["speed"]
    assert found.high[-1] - found.low[-1] < 0.1 * (found.high[0] - found.low[0])
    assert found.value[-1] == pytest.approx(0.665, abs=0.01)
    blind, told = (study.estimate(model, run, readings, known) for known in (None, run.parameters))
    errors = [study.score(run, each)["p"].errors.physical[:8].mean() for each in (blind, told)]
    assert errors[1] < 0.1 * errors[0]
    with pytest.raises(ModescopeError, match="speed"):
        model.estimate(run.times, readings, {"B0": 1})


def test_summaries_match_the_analytic_pressure_drop_and_the_peak():
    study, model, run, readings = case(noise=0.1)
    peak, drop = model.estimate(run.times, readings).summaries
    assert (peak.kind, peak.units, drop.kind, drop.units) == ("peak", "K", "drop", "Pa")
    exact = 50 * 0.665**2 * (1.1 * (2.1 - 0.025) - (2.1 - 1.975))
    assert true_summary(study.space, run, "p")[-1] == pytest.approx(exact, rel=1e-3)
    assert abs(drop.value[-1] - exact) < max(0.01 * exact, 3 * drop.std[-1])
    assert drop.std[-1] < 0.1 * drop.std[0]
    assert peak.value[-1] == pytest.approx(run.frame("heat", -1).max(), abs=1)


@pytest.mark.parametrize("shift", [0.0, -1.25, 1.7e9])
def test_a_log_that_starts_in_mid_flow_is_placed_in_time(shift):
    _, model, run, readings = case(noise=0.1)
    estimate = model.estimate(run.times[25:] + shift, readings[25:])
    assert estimate.clock[-1] == pytest.approx(3, abs=0.06)
    assert rms(estimate, run, slice(15, None), slice(40, None)) < 1
    assert not estimate.flags


@pytest.mark.parametrize("kind", ["line", "own lengths"])
def test_uneven_steps_gaps_and_a_dead_sensor_degrade_gracefully(kind):
    study, model, _, _ = case(kind, noise=0.1)
    times = np.sort(np.random.default_rng(0).uniform(0.05, 2, 150))
    run = front(study.dataset.mesh.centres, 0.75, times=times)
    readings = run.read("heat")[:, [study.dataset.mesh.nearest(at) for at in POSITIONS]].copy()
    whole = rms(model.estimate(times, readings), run)
    readings[::3, 0] = readings[:, 2] = np.nan
    broken = model.estimate(times, readings)
    blind = rms(model.estimate(times, np.nan * readings), run)
    assert whole < 0.3 * blind and rms(broken, run) < 0.4 * blind
    assert any("heat3 has no reading in 150" in remark for remark in broken.remarks)


def kinds_of(estimate):
    return {(flag.kind, flag.sensor) for flag in estimate.flags}


@pytest.mark.parametrize("kind", ["line", "turbulent"])
def test_celsius_and_a_stuck_sensor_are_flagged_and_ignored(kind):
    _, model, run, readings = case(kind, noise=0.1)
    celsius, stuck = readings - [0, 273.15, 0], readings.copy()
    stuck[20:, 0] = stuck[20, 0]
    estimate = model.estimate(run.times, celsius)
    assert kinds_of(estimate) == {("range", 1)} and "Celsius" in estimate.flags[0].message
    without = model.estimate(run.times, readings * [1, np.nan, 1])
    np.testing.assert_array_equal(estimate.states, without.states)
    estimate = model.estimate(run.times, stuck)
    assert ("stuck", 0) in kinds_of(estimate)
    assert not estimate.flag_bits[:20].any() and estimate.flag_bits[-1]


def test_a_sensor_that_never_varies_in_training_is_not_stuck():
    study = study_of("line")
    short = [front(study.dataset.mesh.centres, s, times=TIMES[:25]) for s in (0.5, 0.6, 0.8, 1)]
    study = SensorStudy(Reduction.fit(Dataset(study.dataset.mesh, short), 20))
    model = study.fit_live(triplet(study, noise=0))
    readings = study.readings(short[1], model.sensors)
    assert np.ptp(readings[:, 2]) == 0
    estimate = model.estimate(TIMES[:25], readings)
    assert not estimate.flags and np.isfinite(estimate.std("heat", 3)).all()


def test_swapped_columns_a_far_parameter_and_late_rows_are_flagged():
    study, model, run, readings = case(noise=0.1)
    cells = [study.dataset.mesh.nearest(at) for at in POSITIONS]
    assert "unlike" in dict(kinds_of(model.estimate(run.times, readings[:, ::-1])))
    fast = front(study.dataset.mesh.centres, 1.6).read("heat")[:, cells]
    assert "beyond" in dict(kinds_of(model.estimate(TIMES, fast)))
    assert "beyond" in dict(kinds_of(model.estimate(TIMES, readings, {"speed": 30})))
    assert not study.estimate(model, study.dataset.runs[-1]).flags
    longer = front(study.dataset.mesh.centres, 0.75, times=np.arange(1, 81) * 0.05)
    estimate = model.estimate(longer.times, longer.read("heat")[:, cells])
    late = next(flag for flag in estimate.flags if flag.kind == "late")
    assert late.rows[62:].all() and not late.rows[:60].any()
    assert estimate.std("heat", -1).mean() > 2 * estimate.std("heat", 59).mean()


def test_any_field_component_bias_and_lag_are_allowed_for():
    study = study_of("line")
    sensors = [
        Sensor("heat", POSITIONS[0], noise=0.1, bias=12, response_time=0.3),
        Sensor("flow", POSITIONS[1], component=1),
        Sensor("heat", POSITIONS[2], noise=0.1),
    ]
    assert sensor_names(sensors) == ["heat1", "flow1", "heat2"]
    run = study.dataset.split("test")[0]
    readings = study.readings(run, sensors)
    cell = study.dataset.mesh.nearest(POSITIONS[1])
    np.testing.assert_array_equal(readings[:, 1], run.read("flow")[:, cell, 1])
    assert readings[0, 0] == 612
    assert gain(study, study.fit_live(sensors)) < 0.15


@given(st.floats(0.01, 5), st.lists(st.floats(0.01, 1), min_size=2, max_size=30))
def test_the_lag_behind_a_ramp_is_exact(response, steps):
    times = np.cumsum([0, *steps])
    run = replace(study_of("line").dataset.runs[0], times=times)
    exact = times - response * (1 - np.exp(-times / response))
    np.testing.assert_allclose(probes.lagged([run], times, response), exact, atol=1e-9)


def test_fields_too_large_for_memory_are_read_from_the_bases_or_the_runs(monkeypatch):
    held = study_of("line")
    expected = held.probes(triplet(held)).readings
    monkeypatch.setattr(probes, "CACHE_BYTES", 0)
    study = SensorStudy(held.reduction)
    np.testing.assert_array_equal(study.probes(triplet(study), exact=True).readings, expected)
    assert 0 < np.abs(study.probes(triplet(study)).readings - expected).max() < 1


@pytest.mark.parametrize("compress", [False, True])
def test_a_run_is_scored_on_its_true_readings_however_large(monkeypatch, tmp_path, compress):
    data = make("line")
    write_dataset(tmp_path / "scan", data, compress=compress)
    monkeypatch.setattr(probes, "CACHE_BYTES", 0)
    study = SensorStudy(Reduction.fit(open_dataset(tmp_path / "scan"), 3))
    cache.trim(0)
    run, cell = data.split("test")[0], data.mesh.nearest((1.02, 0.13))
    sensors = [Sensor("heat", (1.02, 0.13)), Sensor("flow", (1.02, 0.13), 1)]
    np.testing.assert_array_equal(
        study.readings(study.dataset.run(run.name), sensors).T,
        [run.fields["heat"][:, cell], run.fields["flow"][:, cell, 1]],
    )


def test_a_model_with_other_bases_is_scored_by_its_fields():
    study = study_of("line")
    other = SensorStudy(Reduction.fit(study.dataset, 8, centre=False))
    run = study.dataset.split("test")[0]
    estimate = other.estimate(other.fit_live(triplet(other)), run)
    missed = estimate.to_run().read("heat") - run.read("heat")
    direct = np.sqrt(np.average(missed**2, axis=1, weights=study.dataset.mesh.volumes))
    np.testing.assert_allclose(study.score(run, estimate)["heat"].errors.physical, direct, 1e-3)


@pytest.mark.parametrize(
    ("sensor", "cause"),
    [
        (Sensor("heat", (0.7, 0.1)), "in a wall"),
        (Sensor("heat", (3, 0.1)), "outside"),
        (Sensor("heat", (1, 0.1, 0)), "2 coordinates"),
        (Sensor("flow", (1, 0.1)), "vector"),
        (Sensor("flow", (1, 0.1), 2), "from 0 to 1"),
        (Sensor("heat", (1, 0.1), 0), "scalar"),
        (Sensor("cold", (1, 0.1)), "no field"),
    ],
)
def test_impossible_sensors_are_refused(sensor, cause):
    with pytest.raises(ModescopeError, match=cause):
        study_of("line").fit_live([sensor])


def test_malformed_readings_are_refused():
    _, model, run, readings = case()
    with pytest.raises(ModescopeError, match="3 sensors"):
        model.estimate(run.times, readings[:, :2])
    with pytest.raises(ModescopeError, match="increasing"):
        model.estimate(run.times[::-1], readings)


@given(st.lists(st.floats(0.1, 1), min_size=4, max_size=9), st.floats(0, 1))
def test_stencils_reproduce_a_cubic(gaps, share):
    nodes = np.cumsum(gaps)
    target = np.array([nodes[0] + share * np.ptp(nodes)]).clip(nodes[0], nodes[-1])
    used, weights = stencils(nodes, target, Axis.even(nodes))
    assert (weights[2] * nodes[used] ** 3).sum() == pytest.approx(target[0] ** 3)
    np.testing.assert_allclose(weights.sum(axis=2), 1)


def test_splines_match_scipy_and_their_leave_one_out_is_a_real_refit():
    from scipy.interpolate import RBFInterpolator

    random = np.random.default_rng(0)
    nodes, targets, values = random.random((12, 2)), random.random((5, 2)), random.random(12)
    spline = Spline(nodes, 3, 1)
    peer = RBFInterpolator(nodes, values, kernel="cubic", degree=1)
    np.testing.assert_allclose(spline.weights(targets) @ values, peer(targets), atol=1e-3)
    refit = RBFInterpolator(nodes[1:], values[1:], kernel="cubic", degree=1)(nodes[:1])[0]
    assert spline.leave_one_out()[0] @ values == pytest.approx(values[0] - refit, abs=1e-3)


def test_waves_stay_in_step_up_to_the_last_frame():
    study = SensorStudy(Reduction.fit(wave_scan(), 12))
    model, run = study.fit_live(triplet(study, noise=0)), study.dataset.split("test")[0]
    errors = study.score(run, study.estimate(model, run))["heat"].errors.relative
    assert errors.max() < 0.05 and errors.mean() < 0.015


def test_a_delay_between_runs_is_found():
    frames = np.arange(120)[:, None]
    first, second = (np.sin(0.2 * (frames - delay) + np.arange(4)) for delay in (0, 5))
    np.testing.assert_allclose(time_shift(first, second)[45:100], 5)


def test_using_models_does_not_import_torch():
    modules = ", ".join(f"modescope.core.models.sensing.{m}" for m in ("restore", "placement"))
    code = f"import sys, {modules}, modescope.core.formats.onnx; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_rows_before_the_training_window_are_flagged_and_less_sure():
    study = study_of("line")
    run = study.dataset.split("test")[0]
    sensors = [Sensor("heat", position) for position in POSITIONS]
    times = np.append(run.times[0] - np.diff(run.times)[0] * np.array([6, 4]), run.times)
    readings = np.pad(study.readings(run, sensors), ((2, 0), (0, 0)), mode="edge")
    estimate = study.fit_live(sensors).estimate(times, readings, on_clock=True)
    outside = next(flag for flag in estimate.flags if flag.kind == "late")
    assert outside.rows[:2].all() and not outside.rows[2:].any()
    assert estimate.std("heat", 0).mean() > estimate.std("heat", 2).mean()

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from helpers import wave_scan
from sensing.scans import gain, study_of, triplet

from modescope.core import (
    Cancelled,
    Dataset,
    ModescopeError,
    Reduction,
    Sensor,
    SensorStudy,
    export_onnx,
    load_model,
    save_model,
)
from modescope.core.models.sensing import shred
from modescope.core.models.sensing.ensemble import fit_ensemble, random_groups, rank_members
from modescope.core.models.sensing.network import Encoding, Network
from modescope.core.models.sensing.training import Learner


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(shred, "_STAGES", {"default": (20, 70), "quick": (12,)})
    monkeypatch.setattr(shred, "_PAPER_EPOCHS", 30)


def trained(kind="line", preset="default", inputs=()):
    return train_once(kind, preset, inputs)


@cache
def train_once(kind, preset, inputs):
    study, reports = study_of(kind), []
    model = study.fit_shred(triplet(study, noise=0.2), preset, 0, reports.append, inputs=inputs)
    run = study.dataset.split("test")[0]
    return study, model, run, study.readings(run, model.sensors), [r.detail for r in reports[1:]]


@pytest.mark.parametrize(
    ("kind", "preset", "limit"),
    [
        ("line", "default", 0.25),
        ("turbulent", "default", 0.25),
        ("steady", "quick", 0.5),
        ("line", "paper", 0.9),
    ],
)
def test_shred_learns_saves_and_streams(kind, preset, limit, tmp_path):
    study, model, run, readings, _ = trained(kind, preset)
    assert model.kind == "shred" and gain(study, model) < limit
    estimate = model.estimate(run.times, readings)
    live = study.fit_live(model.sensors).estimate(run.times, readings)
    assert not np.allclose(estimate.states, live.states, atol=1e-2)
    save_model(model, tmp_path / "model.h5")
    stream = load_model(tmp_path / "model.h5").stream()
    steps = [stream.step(*row) for row in zip(run.times, readings, strict=True)]
    scale = np.abs(estimate.states).max()
    np.testing.assert_allclose([s.states[0] for s in steps], estimate.states, atol=1e-4 * scale)
    np.testing.assert_allclose(steps[-1].std("heat", 0), estimate.std("heat", -1), rtol=0.02)


def test_training_reports_an_early_model_and_ends_on_its_best_weights():
    study, model, _, _, reports = trained()
    early, last = (report for report in reports if report.model)
    assert early.step == 20 and last.model is model and last.step == last.steps
    assert gain(study, model) < gain(study, early.model) < 1
    assert last.validation == min(r.validation for r in reports if r.validation is not None)


def test_training_is_seeded_and_can_be_cancelled():
    study = study_of("three runs")
    one, same, other = (
        study.fit_shred(triplet(study), "quick", seed).network.decoder[0][0] for seed in (1, 1, 2)
    )
    assert np.array_equal(one, same) and not np.array_equal(one, other)

    def stop(progress):
        if progress.fraction > 0.1:
            raise Cancelled

    with pytest.raises(Cancelled):
        study.fit_shred(triplet(study), progress=stop)


def test_the_numpy_network_computes_what_torch_does():
    random = np.random.default_rng(0)
    learner = Learner(6, random.random(5), random.random(5), np.zeros(5, int), random, False)
    ones, none, layers = np.ones(2), np.zeros(0), learner.layers()
    encoding = Encoding(ones, ones, ones, ones, ones, none, none)
    network = Network(encoding, layers[:2], layers[2:], 0.0, 1.0, 0, (), True, "")
    readings = 3 * random.standard_normal((25, 2))
    expected = learner.predict(encoding(readings, none)[None], np.arange(25))
    found = network.follow({}).feed(np.arange(25.0), readings)[0]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_other_rates_gaps_and_a_dead_sensor_need_no_retraining():
    study, model, run, readings, _ = trained()
    assert gain(study, model, lambda given: given * [1, 1, np.nan]) < 0.7
    times = np.linspace(0.05, 3, 3 * 59 + 1)
    fine = np.column_stack([np.interp(times, run.times, column) for column in readings.T])
    expected, found = model.estimate(run.times, readings).states, model.estimate(times, fine).states
    np.testing.assert_allclose(found[::3], expected, atol=1e-3 * np.abs(expected).max())
    halfway = (2 * expected[:-1] + expected[1:]) / 3
    assert np.abs(found[1::3] - halfway).mean() < 0.3 * np.abs(found[1::3] - expected[:-1]).mean()


def test_a_known_parameter_is_an_input_that_must_be_given():
    study, model, run, readings, _ = trained(inputs=("speed",))
    assert gain(study, model, field="p") < 0.5 * gain(study, trained()[1], field="p")
    with pytest.raises(ModescopeError, match="--param speed"):
        model.estimate(run.times, readings)
    with pytest.raises(ModescopeError, match="--known speed"):
        trained()[1].estimate(run.times, readings, {"speed": 1})


@pytest.mark.parametrize("options", [{}, {"inputs": ("speed",)}, {"preset": "paper"}])
def test_onnxruntime_agrees(options, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    study, model, run, readings, _ = trained(**options)
    readings = readings.astype(np.float32)
    if model.network.takes_gaps:
        readings[10:14, 1] = np.nan
    export_onnx(model, tmp_path / "model.onnx")
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    feed = {"parameters": np.float32([run.parameters["speed"]])} if "inputs" in options else {}
    if model.network.lags:
        heat, flow = session.run(["heat", "flow"], {"readings": readings})
    else:
        feed["memory"], parts = np.zeros((2, 2, 64), np.float32), []
        for rows in np.split(readings, [1, 30]):
            names = ["heat", "flow", "next_memory"]
            *fields, feed["memory"] = session.run(names, {"readings": rows, **feed})
            parts.append(fields)
        heat, flow = map(np.concatenate, zip(*parts, strict=True))
    expected = study.estimate(model, run, readings).to_run()
    np.testing.assert_allclose(heat, expected.read("heat"), atol=0.01)
    np.testing.assert_allclose(flow, expected.read("flow"), atol=1e-4)


def test_a_live_model_has_no_network_to_export(tmp_path):
    study = study_of("line")
    with pytest.raises(ModescopeError, match="--model shred"):
        export_onnx(study.fit_live(triplet(study)), tmp_path / "model.onnx")


@pytest.mark.parametrize("kind", ["shred", "live"])
def test_an_ensemble_grows_member_by_member_and_averages_them(kind, tmp_path):
    study, seen = study_of("three runs"), []
    groups = random_groups(study, 3, 2)
    ensemble = fit_ensemble(study, groups, kind, progress=lambda step: seen.append(step.detail))
    assert [len(so_far.members) for so_far in seen if so_far] == [1, 2, 3]
    assert [member.sensors for member in ensemble.members] == groups
    assert "6 sensors" in ensemble.description and ensemble.members[0].kind == kind

    run = study.dataset.split("test")[0]
    save_model(ensemble, tmp_path / "ensemble.h5")
    readings = study.readings(run, ensemble.sensors)
    estimate = load_model(tmp_path / "ensemble.h5").estimate(run.times, readings)
    frames = [
        member.estimate(run.times, study.readings(run, member.sensors)).frame("flow", 30)
        for member in ensemble.members
    ]
    saved = estimate.to_run()
    np.testing.assert_allclose(saved.frame("flow", 30), np.mean(frames, axis=0), atol=1e-5)
    np.testing.assert_allclose(saved.std["flow"][30:31][0], np.std(frames, 0, ddof=1), atol=1e-5)
    ranked = rank_members(study, ensemble, run)
    assert sorted(entry.index for entry in ranked) == [0, 1, 2]
    assert ranked[0].score < ranked[-1].score


def test_an_ensemble_trains_on_a_dask_cluster_as_it_does_here():
    distributed = pytest.importorskip("distributed")
    from modescope.core.cluster import workers

    study = study_of("three runs")
    groups = random_groups(study, 2)
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(
            processes=False, protocol="tcp", host="127.0.0.1", **options
        ) as at,
        workers(at.scheduler_address) as mapper,
    ):
        there = fit_ensemble(study, groups, mapper=mapper).members[1].network
    here = fit_ensemble(study, groups).members[1].network
    np.testing.assert_allclose(there.decoder[0][0], here.decoder[0][0], atol=1e-4)


@pytest.mark.parametrize("runs", [2, 6])
@pytest.mark.parametrize("factor", [2.0**70, 2.0**-84])
def test_the_size_of_the_units_does_not_matter(runs, factor):
    def figures(factor):
        scan = wave_scan(runs, 12)
        scaled = [
            replace(run, fields={"heat": run.read("heat") * np.float32(factor)}, time_units="s")
            for run in scan.runs
        ]
        study = SensorStudy(Reduction.fit(Dataset(scan.mesh, scaled)))
        run, sensors = study.dataset.runs[1], [Sensor("heat", (x, 0.3)) for x in (0.3, 1.2)]
        for model in (study.fit_live(sensors, exact=True), study.fit_shred(sensors, "quick")):
            estimate = model.estimate(run.times, study.readings(run, sensors))
            assert estimate.to_run().time_units == "s"
            error = study.score(run, estimate)["heat"].errors.mean("physical")
            peak = estimate.summaries[0].std.mean()
            yield np.array([error, estimate.std("heat", -1).mean(), peak]) / factor

    live, network = np.divide([*figures(factor)], [*figures(1)])
    np.testing.assert_allclose(live, 1, rtol=1e-3)
    assert ((network > 1 / 3) & (network < 3)).all()  # Training magnifies rounding.

import os
from dataclasses import replace

import h5py
import numpy as np
import pytest
from helpers import wave_scan

from modescope.core import Dataset, Reduction, open_dataset, write_dataset
from modescope.core.analysis import scores
from modescope.core.models import basis_cache
from modescope.core.models import reduction as reduction_module
from modescope.core.models.basis_cache import cached_reduction


@pytest.fixture(scope="module")
def scan():
    return wave_scan()


@pytest.mark.parametrize("name", ["heat", "flow"])
@pytest.mark.parametrize("centre", [True, False])
def test_scores_equal_those_of_the_expanded_fields(scan, name, centre):
    reduction, run = Reduction.fit(scan, 7, centre=centre), scan.split("test")[0]
    estimate = 1.01 * reduction.coefficients(run, name)[:, :3]
    truth, weights = scan.snapshots(run, name).astype(float), scan.weights(name)
    training = np.concatenate([scan.snapshots(r, name) for r in scan.split("train")]).astype(float)

    def norm(values):
        return np.sqrt(values**2 @ weights)

    error = norm(reduction.pods[name].inverse_transform(estimate) - truth)
    scored = scores.errors(reduction, run, name, estimate)
    np.testing.assert_allclose(scored.physical, error / np.sqrt(scan.mesh.n_cells), rtol=1e-3)
    np.testing.assert_allclose(scored.relative, error / norm(truth - training.min()), rtol=1e-3)
    np.testing.assert_allclose(
        scored.fluctuation, error / norm(truth - training.mean(0)), rtol=1e-3
    )


def test_baseline_is_the_mean_training_run(scan):
    reduction, run = Reduction.fit(scan), scan.split("test")[0]
    mean_run = np.mean([each.load("heat") for each in scan.split("train")], axis=0)
    error = np.sqrt(np.average((mean_run - run.load("heat")) ** 2, 1, scan.mesh.volumes))
    np.testing.assert_allclose(scores.baseline(reduction, run, "heat").physical, error, rtol=1e-3)


def test_a_single_run_is_not_its_own_baseline():
    scan = wave_scan(runs=1)
    errors = scores.baseline(Reduction.fit(scan), scan.runs[0], "heat")
    np.testing.assert_allclose(errors.fluctuation, 1, rtol=1e-4)


def test_curve_and_suggestion(scan):
    reduction, (run,) = Reduction.fit(scan, 12), scan.split("test")
    floors = [scores.floor(reduction, run, "heat", k).mean("relative") for k in range(1, 13)]
    np.testing.assert_allclose(
        scores.projection_curve(reduction, "heat", "test"), floors, rtol=1e-6
    )
    assert scores.suggest_rank(reduction, "heat") == 4  # two travelling waves


def test_held_out_runs_do_not_touch_the_basis(scan):
    runs = [
        run
        if run.split == "train"
        else replace(run, fields={k: 3 * v for k, v in run.fields.items()})
        for run in scan.runs
    ]
    one, other = Reduction.fit(scan, 4), Reduction.fit(Dataset(scan.mesh, runs), 4)
    assert np.array_equal(one.pods["heat"].modes_, other.pods["heat"].modes_)
    assert one.ranges == other.ranges


def test_large_data_are_previewed_then_streamed(scan, tmp_path, monkeypatch):
    write_dataset(tmp_path / "scan", scan)
    monkeypatch.setattr(reduction_module, "CACHE_BYTES", 0)
    monkeypatch.setattr(reduction_module, "_PREVIEW_FROM_BYTES", 0)
    steps, stored = [], open_dataset(tmp_path / "scan")
    streamed = Reduction.fit(stored, 4, progress=steps.append)
    assert steps[0].detail.pods["heat"].provisional_ and not streamed.pods["heat"].provisional_
    assert not any(run.in_memory("heat") for run in stored.runs)
    exact = Reduction.fit(scan, 4).pods["heat"].singular_values_
    np.testing.assert_allclose(streamed.pods["heat"].singular_values_, exact, rtol=1e-4)


def test_cache_is_used_only_for_the_same_data_and_split(scan, tmp_path, monkeypatch):
    folder, fits, fit = tmp_path / "scan", [], Reduction.fit
    write_dataset(folder, scan)
    monkeypatch.setattr(Reduction, "fit", lambda *a, **k: fits.append(1) or fit(*a, **k))
    first, again = (cached_reduction(open_dataset(folder)) for _ in range(2))
    assert len(fits) == 1
    assert np.array_equal(first.pods["flow"].modes_, again.pods["flow"].modes_)
    assert first.ranges == again.ranges
    cached_reduction(open_dataset(folder).with_splits({"speed_1": "test"}))
    assert len(fits) == 2
    status = (folder / "speed_1.h5").stat()
    with h5py.File(folder / "speed_1.h5", "r+") as file:
        file["fields/heat"][0, 0] = 999
    os.utime(folder / "speed_1.h5", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert cached_reduction(open_dataset(folder)).ranges["heat"][1] == 999
    for entry in (basis_cache.home.folder("cache") / "bases").iterdir():
        entry.write_bytes(b"damaged")
    assert cached_reduction(open_dataset(folder)).ranges["heat"][1] == 999


def test_an_added_run_updates_the_cached_basis_at_once(scan, tmp_path):
    write_dataset(tmp_path / "scan", scan)
    (tmp_path / "scan/speed_1.h5").rename(tmp_path / "later.h5")
    cached_reduction(open_dataset(tmp_path / "scan"))
    (tmp_path / "later.h5").rename(tmp_path / "scan/speed_1.h5")
    steps = []
    final = cached_reduction(open_dataset(tmp_path / "scan"), progress=steps.append)
    early = steps[0].detail.pods["heat"]
    assert early.provisional_
    np.testing.assert_allclose(
        early.singular_values_[:4], final.pods["heat"].singular_values_[:4], rtol=1e-4
    )


def test_projection_floors_of_the_reference_channel(shared_data):
    channel = open_dataset(shared_data / "channel")
    reduction = Reduction.fit(channel, 80, fields=["T"])
    floors = [scores.floor(reduction, r, "T", 80).mean("relative") for r in channel.split("test")]
    np.testing.assert_allclose(floors, [0.0059, 0.0026], atol=1e-4)


def test_a_frame_of_zeros_does_not_swamp_the_relative_error():
    scan = wave_scan()
    runs = []
    for run in scan.runs:
        tracer = (run.fields["heat"] - 570) * (run.times - run.times[0])[:, None].astype("f4")
        runs.append(replace(run, fields={"tracer": tracer}))
    reduction = Reduction.fit(Dataset(scan.mesh, runs), 4)
    run = reduction.dataset.split("test")[0]
    truth, weights = run.read("tracer")[1:], scan.mesh.volumes
    missed = reduction.truncated(run, 4).read("tracer")[1:] - truth
    expected = np.sqrt(missed**2 @ weights / (truth**2 @ weights)).mean()
    found = scores.floor(reduction, run, "tracer", 4).mean("relative")
    assert found == pytest.approx(expected, rel=1e-3)

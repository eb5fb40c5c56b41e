"""What both models promise, the paper's network, and the command line."""

import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest
from helpers import cli, wave_run, wave_scan
from torus import equilibrium, torus_mesh, torus_scan

from modescope.core import (
    Cancelled,
    Dataset,
    Run,
    fit_mlp,
    fit_surrogate,
    load_model,
    open_dataset,
    save_model,
    write_dataset,
)
from modescope.core.analysis.accuracy import relative_error
from modescope.core.analysis.rank_sweep import sweep_ranks
from modescope.core.data.frames import LazyFrames
from modescope.core.models.parametric import plane_basis
from modescope.core.models.parametric.network import Recipe

QUERY = {"nu": 0.45, "fuel": 0.3, "heat": 0.17}
BRIEF = Recipe(steps=30)
FITS = [fit_surrogate, lambda *given, **options: fit_mlp(*given, recipe=BRIEF, **options)]


@pytest.fixture(params=["surrogate", "mlp"])
def model(request):
    return request.getfixturevalue(request.param)


def test_a_saved_model_predicts_the_same(model, tmp_path):
    save_model(model, tmp_path / "model.h5")
    before, after = model.predict(QUERY), load_model(tmp_path / "model.h5").predict(QUERY)
    assert after.attributes == before.attributes
    for name in model.fields:
        assert after.read(name) == pytest.approx(before.read(name), rel=1e-4, abs=1e-4)


def test_live_queries_agree_with_the_state_and_with_each_other(model):
    planes, sites = model.predict(QUERY).frame("n", 0), np.array([700, 3, 555])
    assert model.mean("n", QUERY).value == pytest.approx(planes.mean(axis=0), rel=1e-3, abs=2e-3)
    amplitude = model.fluctuation("n", QUERY).value
    assert amplitude.mean() == pytest.approx(planes.std(axis=0).mean(), rel=0.03)
    assert model.fluctuation("n", QUERY, sites).value == pytest.approx(amplitude[sites], rel=1e-4)


def test_extrapolation_is_flagged(model):
    assert model.predict(QUERY).notes == ()
    (note,) = model.predict(QUERY | {"nu": 2}).notes
    assert "nu = 2 is outside" in note


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("scan", [lambda: torus_scan(5, 2, 1, torus_mesh(8, 8, 4)), wave_scan])
def test_held_out_runs_are_never_read_and_fits_repeat(fit, scan):
    def forbidden(_):
        raise AssertionError("a held-out run was read")

    data = scan()
    name, query = next(iter(data.fields)), data.split("test")[0].parameters
    sealed = {
        name: LazyFrames(frames.shape, forbidden) for name, frames in data.runs[0].fields.items()
    }
    runs = [run if run.split == "train" else replace(run, fields=sealed) for run in data.runs]
    first, second = (fit(each, [name]) for each in (data, Dataset(data.mesh, runs)))
    assert np.array_equal(first.predict(query).read(name), second.predict(query).read(name))


@pytest.mark.parametrize("fit", FITS)
def test_fitting_can_be_cancelled(torus, fit):
    def cancel(step):
        if step.fraction > 0.3:
            raise Cancelled

    with pytest.raises(Cancelled):
        fit(torus, progress=cancel)


def test_the_network_learns_the_equilibrium_and_loses_the_turbulence(torus, mlp):
    truth = equilibrium(torus.mesh, QUERY)
    assert relative_error(torus.mesh, mlp.mean("n", QUERY).value, truth["n"]) < 0.1
    assert mlp.fluctuation("n", QUERY).value.mean() < 0.4 * (truth["level"] * truth["n"]).mean()


@pytest.mark.parametrize("change", [lambda f: f, lambda f: 600 + f, lambda f: 1e19 * f, np.sign])
def test_the_quick_basis_of_large_scans_is_within_a_percent_of_the_best(change, monkeypatch):
    monkeypatch.setattr(plane_basis, "_EXACT_VALUES", 0)
    mesh = torus_mesh(20, 24, 16)
    mesh = replace(mesh, volumes=mesh.centres[:, 0] ** 3)
    runs = [
        replace(run, fields={"n": change(run.read("n"))}) for run in torus_scan(12, 0, 1, mesh).runs
    ]
    basis = plane_basis.PlaneBasis.fit(scan := Dataset(mesh, runs), "n", 10, lambda _: None)
    rows = np.concatenate([run.frame("n", 0) for run in scan.runs], dtype=float)
    roots = np.sqrt(scan.weights("n"))
    miss = (rows - np.concatenate(basis.coefficients) @ basis.modes) * roots
    values = np.linalg.svd(rows * roots, compute_uv=False)
    assert np.linalg.norm(miss) < 1.01 * np.linalg.norm(values[10:]) + 1e-6 * values[0]
    assert basis.lowest == rows.min()


def test_only_the_cosine_tells_mirrored_planes_apart():
    mesh = torus_mesh(4, 4, 12)
    wave = np.cos(mesh.phi)[:, None] * mesh.centres[:, 1]
    runs = [
        Run(f"r{a}", {"a": float(a)}, np.zeros(1), {"f": a * wave[None]}, split="train")
        for a in (1, 2, 3)
    ]
    errors = {}
    for angle in ("sine", "sine-cosine"):
        model = fit_mlp(Dataset(mesh, runs), rank=1, angle=angle, recipe=Recipe(steps=300))
        miss = model.predict({"a": 2}).frame("f", 0) - 2 * wave
        errors[angle] = np.linalg.norm(miss) / np.linalg.norm(2 * wave)
    assert errors["sine"] > 0.9 and errors["sine-cosine"] < 0.15


def test_the_network_takes_time_where_there_are_no_planes():
    scan = wave_scan()
    run = fit_mlp(scan, ["flow"]).predict({"speed": 0.77})
    truth = wave_run(scan.mesh, 0.77).read("flow")
    assert np.std(run.read("flow") - truth) < 0.4 * np.std(truth - truth.mean(axis=0))


def test_the_rank_sweep_measures_what_the_model_predicts():
    scan = torus_scan(5, 1, 1, torus_mesh(10, 10, 6))
    sweep = sweep_ranks(scan, (1, 4), recipe=BRIEF)
    (run,), model = scan.split("test"), fit_mlp(scan, rank=4, recipe=BRIEF)
    truth = run.frame("phi", 0)
    miss = model.predict(run.parameters).frame("phi", 0) - truth
    expected = np.mean(np.linalg.norm(miss, axis=1) / np.linalg.norm(truth, axis=1))
    assert sweep.full["phi"][1] == pytest.approx(expected, rel=1e-3)
    assert (sweep.floor["phi"] < sweep.full["phi"]).all()


def test_prediction_needs_no_torch(mlp, tmp_path):
    save_model(mlp, tmp_path / "model.h5")
    code = (
        "import sys; from modescope.core import load_model;"
        f"load_model(sys.argv[1]).predict({QUERY}).read('n'); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "model.h5"], check=True)


def test_fit_predict_and_export_from_the_command_line(tmp_path):
    write_dataset(tmp_path / "scan", torus_scan(5, 1, 1, torus_mesh(12, 12, 4)))
    model = tmp_path / "model.h5"
    fitted = cli("fit", tmp_path / "scan", "--model", "surrogate", "-o", model)
    assert fitted.status == 0 and "next run" in fitted.err and not fitted.out
    query = ["--param", "nu=0,4", "--param", "fuel=0.3", "--param"]

    predicted = cli("predict", model, *query, "heat=0.9", "-o", tmp_path / "run.h5")
    assert predicted.status == 0 and "extrapolation" in predicted.err
    (run,) = open_dataset(tmp_path / "run.h5").runs
    assert run.std["n"].shape == run.fields["n"].shape == (1, 4, 144)
    assert run.mean["n"][:] == pytest.approx(run.frame("n", 0).mean(axis=0), rel=1e-5)

    assert cli("export", model, *query, "heat=0.15", "-o", tmp_path / "state.h5").status == 0
    with h5py.File(tmp_path / "state.h5") as file:
        assert file.attrs["donor"].startswith("run_") and "mesh/psi_n" in file

    refused = cli("export", model, *query, "heat=-1e12", "-o", tmp_path / "bad.h5")
    assert refused.status and not (tmp_path / "bad.h5").exists()

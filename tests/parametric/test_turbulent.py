"""The surrogate on toroidal data."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torus import TAU, equilibrium, laplacian, torus_mesh, torus_scan

from modescope.core import (
    Dataset,
    ModescopeError,
    fit_surrogate,
    load_model,
    open_dataset,
    save_model,
)
from modescope.core.analysis.accuracy import relative_error, separatrix_level
from modescope.core.models.parametric import donors

QUERY = {"nu": 0.45, "fuel": 0.3, "heat": 0.17}


def small_scan(change, mesh=None):
    """Six runs whose fields (T, planes, N) have been through `change`."""
    scan = torus_scan(6, 0, 1, mesh or torus_mesh(16, 18, 8))
    runs = [replace(run, fields=change(dict(run.fields), scan.mesh), info={}) for run in scan.runs]
    return Dataset(scan.mesh, runs)


def state_of(model, parameters=QUERY):
    run = model.predict(parameters)
    return {name: run.frame(name, 0) for name in run.fields}


def misfit(estimate, truth):
    return np.linalg.norm(estimate - truth) / np.linalg.norm(truth)


def test_equilibrium_and_amplitude_match_the_closed_form(torus, surrogate):
    mesh, truth, state = torus.mesh, equilibrium(torus.mesh, QUERY), state_of(surrogate)
    wanted = separatrix_level(mesh, truth["n"], truth["level"] * truth["n"])
    for name in ("n", "Te"):
        assert relative_error(mesh, state[name].mean(axis=0), truth[name]) < 0.025
        level = separatrix_level(mesh, state[name].mean(axis=0), state[name].std(axis=0))
        assert level == pytest.approx(wanted, rel=0.12)


def test_both_uncertainties_cover_unseen_runs(torus, surrogate):
    for run in torus.split("test"):
        frames = run.read("n")
        for estimate, truth in (
            (surrogate.mean("n", run.parameters), frames.mean(axis=(0, 1))),
            (surrogate.fluctuation("n", run.parameters), frames.std(axis=1).mean(axis=0)),
        ):
            assert 0.85 < np.mean(np.abs(estimate.value - truth) < 2 * estimate.std) < 0.995


@given(st.floats(0.01, 3), st.floats(0, 1.5), st.floats(-0.1, 0.8))
def test_every_state_is_positive_consistent_and_has_the_predicted_mean(surrogate, nu, fuel, heat):
    parameters = {"nu": nu, "fuel": fuel, "heat": heat}
    state = state_of(surrogate, parameters)
    assert min(state[name].min() for name in ("n", "Te", "Ti")) > 0
    for name, planes in state.items():
        assert misfit(planes.mean(axis=0), surrogate.mean(name, parameters).value) < 1e-4
    vorticity = laplacian(surrogate.mesh, state["phi"] + TAU * state["Ti"])
    assert misfit(state["Omega"], vorticity) < 1e-3


def test_phases_between_fields_are_the_donors(surrogate):
    state = state_of(surrogate)
    n, te = ((f - f.mean(axis=0)) / f.std(axis=0) for f in (state["n"], state["Te"]))
    assert (n * te).mean() == pytest.approx(0.8, abs=0.06)


def test_the_non_boussinesq_relation_is_found_under_other_names_and_units():
    def vorticity(f, mesh):
        n, pressure = f["dens"].astype(float) / 1e19, f["dens"].astype(float) / 1e19 * f["tion"]
        potential = f["V"].astype(float)
        # div(n grad V) with n averaged to the faces, written with Laplacians alone.
        flux = laplacian(mesh, n * potential) + n * laplacian(mesh, potential)
        return (flux - potential * laplacian(mesh, n)) / 2 + 2 * laplacian(mesh, pressure)

    def change(f, mesh):
        own = {"dens": 1e19 * f["n"], "tion": f["Ti"], "V": f["phi"], "flow": f["v_par_i"]}
        return own | {"W": vorticity(own, mesh).astype(np.float32)}

    model = fit_surrogate(small_scan(change))
    state = state_of(model)
    assert model.positive == ("dens", "tion")
    assert misfit(state["W"], vorticity(state, model.mesh)) < 1e-3
    assert misfit(model.predict(QUERY).mean["W"][:], state["W"].mean(axis=0)) < 1e-5
    assert np.isfinite(model.mean("dens", QUERY).std).all()


def test_a_linear_law_that_is_not_found_holds_anyway_even_for_a_positive_potential():
    def across_planes(phi):
        return np.roll(phi, 1, axis=-2) - 2 * phi + np.roll(phi, -1, axis=-2)

    def change(f, _):
        return {"n": f["n"], "phi": 3 * f["Te"], "vort": across_planes(3 * f["Te"])}

    model = fit_surrogate(small_scan(change))
    state = state_of(model)
    assert model.relation is None
    assert misfit(state["vort"], across_planes(state["phi"])) < 1e-4


def test_undershoots_masks_vectors_and_quiet_fields():
    def change(f, mesh):
        undershot = f["n"].copy()
        undershot[:, 0, 5] = -1e-4
        return {
            "n": undershot,
            "masked": f["Te"] * (mesh.psi_n < 3),
            "flow": np.stack([f["v_par_e"], f["v_par_i"]], axis=-1),
            "B": np.broadcast_to(1 / mesh.centres[:, 0], f["n"].shape),
            "nothing": 0 * f["n"],
            "nodal": np.apply_along_axis(mesh.to_points, -1, f["Ti"]),
        }

    scan = small_scan(change)
    model = fit_surrogate(scan)
    run, outside = model.predict(QUERY), scan.mesh.psi_n >= 3
    for name in run.fields:
        assert run.read(name).shape == scan.runs[0].fields[name].shape
        assert np.isfinite(run.std[name][:]).all()
    assert run.read("n").min() > 0
    assert run.read("masked").min() >= 0 and run.read("masked")[..., outside].max() < 1e-6
    assert run.read("B") == pytest.approx(scan.runs[0].read("B"), rel=1e-5)
    assert not run.read("nothing").any()


def test_a_single_plane_is_an_axisymmetric_state():
    model = fit_surrogate(small_scan(lambda f, _: f, torus_mesh(16, 18, 1)), ["n", "phi"])
    assert state_of(model)["n"][0] == pytest.approx(model.mean("n", QUERY).value, rel=1e-5)


def test_donors_keep_to_the_budget_and_stay_on_disk(torus, tmp_path, monkeypatch):
    monkeypatch.setattr(donors, "_RESIDENT_BYTES", 0)
    one = 2 * torus.runs[0].frame("n", 0).nbytes
    model = fit_surrogate(torus, ["n", "phi"], donor_bytes=int(3.5 * one))
    save_model(model, tmp_path / "model.h5")
    loaded = load_model(tmp_path / "model.h5")
    assert len(loaded.donor_names) == 3
    assert not isinstance(loaded.donors.snapshots["n"], np.ndarray)
    for name in loaded.donor_names:
        assert loaded.predict(torus.run(name).parameters).attributes["donor"] == name
    assert state_of(loaded)["n"] == pytest.approx(state_of(model)["n"], rel=1e-5)


def test_a_state_that_overflows_is_refused(surrogate):
    with pytest.raises(ModescopeError, match="nearer to the training runs"):
        state_of(surrogate, QUERY | {"fuel": -1e9})


def test_unseen_runs_of_the_sample_are_predicted_far_better_than_by_the_nearest_run():
    sample = open_dataset("sample:plasma")
    model, mesh, errors = fit_surrogate(sample, ["n", "Te"]), sample.mesh, []
    for run in sample.split("test"):
        if model.space.inside(run.parameters):
            mean, planes = run.mean["n"][:], model.predict(run.parameters).frame("n", 0)
            nearest = sample.run(model.space.runs[model.space.distances(run.parameters).argmin()])
            guesses = planes.mean(axis=0), nearest.mean["n"][:]
            errors.append([relative_error(mesh, guess, mean) for guess in guesses])
            level = separatrix_level(mesh, planes.mean(axis=0), planes.std(axis=0))
            truth = separatrix_level(mesh, mean, run.fluctuation["n"][:])
            assert level == pytest.approx(truth, rel=0.2)
    own, others = np.mean(errors, axis=0)
    assert own < others / 4

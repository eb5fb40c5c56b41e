from dataclasses import replace

import h5py
import numpy as np
import pytest
from solver_files import GBS_FIELDS, gbs_flux, gbs_frame, write_gbs

from modescope.core import FieldInfo, ModescopeError, export_state, open_dataset

INNER = np.s_[:, 2:-2, 2:-2]


@pytest.fixture
def folder(tmp_path):
    write_gbs(tmp_path / "run" / "results_99.h5", [1, 2, 3])
    write_gbs(tmp_path / "run" / "results_100.h5", [3, 4], first=4)
    return tmp_path / "run"


def template(path, order=(0, 1, 2), change=lambda name, values: values, **grid):
    with h5py.File(path, "w") as file:
        for name in (*GBS_FIELDS[:-1], "neutrals"):
            values = change(name, gbs_frame(name, 3.5, **grid, scale=1.1))
            file[f"Basic/{name}"] = values.transpose(order)
        file["Basic"].attrs["cstep"] = 41
    return path


def export(folder, given, **options):
    dataset, out = open_dataset(folder), folder.parent / "out.h5"
    notes = export_state(out, dataset.mesh, dataset.runs[0], "gbs", template=given, **options)
    with h5py.File(out) as file:
        assert file["Basic"].attrs["cstep"] == 41
        return {name: item[()] for name, item in file["Basic"].items()}, " ".join(notes)


def test_jobs_logs_ghosts_and_geometry(folder):
    dataset = open_dataset(folder)
    mesh, (run,) = dataset.mesh, dataset.runs
    assert run.times.tolist() == [1, 2, 3, 4]
    assert list(run.fields) == ["n", "Te", "Ti", "v_par_e", "v_par_i", "phi", "Omega"]
    assert mesh.grid_shape == (12, 16) and mesh.bounds.tolist() == [[0, 0], [60, 80]]
    truth = {name: gbs_frame(name, 4, scale=1.1)[INNER].reshape(4, -1) for name in GBS_FIELDS}
    np.testing.assert_array_equal(run.frame("n", -1), np.exp(truth["theta"]))
    np.testing.assert_array_equal(run.frame("phi", -1), truth["strmf"])
    np.testing.assert_allclose(mesh.psi_n, gbs_flux(*mesh.centres.T) / 300, rtol=0.01, atol=0.005)


def test_parameters_come_from_the_namelist(tmp_path):
    for number, nu in enumerate([0.5, 0.1, 0.3], 1):
        write_gbs(tmp_path / f"run{number}" / "results_00.h5", [1], nu, first=number)
    dataset = open_dataset(tmp_path)
    assert (dataset.runs[0].name, dataset.runs[0].parameters) == ("run2", {"nu": 0.1})
    chosen = open_dataset(tmp_path, parameter_names=["SEC_theta", "rorho_s"])
    assert chosen.runs[0].parameters == {"SEC_theta": 1e-3, "rorho_s": 700}


def test_killed_jobs(folder):
    with h5py.File(folder / "results_100.h5", "r+") as file:
        del file["data/var3d/omega/000005"]
    (folder / "results_101.h5").write_bytes((folder / "results_99.h5").read_bytes()[:5000])
    run = open_dataset(folder).runs[0]
    assert run.times.tolist() == [1, 2, 3]
    assert "results_101.h5 is truncated" in run.notes[0] and "lacks omega" in run.notes[1]
    with h5py.File(folder / "results_99.h5", "r+") as file:
        del file["data/var3d/vpare/000002"]
    with pytest.raises(ModescopeError, match="run run lacks the field vpare at time 2"):
        open_dataset(folder)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_restart_returns_the_stored_values(folder, tmp_path, order):
    given = template(tmp_path / "restart.h5", order)
    before = given.read_bytes()
    written, notes = export(folder, given)
    for name, time in [(name, 4) for name in GBS_FIELDS[:-1]] + [("neutrals", 3.5)]:
        found = written[name].transpose(np.argsort(order))
        np.testing.assert_allclose(
            found[INNER], gbs_frame(name, time, scale=1.1)[INNER], atol=1e-14
        )
    assert "Kept as in the template: neutrals" in notes and "No GBS run has confirmed" in notes
    assert given.read_bytes() == before


def test_a_template_that_holds_n_itself(folder, tmp_path):
    given = template(tmp_path / "r.h5", change=lambda n, v: np.exp(v) if n == "theta" else v)
    written, _ = export(folder, given)
    truth = gbs_frame("theta", 4, scale=1.1)
    np.testing.assert_allclose(written["theta"][INNER], np.exp(truth[INNER]))


def test_a_finer_grid_with_more_planes(folder, tmp_path):
    written, notes = export(folder, template(tmp_path / "r.h5", nx=24, ny=32, nz=12))
    for name in ("theta", "strmf"):
        truth = gbs_frame(name, 4, 24, 32, 12, 1.1)
        np.testing.assert_allclose(written[name][INNER], truth[INNER], atol=5e-3)
    assert "interpolated" in notes


def test_an_ambiguous_layout_is_refused(tmp_path):
    write_gbs(tmp_path / "run" / "results_00.h5", [4], ny=12)
    given = template(tmp_path / "r.h5", ny=12)
    with pytest.raises(ModescopeError, match="z,x,y:2 and z,y,x:2"):
        export(tmp_path / "run", given)
    written, _ = export(tmp_path / "run", given, layout="z,x,y:2")
    np.testing.assert_allclose(
        written["vpare"][INNER], gbs_frame("vpare", 4, ny=12, scale=1.1)[INNER]
    )


def test_a_negative_density_is_refused(folder, tmp_path):
    dataset = open_dataset(folder)
    run = dataset.runs[0]
    bad = replace(run, fields={"n": run.read("n") - 1}, info={"n": FieldInfo()})
    with pytest.raises(ModescopeError, match="needs it positive"):
        export_state(tmp_path / "o.h5", dataset.mesh, bad, "gbs", template=template(tmp_path / "r"))
    assert not (tmp_path / "o.h5").exists()

import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
from helpers import stepped_mesh, wave_run, wave_scan

from modescope.core import Dataset, Mesh, ModescopeError, open_dataset, write_dataset, write_run
from modescope.core.files import atomic_output


@pytest.fixture
def folder(tmp_path):
    write_dataset(tmp_path / "scan", wave_scan(runs=4, frames=5), compress=True)
    return tmp_path / "scan"


def test_round_trip(folder):
    made, read = wave_scan(runs=4, frames=5), open_dataset(folder)
    assert read.fields == made.fields
    assert np.array_equal(read.mesh.centres, made.mesh.centres)
    for before, after in zip(made.runs, read.runs, strict=True):
        assert (after.name, after.parameters, after.split) == (
            before.name,
            before.parameters,
            before.split,
        )
        assert not after.in_memory("flow")
        assert np.array_equal(after.frame("flow", -1), before.fields["flow"][-1])


def test_a_run_file_with_its_mesh_opens_alone(tmp_path):
    scan = wave_scan(runs=1)
    write_run(tmp_path / "one.h5", scan.runs[0], scan.mesh)
    assert open_dataset(tmp_path / "one.h5").mesh.n_cells == scan.mesh.n_cells


def test_predictions_saved_among_the_runs_are_not_trained_on(folder):
    run = replace(wave_run(stepped_mesh(), 0.77), attributes={"content": "prediction"})
    write_run(folder / "guess.h5", run)
    assert len(open_dataset(folder).runs) == 4


@pytest.mark.parametrize("count", range(1, 30))
def test_chosen_splits_interpolate(count):
    splits = [run.split for run in wave_scan(count, frames=1).runs]
    assert splits[0] == splits[-1] == "train"
    assert splits.count("train") >= 0.7 * count
    assert ("test" in splits, "validation" in splits) == (count >= 5, count >= 8)


def test_stated_splits_are_kept_and_can_be_edited():
    mesh = stepped_mesh()
    runs = [wave_run(mesh, 0.1 * i, 2, "test" if i == 1 else None) for i in range(1, 10)]
    scan = Dataset(mesh, runs)
    assert [run.split for run in scan.runs] == ["test"] + 8 * ["train"]
    assert scan.with_splits({"speed_0.2": "validation"}).runs[1].split == "validation"
    assert scan.runs[1].split == "train"
    with pytest.raises(ModescopeError, match="No training run"):
        scan.with_splits({run.name: "test" for run in runs})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: f.pop("fields/heat"), "speed_1 lacks the field heat"),
        (lambda f: f.pop("parameters"), "lacks the parameter speed"),
        (lambda f: f.attrs.update(format_version=2), "Upgrade"),
        (lambda f: f.attrs.update(split="holdout"), "holdout"),
        (lambda f: f["parameters"].attrs.update(speed="fast"), "one number"),
        (lambda f: f["fields/heat"].attrs.update(units="degC"), "degC"),
        (lambda f: f["time"].write_direct(np.zeros(5)), "increasing"),
        (lambda f: (f.pop("fields/heat"), f.update({"fields/heat": np.ones((5, 7))})), "shape"),
    ],
)
def test_faults_are_named(folder, damage, message):
    with h5py.File(folder / "speed_1.h5", "r+") as file:
        damage(file)
    with pytest.raises(ModescopeError, match=message):
        open_dataset(folder)


def test_truncated_file_is_named(folder):
    path = folder / "speed_1.h5"
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ModescopeError, match=r"speed_1\.h5.*truncated"):
        open_dataset(folder)


def test_nan_is_named_with_run_field_and_time(folder):
    with h5py.File(folder / "speed_1.h5", "r+") as file:
        file["fields/heat"][4, 3] = np.nan
    with pytest.raises(ModescopeError, match=r"heat of run speed_1 .* time 3"):
        open_dataset(folder).run("speed_1").load("heat")


def test_a_file_replaced_while_open_is_not_mixed_in(folder):
    run = open_dataset(folder).run("speed_1")
    shutil.copy(folder / "speed_0.5.h5", folder / "speed_1.h5")
    with pytest.raises(ModescopeError, match="changed"):
        run.frame("heat", 0)


def test_outputs_are_whole_and_replace_nothing_unasked(folder, tmp_path):
    target = tmp_path / "out.txt"
    target.write_text("old")
    with pytest.raises(ModescopeError, match="exists"), atomic_output(target):
        pass
    with pytest.raises(KeyboardInterrupt), atomic_output(target, overwrite=True) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert target.read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.txt", "scan"]
    with pytest.raises(ModescopeError, match="replace the input"):
        write_dataset(folder, open_dataset(folder), overwrite=True)


def test_mesh_knows_its_walls():
    mesh = stepped_mesh()
    assert mesh.contains((0.5, 0.1)) and mesh.contains((0.7, 0.3)) and mesh.contains((0, 0))
    assert not mesh.contains((0.7, 0.1)) and not mesh.contains((2.01, 0.1))
    ends = mesh.points[mesh.outline[0]]
    assert np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1).sum() == pytest.approx(4.8 + 0.4)


def test_mixed_cells():
    points = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [2, 0]], float)
    cells, ends = np.array([0, 1, 2, 3, 1, 4, 2]), np.array([4, 7])
    mesh = Mesh(points, cells, np.array([1, 0.5]), offsets=ends)
    np.testing.assert_allclose(mesh.centres, [[0.5, 0.5], [4 / 3, 1 / 3]])
    assert mesh.contains((1.4, 0.5)) and not mesh.contains((1.6, 0.5))
    np.testing.assert_allclose(mesh.grid.compute_cell_sizes()["Area"], mesh.volumes)

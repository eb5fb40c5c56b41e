from itertools import permutations

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from modescope.core import Dataset, Mesh, ModescopeError, open_dataset

T, X, Y = np.array([0, 0.5, 1, 1.5]), np.linspace(0, 3, 7), np.linspace(2, 1, 5)


def law(t, x, y):
    return t + 10 * x + 100 * y**2


BOX = law(T[:, None, None], X[:, None], Y)


def assert_follows_law(dataset, name, run=0):
    sites = dataset.mesh.sites(dataset.fields[name].location)
    chosen = dataset.runs[run]
    np.testing.assert_allclose(chosen.read(name), law(chosen.times[:, None], *sites.T), atol=1e-9)


def save(path, **arrays):
    if path.suffix == ".npz":
        np.savez_compressed(path, **arrays)
    elif path.suffix == ".mat" and path.stem != "v73":
        savemat(path, {"result": arrays})
    elif path.suffix:
        with h5py.File(path, "w", userblock_size=512) as file:
            for name, values in arrays.items():
                file[f"data/{name}"] = np.atleast_2d(values).T if path.stem == "v73" else values
    else:
        path.mkdir()
        for name, values in arrays.items():
            np.save(path / f"{name}.npy", values)
    return path


@pytest.mark.parametrize("name", ["a.h5", "a.npz", "a.mat", "v73.mat", "folder"])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (0, 2, 1)])
def test_axes_are_found_from_the_coordinates(tmp_path, name, order):
    dataset = open_dataset(save(tmp_path / name, Time=T, R=X, Z=Y, n=BOX.transpose(order)))
    assert list(dataset.fields) == ["n"]
    assert_follows_law(dataset, "n")


def test_doubtful_axes_are_asked_for(tmp_path):
    square = save(tmp_path / "a.npz", t=T, x=X[:5], y=Y, n=BOX[:, :5])
    with pytest.raises(ModescopeError, match="--axes n=time,y,x"):
        open_dataset(square)
    assert_follows_law(open_dataset(square, axes={"n": " Time, X, Y"}), "n")
    np.save(tmp_path / "bare.npy", BOX)
    with pytest.raises(ModescopeError, match="no coordinates"):
        open_dataset(tmp_path / "bare.npy")
    assert open_dataset(tmp_path / "bare.npy", axes={"bare": "t,x,y"}).mesh.grid_shape == (7, 5)
    with pytest.raises(ModescopeError, match="do not fit"):
        open_dataset(save(tmp_path / "b.npz", x=X, y=Y, n=BOX), axes={"n": "time,y,x"})


def test_a_file_per_run_with_shared_geometry(tmp_path):
    save(tmp_path / "mesh.h5", x=X, y=Y)
    for number, speed in enumerate([3.0, 1.0]):
        save(tmp_path / f"run_{number}.npz", t=T, n=speed * BOX, speed=speed, g=9.81)
    dataset = open_dataset(tmp_path)
    assert [run.parameters for run in dataset.runs] == [{"speed": 1}, {"speed": 3}]
    assert_follows_law(dataset, "n")


def test_a_file_per_time(tmp_path):
    for number, time in enumerate(T, 8):
        save(tmp_path / f"snap_{number}.h5", x=X, y=Y, time=time, n=BOX[number - 8].T)
    dataset = open_dataset(tmp_path)
    assert [run.times.tolist() for run in dataset.runs] == [T.tolist()]
    assert_follows_law(dataset, "n")


def test_npy_files_named_by_their_parameter(tmp_path):
    save(tmp_path / "scan", x=X, y=Y, t=T, **{"Re_1.5": BOX, "Re_20": 2 * BOX})
    dataset = open_dataset(tmp_path / "scan")
    assert dataset.parameters().tolist() == [[1.5], [20]]
    assert_follows_law(dataset, "values")


def test_curvilinear_coordinates(tmp_path):
    x, y = np.meshgrid(X, Y)
    x = x + 0.3 * y
    dataset = open_dataset(save(tmp_path / "a.npz", X=x, Y=y, t=T, n=law(T[:, None, None], x, y)))
    assert_follows_law(dataset, "n")
    assert dataset.mesh.volumes == pytest.approx(0.5 * 0.25)


@pytest.mark.parametrize("woven", [False, True])
def test_stacked_fields_on_triangles_numbered_from_one(tmp_path, woven):
    quads = Mesh.rectilinear(X, Y)
    triangles = np.r_[quads.cells[:, :3], quads.cells[:, [0, 2, 3]]] + 1
    one = law(0, *quads.points.T)
    rows = np.stack([np.stack([k * one, -k * one], int(woven)).ravel() for k in (1, 2, 3, 4, 5)])
    path = save(tmp_path / "a.mat", nodes=quads.points.T, tri=triangles, Re=np.arange(5.0), s=rows)
    dataset = open_dataset(path)
    assert dataset.parameter_names == ("Re",) and dataset.mesh.volumes.sum() == pytest.approx(3)
    assert_follows_law(dataset, "s_1")
    named = open_dataset(path, axes={"s": "run,u/v" if woven else "run,u+v"})
    np.testing.assert_array_equal(named.runs[2].frame("v", 0), -3 * one)


@given(st.sampled_from(list(permutations(range(5)))))
def test_from_arrays_in_any_order(order):
    flow = np.stack([BOX, -BOX], -1) * np.arange(1, 7)[:, None, None, None, None]
    dataset = Dataset.from_arrays(
        {"phi": flow.transpose(order)}, x=X, y=Y, times=T, parameters={"a": range(6)}
    )
    expected = 3 * law(T[:, None], *dataset.mesh.centres.T)
    np.testing.assert_allclose(dataset.runs[2].read("phi"), np.stack([expected, -expected], -1))


def test_from_arrays_in_a_volume_and_around_a_torus():
    z = np.array([0.0, 1, 3])
    solid = Dataset.from_arrays({"n": BOX[0, :, :, None] + [0.5, 2]}, x=X, y=Y, z=z)
    x, y, height = solid.mesh.centres.T
    np.testing.assert_allclose(solid.runs[0].frame("n", 0), law(0, x, y) + height)
    torus = Dataset.from_arrays({"n": BOX}, x=X, y=Y, phi=T)
    assert torus.planes == 4 and torus.runs[0].read("n").shape == (1, 4, 35)
    with pytest.raises(ModescopeError, match="unclear"):
        Dataset.from_arrays({"n": BOX[:, :4]}, mesh=solid.mesh)


@pytest.mark.parametrize("name", ["a.h5", "a.npz", "a.mat"])
def test_truncated_files(tmp_path, name):
    path = save(tmp_path / name, t=T, x=X, y=Y, n=BOX)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(ModescopeError, match=f"{name}.* truncated"):
        open_dataset(path).runs[0].read("n")


def test_pickles_are_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{"n": 1}]), allow_pickle=True)
    with pytest.raises(ModescopeError, match="other than arrays of numbers"):
        open_dataset(tmp_path / "a.npy")


def test_smithers_triangles(shared_data):
    folder = shared_data / "public/smithers/navier_stokes"
    dataset = open_dataset(folder, axes={"snapshots_first200_f32": "run,vx+vy+p"})
    rows = np.load(folder / "snapshots_first200_f32.npy")
    assert (len(dataset.runs), dataset.mesh.n_cells) == (200, 3091)
    assert dataset.mesh.volumes.sum() == pytest.approx(22 * 5 - 4 * 2)
    np.testing.assert_array_equal(dataset.run("navier_stokes_007").frame("p", 0), rows[7, 3278:])
    guessed = open_dataset(folder).run("navier_stokes_007")
    np.testing.assert_array_equal(guessed.frame("snapshots_3", 0), rows[7, 3278:])


def test_tcv_snapshot_lies_inside_its_separatrix(shared_data):
    dataset = open_dataset(shared_data / "public/tcv-x21")
    mesh, density = dataset.mesh, dataset.runs[0].frame("n", 0)
    axis = np.where(mesh.centres[:, 1] > -0.3, mesh.psi_n, 9).argmin()
    assert mesh.centres[axis] == pytest.approx([0.9088, -0.0077], abs=3e-3)  # as the file states
    core = (mesh.psi_n < 0.9) & (mesh.centres[:, 1] > -0.3)
    assert density[core].mean() > 5 * density[mesh.psi_n > 1.1].mean()

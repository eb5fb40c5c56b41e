import numpy as np
import pytest
import pyvista
from helpers import stepped_mesh
from hypothesis import given
from hypothesis import strategies as st

from modescope.core import Dataset, Mesh, ModescopeError, export_state, open_dataset
from modescope.core.formats.refine import subdivide
from modescope.core.formats.regrid import Transfer, resample_periodic
from modescope.core.formats.transform import Transform


def torus():
    r, z, phi = np.linspace(1, 2, 10), np.linspace(-1, 1, 14), np.arange(6) * np.pi / 3
    values = wave(phi[:, None, None], r[:, None], z)
    return Dataset.from_arrays({"n": values}, x=r, y=z, phi=phi, parameters={"a": [1]})


def wave(phi, r, z):
    return 3 + r * z + 0.3 * np.cos(2 * phi)


def test_a_finer_grid_and_more_planes_on_request(tmp_path):
    data = torus()
    export_state(tmp_path / "a.h5", data.mesh, data.runs[0], "h5", refine=3, planes=16)
    fine = open_dataset(tmp_path / "a.h5")
    assert fine.mesh.grid_shape == (30, 42) and fine.runs[0].parameters == {"a": 1}
    truth = wave(fine.mesh.phi[:, None], *fine.mesh.centres.T)
    np.testing.assert_allclose(fine.runs[0].frame("n", 0), truth, atol=1e-12)
    export_state(tmp_path / "a", data.mesh, data.runs[0], "vtk", refine=3, planes=16)
    np.testing.assert_allclose(pyvista.read(tmp_path / "a.vts")["n"], truth.ravel())


def test_nothing_is_replaced_unasked(tmp_path):
    data, path = torus(), tmp_path / "a.h5"
    path.write_text("mine")
    with pytest.raises(ModescopeError, match="already exists"):
        export_state(path, data.mesh, data.runs[0], "h5")
    with pytest.raises(ModescopeError, match="no frame 3"):
        export_state(path, data.mesh, data.runs[0], "h5", frame=3, overwrite=True)
    assert path.read_text() == "mine"


@pytest.mark.parametrize("triangles", [False, True])
def test_subdividing_keeps_the_shape_and_linear_fields(triangles):
    mesh = stepped_mesh()
    if triangles:
        cells = np.r_[mesh.cells[:, :3], mesh.cells[:, [0, 2, 3]]]
        mesh = Mesh(mesh.points, cells, np.tile(mesh.volumes / 2, 2))
    fine = subdivide(mesh, 3)
    assert fine.n_cells == 9 * mesh.n_cells and len(fine.outline[0]) == 3 * len(mesh.outline[0])
    np.testing.assert_allclose(fine.grid.compute_cell_sizes()["Area"], fine.volumes)
    error = Transfer(mesh, fine.centres)(mesh.centres @ [1, 2]) - fine.centres @ [1, 2]
    assert np.quantile(np.abs(error), 0.95) < 1e-12 and np.abs(error).max() < 0.05


def test_a_renumbered_mesh_loses_nothing():
    mesh = stepped_mesh()
    order = np.random.default_rng(0).permutation(mesh.n_cells)
    assert (Transfer(mesh, mesh.centres[order] + 1e-9)(np.arange(mesh.n_cells)) == order).all()


@given(st.lists(st.floats(1e-3, 1e3), min_size=2, max_size=9))
def test_more_planes_keep_the_old_ones_and_stay_positive(planes):
    fine = resample_periodic(np.array(planes), 3 * len(planes))
    assert fine.min() > 0
    np.testing.assert_allclose(fine[::3], planes, rtol=1e-8)


@given(
    st.builds(
        Transform,
        st.booleans(),
        st.floats(1e-30, 1e30),
        st.booleans(),
        st.sampled_from(["", "z"]),
        st.integers(0, 3),
    )
)
def test_a_transform_survives_as_text(transform):
    assert Transform.parse(str(transform)) == transform

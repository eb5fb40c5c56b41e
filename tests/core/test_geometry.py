from dataclasses import replace

import numpy as np
import pytest
import pyvista
from helpers import stepped_mesh, wave_scan
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import Delaunay

from modescope.core import Mesh, Run
from modescope.core.analysis.canvas import Canvas, scalar_part
from modescope.core.analysis.contours import level_lines
from modescope.core.analysis.raster import rasterise
from modescope.core.analysis.surfaces import outer_surface
from modescope.core.formats.vtk_export import write_vtk


def torus(planes=24):
    mesh = Mesh.rectilinear(np.linspace(2, 4, 31), np.linspace(-1, 1, 41))
    flux = ((mesh.centres - (3, 0)) ** 2).sum(axis=1) / 0.7**2
    return replace(mesh, phi=np.arange(planes) * 2 * np.pi / planes, psi_n=flux)


@given(st.integers(0, 1000), st.floats(0.2, 1.2))
def test_raster_agrees_with_qhull(seed, zoom):
    triangles = Delaunay(np.random.default_rng(seed).random((40, 2)))
    mesh = Mesh(triangles.points, triangles.simplices, np.ones(len(triangles.simplices)))
    raster = rasterise(mesh, 0.5 + zoom * np.array([[-0.5, -0.5], [0.5, 0.5]]), 50, 30)
    x, y = (0.5 + zoom * ((np.arange(n) + 0.5) / n - 0.5) for n in (50, 30))
    assert np.array_equal(raster.cells, triangles.find_simplex(np.stack(np.meshgrid(x, y), -1)))


def test_level_line_of_a_circle():
    mesh = torus()
    segments, _ = level_lines(mesh, mesh.psi_n, 1)
    np.testing.assert_allclose(np.linalg.norm(segments - (3, 0), axis=2), 0.7, atol=0.004)
    length = np.linalg.norm(segments[:, 0] - segments[:, 1], axis=1).sum()
    assert length == pytest.approx(2 * np.pi * 0.7, rel=0.01)


def test_slice_shows_the_cells_it_cuts():
    grid = pyvista.ImageData(dimensions=(5, 4, 3)).cast_to_unstructured_grid()
    mesh = Mesh(grid.points, grid.cell_connectivity, np.ones(24), np.arange(25) * 8, grid.celltypes)
    canvas = Canvas.of(mesh, axis=0, position=0.6)
    assert np.allclose(canvas.on_plane(mesh.centres[:, 0]), 2.5) and canvas.axis_names == ("y", "z")
    assert canvas.cells[canvas.raster.cell_at(1.2, 0.4)] == mesh.nearest(canvas.to_space(1.2, 0.4))
    assert len(outer_surface(mesh).source) == 2 * (12 + 8 + 6)


@pytest.mark.parametrize("mesh", [stepped_mesh(), torus()])
def test_surface_faces_take_the_nearest_value(mesh):
    surface = outer_surface(mesh)
    x, y, z = surface.faces.cell_centers().points.T
    plane, cell = np.divmod(surface.source, mesh.n_cells)
    here = np.column_stack([np.hypot(x, y), z] if mesh.toroidal else [x, y])
    assert np.abs(here - mesh.centres[cell]).max() < 0.05
    if mesh.toroidal:
        assert np.cos(np.arctan2(y, x) - mesh.phi[plane]).min() > np.cos(0.14)


@pytest.mark.parametrize("suffix", [".vtu", ".vts", ".vtk"])
def test_torus_is_written_with_each_value_in_its_place(tmp_path, suffix):
    mesh = torus()
    height = np.broadcast_to(mesh.centres[:, 1], (1, 24, mesh.n_cells))
    run = Run("state", {}, np.zeros(1), {"f": height + np.sin(mesh.phi)[:, None]})
    write_vtk(tmp_path / f"torus{suffix}", mesh, run)
    grid = pyvista.read(tmp_path / f"torus{suffix}")
    x, y, z = grid.cell_centers().points.T
    np.testing.assert_allclose(grid["f"], z + y / np.hypot(x, y), atol=1e-5)
    assert grid.compute_cell_sizes()["Volume"].sum() == pytest.approx(2 * np.pi * 3 * 4, rel=0.02)


def test_plane_state_has_three_component_vectors(tmp_path):
    scan = wave_scan(runs=1)
    write_vtk(tmp_path / "state.vtu", scan.mesh, scan.runs[0], frame=3)
    flow = pyvista.read(tmp_path / "state.vtu")["flow"]
    assert np.array_equal(flow[:, :2], scan.runs[0].frame("flow", 3)) and not flow[:, 2].any()


def test_the_length_of_a_huge_vector():
    flux = np.array([[3e22, -4e22]], np.float32)
    np.testing.assert_allclose(scalar_part(flux, 2, None), [5e22], rtol=1e-6)


def test_one_poloidal_plane_is_a_closed_slab():
    surface = outer_surface(replace(torus(), phi=None))
    assert surface.faces.clean().n_open_edges == 0


@given(st.integers(0, 1000), st.booleans())
def test_searches_agree_with_qhull_in_any_numbering(seed, ordered):
    random = np.random.default_rng(seed)
    triangles = Delaunay(random.random((700, 2)))
    cells = triangles.simplices
    if ordered:
        cells = cells[triangles.points[cells, 0].mean(axis=1).argsort()]
    mesh = Mesh(triangles.points, cells, np.ones(len(cells)))
    for position in random.uniform(-0.2, 1.2, (8, 2)):
        assert mesh.contains(position) == (triangles.find_simplex(position) >= 0)
        for location in ("cell", "point"):
            apart = np.linalg.norm(mesh.sites(location) - position, axis=1)
            assert mesh.nearest(position, location) == apart.argmin()

from dataclasses import replace

import numpy as np
import pytest
from helpers import stepped_mesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import Delaunay
from torus import AXIS, MINOR_RADIUS, laplacian, torus_mesh

from modescope.core import Dataset, Mesh, ModescopeError, Run
from modescope.core.analysis.faces import Diffusion, faces_of
from modescope.core.analysis.moments import run_moments
from modescope.core.analysis.profiles import (
    Line,
    decay_length,
    magnetic_axis,
    outer_midplane,
    pressure_factors,
)
from modescope.core.figures.parameters import Dial
from modescope.core.models.parametric.space import ParameterSpace

POINTS = np.random.default_rng(0).uniform((2, -1.2), (4, 1.2), (400, 2))
TRIANGLES = Mesh(POINTS, (cells := Delaunay(POINTS).simplices), np.ones(len(cells)))
QUADS = torus_mesh()


@given(
    st.sampled_from([QUADS, TRIANGLES]),
    st.sampled_from(["cell", "point"]),
    st.floats(0, 2 * np.pi),
)
def test_a_linear_field_is_sampled_exactly_along_any_line(mesh, location, angle):
    direction = np.array([np.cos(angle), np.sin(angle)])
    line = Line.across(mesh, AXIS, AXIS + 0.9 * direction, location)
    along = AXIS + line.distance[:, None] * direction
    assert len(along) > 5
    assert line.sample(mesh.sites(location) @ [2, -3]) == pytest.approx(along @ [2, -3])


def test_nothing_is_sampled_in_a_wall_or_off_the_mesh():
    line = Line.across(stepped_mesh(), (0, 0.1), (2, 0.1))
    (gap,) = line.gaps
    assert line.coordinate[gap - 1] < 0.6 and line.coordinate[gap] > 0.8
    for ends in (((9, 9), (9, 10)), (AXIS, AXIS)):
        empty = Line.across(QUADS, *ends)
        assert np.isnan(decay_length(empty, empty.sample(QUADS.psi_n)))


def test_the_midplane_starts_at_the_axis_and_meets_the_separatrix():
    line = outer_midplane(QUADS)
    assert line.ends[0] == pytest.approx(AXIS, abs=0.01)
    assert line.at_separatrix(line.coordinate) == pytest.approx([AXIS[0] + MINOR_RADIUS], abs=0.01)


def test_the_axis_is_found_beside_a_deeper_private_region_and_in_an_edge_grid():
    private = np.where(QUADS.centres[:, 1] < -1.1, -0.5, QUADS.psi_n)
    assert magnetic_axis(replace(QUADS, psi_n=private)) == pytest.approx(AXIS, abs=0.01)
    mesh = torus_mesh(60, 72)
    ring = mesh.psi_n > 0.7
    edge = Mesh(mesh.points, mesh.cells[ring], mesh.volumes[ring], psi_n=mesh.psi_n[ring])
    assert magnetic_axis(edge) == pytest.approx(AXIS, abs=0.03)


def test_the_decay_length_of_an_exponential_either_way_along_the_line():
    pressure = np.exp(-np.maximum(QUADS.centres[:, 0], 3.5) / 0.13)
    start, end = outer_midplane(QUADS).ends
    for line in (Line.across(QUADS, start, end), Line.across(QUADS, end, start)):
        assert decay_length(line, line.sample(pressure)) == pytest.approx(0.13)


def test_pressure_is_recognised_by_its_usual_names():
    assert pressure_factors(["Ti", "Ne", "Te"]) == ("Ne", "Te")
    assert pressure_factors(["Ne", "Te", "Pe"]) == ("Pe",)
    assert pressure_factors(["n", "vort"]) == ()


def test_dials_give_the_training_runs_room_and_enough_digits():
    scan = [(0.1, 1.00001), (0.5, 1.00002), (1.0, 1.00003), (30.0, 1.00002)]
    runs = [
        Run(
            f"r{a}",
            {"a": a, "b": b},
            np.zeros(1),
            {"f": np.zeros((1, 400))},
            split="train" if a < 9 else "test",
        )
        for a, b in scan
    ]
    dataset = Dataset(TRIANGLES, runs)
    wide, narrow = Dial.all_of(dataset, ParameterSpace.of(dataset))
    assert wide.position(1.0) - wide.position(0.1) > 0.3
    assert len({narrow.text(narrow.value(step / 50)) for step in range(51)}) == 51


def test_diffusion_is_the_five_point_and_the_cylindrical_laplacian():
    values = np.random.default_rng(1).random((2, QUADS.n_cells))
    assert Diffusion(QUADS)(values) == pytest.approx(laplacian(QUADS, values))
    of_square = Diffusion(QUADS, cylindrical=True)(QUADS.centres[:, 0] ** 2)
    assert of_square[faces_of(QUADS).interior] == pytest.approx(4)


def test_moments_leave_out_the_start_up_and_nothing_else():
    frames = 2 + 0.3 * np.random.default_rng(2).standard_normal((20, 8, 200))
    frames[:4] *= np.linspace(0.1, 0.6, 4)[:, None, None]
    moments = run_moments(Run("r", {}, np.arange(20.0), {"n": frames}))
    assert moments.mean["n"] == pytest.approx(frames[4:].mean(axis=(0, 1)))
    assert moments.fluctuation["n"] == pytest.approx(frames[4:].std(axis=1).mean(axis=0))


def test_stored_moments_are_preferred_and_checked():
    run = Run("r", {}, np.zeros(1), {"n": np.ones((1, 4, 3))}, mean={"n": np.full(3, 5.0)})
    assert run_moments(run).mean["n"] == pytest.approx(5)
    with pytest.raises(ModescopeError, match="mean/n"):
        run_moments(replace(run, mean={"n": np.full(3, np.nan)}))

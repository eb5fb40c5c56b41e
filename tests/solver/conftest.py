import pytest

from modescope.sample_data.edge_solver.machine import Machine


@pytest.fixture(scope="session")
def coarse():
    """The sample's machine on a ninth of the cells."""
    pytest.importorskip("numba")
    return Machine(cells_r=24, cells_z=32, spacing=15.0, wall_thickness=45.0)

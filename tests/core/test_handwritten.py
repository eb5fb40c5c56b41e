"""Format 1 as people write it with plain h5py, through the command line."""

import h5py
import numpy as np
import pytest
from helpers import cli, stepped_mesh, wave_run

from modescope.core import open_dataset


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "scan").mkdir()
    mesh = stepped_mesh(10, 4)
    with h5py.File(path / "mesh.h5", "w") as file:
        file.attrs["format_version"] = 1
        file.update(points=mesh.points, cells=mesh.cells, volumes=mesh.volumes)
    for speed in (0.5, 0.6, 0.8, 0.9, 1.0):
        run = wave_run(mesh, speed, frames=6)
        with h5py.File(path / f"{run.name}.h5", "w") as file:
            file.create_group("parameters").attrs["speed"] = speed
            file.update({"time": run.times, "fields/heat": run.fields["heat"]})
            file["fields/density"] = np.full(run.fields["heat"].shape, 9806.0)
    return path


@pytest.fixture
def model(folder):
    path = folder.with_name("model.h5")
    assert cli("fit", folder, "-o", path).status == 0
    return path


def test_a_plane_mesh_with_three_coordinates_is_plane(folder):
    plain = open_dataset(folder).mesh
    with h5py.File(folder / "mesh.h5", "r+") as file:
        del file["points"]
        file["points"] = np.pad(plain.points, ((0, 0), (0, 1)))
    np.testing.assert_array_equal(open_dataset(folder).mesh.centres, plain.centres)


def test_four_corners_in_a_volume_are_a_tetrahedron(tmp_path):
    with h5py.File(tmp_path / "mesh.h5", "w") as file:
        file.update(points=np.tri(4, 3, -1), cells=[[0, 1, 2, 3]], volumes=[1 / 6])
    with h5py.File(tmp_path / "run.h5", "w") as file:
        file.update({"time": [0.0], "fields/T": [[1.0]]})
    assert open_dataset(tmp_path).mesh.grid.volume == pytest.approx(1 / 6)


def test_the_location_may_be_capitalised(folder):
    with h5py.File(folder / "speed_0.5.h5", "r+") as file:
        file["fields/heat"].attrs["location"] = "Cell"
    assert open_dataset(folder).fields["heat"].location == "cell"


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("mesh", lambda file: file.pop("volumes"), "lacks volumes"),
        ("speed_1", lambda file: file.pop("time"), "lacks time"),
        ("speed_1", lambda file: file.create_group("fields/U"), "/fields/U must be an array"),
        (
            "speed_1",
            lambda file: file["fields/density"].attrs.update(location="face"),
            "cell or point",
        ),
    ],
)
def test_a_slip_is_named(folder, name, edit, message):
    with h5py.File(folder / f"{name}.h5", "r+") as file:
        edit(file)
    result = cli("info", folder)
    assert result.status == 1 and f"{name}.h5" in result.err and message in result.err


def test_a_model_is_not_taken_for_data(model):
    assert "is a fitted model" in cli("info", model).err
    assert "not a state" in cli("verify", model).err


@pytest.mark.parametrize(
    ("given", "options", "written"),
    [("state.vtu", [], "state.vtu"), ("speed_0.7", ["--format", "vtk"], "speed_0.7.vtu")],
)
def test_vtk_names(model, given, options, written):
    result = cli("export", model, "--param", "speed=0.7", *options, "-o", model.with_name(given))
    assert result.status == 0 and b"<VTKFile" in model.with_name(written).read_bytes()[:80]


def test_a_constant_field_has_no_relative_error(folder, tmp_path):
    result = cli("fit", folder, "--model", "live", "--sensor", "heat@1,0.3", "-o", tmp_path / "m")
    assert result.status == 0 and "density is constant" in result.err and "nan" not in result.err


def test_sensors_read_a_field_that_varies(folder):
    assert cli("place", folder, "--count", 1).out.startswith("--sensor heat@")

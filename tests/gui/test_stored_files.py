"""What users stored with a release opens, whole, in this one."""

import tarfile
from pathlib import Path

import numpy as np
import pytest
from stored_files import answers


@pytest.fixture(params=["0.1.0", "0.2.0"])
def stored(request, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / f"data/stored-{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path / "stored", filter="data")
    return tmp_path / "stored"


def test_datasets_and_models_give_the_answers_that_they_gave(stored):
    found = answers(stored)
    with np.load(stored / "answers.npz") as expected:
        assert len(expected) > 40
        for name, values in expected.items():
            tolerance = 1e-3 * np.ptp(values) + 1e-6 * np.abs(values).max()
            np.testing.assert_allclose(found[name], values, 0, tolerance, err_msg=name)


def test_projects_show_what_they_showed(user, stored):
    user.open(stored / "sensors.modescope")
    panel = user.panel("Sensors")
    user.settle()
    assert user.state.dataset.run("speed_0.525").split == "validation"
    assert panel.maps.maps[1].title.full_text == "SHRED"
    with np.load(stored / "shown.npz") as shown:
        np.testing.assert_allclose(panel.maps.maps[1].values, shown["sensors"], atol=1e-2)
    user.open(stored / "plasma.modescope")
    assert (user.state.view.field, user.state.view.plane) == ("Te", 2)
    assert user.window.workspace.docks["Parameters"].shown
    assert user.state.sources["Prediction from parameters"]() is not None

import gc
import os

import pytest
from driver import Driver
from helpers import wave_scan

from modescope.core import write_dataset
from modescope.gui.parts.viewer3d import opengl_works
from modescope.gui.window import MainWindow


@pytest.fixture
def user(qtbot, tmp_path, monkeypatch):
    """A fresh window at 1366 x 768, and the hands that drive it."""
    monkeypatch.setenv("MODESCOPE_HOME", str(tmp_path / "home"))
    gc.disable()  # As in the application: only the GUI thread may free widgets.
    driver = Driver(MainWindow())
    yield driver
    driver.close()
    gc.collect()
    gc.enable()
    assert driver.failures == []


@pytest.fixture(scope="session")
def scan(tmp_path_factory):
    """The folder of a small scan: nine runs of a scalar `heat` and a vector `flow`."""
    write_dataset(folder := tmp_path_factory.mktemp("gui") / "scan", wave_scan())
    return folder


@pytest.fixture
def opengl(qapp):
    if not opengl_works():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs OpenGL")

import gc

import pytest
from driver import Driver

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

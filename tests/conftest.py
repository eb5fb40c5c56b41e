import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

# As in both commands. numpy reads it when first imported, which is after this.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """Reference data that is not part of the project."""
    folder = Path(os.environ.get("MODESCOPE_TEST_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip("no reference data: set MODESCOPE_TEST_DATA")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Keep settings, caches and recovery files away from the user's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MODESCOPE_HOME", str(tmp_path_factory.mktemp("home")))
        yield

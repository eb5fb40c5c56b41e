import pytest
from solver_files import unpack_openfoam


@pytest.fixture(scope="session")
def cases(tmp_path_factory):
    """The five OpenFOAM cases. Shared: copy one before changing it."""
    return unpack_openfoam(tmp_path_factory.mktemp("openfoam"))

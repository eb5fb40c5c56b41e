import pytest
from torus import torus_scan

from modescope.core import fit_mlp, fit_surrogate
from modescope.core.models.parametric.network import Recipe


@pytest.fixture(scope="session")
def torus():
    return torus_scan()


@pytest.fixture(scope="session")
def surrogate(torus):
    return fit_surrogate(torus)


@pytest.fixture(scope="session")
def mlp(torus):
    return fit_mlp(torus, recipe=Recipe(steps=400))

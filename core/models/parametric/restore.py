"""A parametric model from the contents of its file."""

from modescope.core.models.parametric.base import ParametricModel
from modescope.core.models.parametric.mlp import PaperModel
from modescope.core.models.parametric.surrogate import Surrogate
from modescope.core.models.parametric.turbulent import TurbulentSurrogate
from modescope.core.models.storage import Tree


def from_tree(kind: str, tree: Tree) -> ParametricModel:
    if kind == "mlp":
        return PaperModel.from_tree(tree)
    return (TurbulentSurrogate if tree["mesh"].toroidal else Surrogate).from_tree(tree)

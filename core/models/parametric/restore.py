"""A parametric model from the contents of its file, or of a project."""

from modescope.core.data.dataset import Dataset
from modescope.core.models.parametric.base import ParametricModel
from modescope.core.models.parametric.donors import Donors
from modescope.core.models.parametric.mlp import PaperModel
from modescope.core.models.parametric.surrogate import Surrogate
from modescope.core.models.parametric.turbulent import TurbulentSurrogate
from modescope.core.models.storage import Tree


def from_tree(kind: str, tree: Tree) -> ParametricModel:
    if kind == "mlp":
        return PaperModel.from_tree(tree)
    return (TurbulentSurrogate if tree["mesh"].toroidal else Surrogate).from_tree(tree)


def without_data(model: ParametricModel) -> Tree:
    """What a project keeps of a model: all but the mesh and the donors' frames."""
    tree = {**model.to_tree(), "mesh": None}
    if "donors" in tree:
        tree["donors"]["snapshots"] = None
    return tree


def with_data(kind: str, tree: Tree, dataset: Dataset) -> ParametricModel:
    """The model again, from `without_data` and the data that it was fitted to."""
    tree = {**tree, "mesh": dataset.mesh}
    if donors := tree.get("donors"):
        runs = [dataset.run(name) for name in donors["names"]]
        tree["donors"] = Donors.of(runs, list(tree["fields"]), donors["features"]).to_tree()
    return from_tree(kind, tree)

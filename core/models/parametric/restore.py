"""A parametric model from the contents of its file, or of a project."""

import numpy as np

from modescope.core.data.dataset import Dataset
from modescope.core.models.parametric.base import ParametricModel
from modescope.core.models.parametric.donors import Donors
from modescope.core.models.parametric.mlp import PaperModel
from modescope.core.models.parametric.surrogate import Surrogate
from modescope.core.models.parametric.turbulent import TurbulentSurrogate
from modescope.core.models.storage import Tree

_PROJECT_BYTES = 200_000_000


def from_tree(kind: str, tree: Tree) -> ParametricModel:
    if kind == "mlp":
        return PaperModel.from_tree(tree)
    return (TurbulentSurrogate if tree["mesh"].toroidal else Surrogate).from_tree(tree)


def without_data(model: ParametricModel) -> Tree | None:
    """What a project keeps of a model: all but the mesh and the donors' frames.

    Nothing, if that is too much to write again after every edit.
    """
    tree: Tree = {**model.to_tree(), "mesh": None}
    if "donors" in tree:
        tree["donors"]["snapshots"] = None
    return tree if _bytes(tree) <= _PROJECT_BYTES else None


def suits(tree: Tree, dataset: Dataset) -> bool:
    """Whether a kept model has the fields, training runs and parameters of `dataset`."""
    space, runs = tree["space"], dataset.split("train")
    return (
        tree["fields"] == dataset.fields
        and tuple(space["names"]) == dataset.parameter_names
        and list(space["runs"]) == [run.name for run in runs]
        and np.array_equal(space["values"], dataset.parameters(runs))
    )


def with_data(kind: str, tree: Tree, dataset: Dataset) -> ParametricModel:
    """The model again, from `without_data` and the data that it was fitted to."""
    tree = {**tree, "mesh": dataset.mesh}
    if donors := tree.get("donors"):
        runs = [dataset.run(name) for name in donors["names"]]
        tree["donors"] = Donors.of(runs, list(tree["fields"]), donors["features"]).to_tree()
    return from_tree(kind, tree)


def _bytes(item: object) -> int:
    if isinstance(item, dict):
        return sum(map(_bytes, item.values()))
    return item.nbytes if isinstance(item, np.ndarray) else 0

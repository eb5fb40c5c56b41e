"""Sensor models from the contents of a model file."""

from modescope.core.models.sensing.belief import Method
from modescope.core.models.sensing.ensemble_model import Ensemble
from modescope.core.models.sensing.model import SensorModel
from modescope.core.models.sensing.network import Network
from modescope.core.models.sensing.ridge import DelayRidge
from modescope.core.models.sensing.screening import Screen
from modescope.core.models.sensing.sensor import Sensor
from modescope.core.models.sensing.space import Space
from modescope.core.models.sensing.trajectory import TrajectoryFilter
from modescope.core.models.storage import Tree


def from_tree(kind: str, tree: Tree) -> SensorModel | Ensemble:
    space = Space.from_tree(tree["space"])
    if kind != Ensemble.kind:
        return _model(space, tree)
    for member in tree["members"].values():
        member["method"] |= tree["shared"]
    return Ensemble(tuple(_model(space, member) for member in tree["members"].values()))


def _model(space: Space, tree: Tree) -> SensorModel:
    method: Method
    if tree["method_name"] == TrajectoryFilter.name:
        method = TrajectoryFilter.from_tree(tree["method"])
    else:
        method = DelayRidge.from_tree(tree["method"])
    return SensorModel(
        space,
        tuple(Sensor(**sensor) for sensor in tree["sensors"]),
        Screen(**tree["screen"]),
        method,
        tree["network"] and Network.from_tree(tree["network"]),
        lambda model: dict(tree["std_scales"]),
    )

"""A SHRED network as an ONNX graph, with its scaling, for use without Python."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np

from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError
from modescope.core.files import PathLike, atomic_output
from modescope.core.models.sensing.model import SensorModel
from modescope.core.models.sensing.network import Network
from modescope.core.models.sensing.sensor import sensor_names

_OPSET, _IR_VERSION = 17, 8
_MAX_BYTES = 1_900_000_000


def export_onnx(
    model: SensorModel, path: PathLike, overwrite: bool = False, fields: bool = True
) -> None:
    """Write the network of a SHRED model.

    Inputs: `readings` (rows, sensors) in physical units, NaN where missing, one row per training
    time step; `parameters` (inputs,) if the model takes any; and, but for the paper's windows,
    `memory` (layers, 2, 64): zeros at the start of a log, then the last call's `next_memory`.
    Outputs: `coefficients_<field>` (rows, rank), and with `fields` also `<field>` in its units.
    """
    from onnx import TensorProto, checker, helper

    network = getattr(model, "network", None)
    if network is None:
        raise ModescopeError("Only a single SHRED model has a network. Fit one with --model shred.")
    space, graph = model.space, _Graph()
    if fields and sum(pod.modes_.nbytes for pod in space.pods.values()) > _MAX_BYTES:
        raise ModescopeError(f"{path}: the modes exceed ONNX's 2 GB. Fit at a lower rank.")
    inputs: dict[str, tuple[str | int, ...]] = {"readings": ("rows", len(model.sensors))}
    outputs: dict[str, tuple[str | int, ...]] = {}
    if network.inputs:
        inputs["parameters"] = (len(network.inputs),)
    if network.lags:
        values = _windows(graph, network)
    else:
        values = _recurrent(graph, network)
        inputs["memory"] = network.blank().shape
    for weights, bias in network.decoder[:-1]:
        values = graph.add("Relu", graph.add("Gemm", values, weights, bias))
    weights, bias = network.decoder[-1]
    for name, part in space.columns.items():
        pod, label = space.pods[name], f"coefficients_{name}"
        graph.add("Gemm", values, weights[:, part], bias[part], names=[label])
        outputs[label] = ("rows", len(pod.modes_))
        if fields:
            flat = graph.add("Gemm", label, pod.modes_, pod.mean_)
            graph.add("Reshape", flat, np.array([-1, *space.shape(name)]), names=[name])
            outputs[name] = ("rows", *space.shape(name))
    if not network.lags:
        outputs["next_memory"] = inputs["memory"]
    ends = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, size) for name, size in end.items()]
        for end in (inputs, outputs)
    )
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "shred", next(ends), next(ends), graph.constants),
        producer_name="modescope",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    described = {
        "sensors": dict(zip(sensor_names(model.sensors), map(asdict, model.sensors), strict=True)),
        "units": {name: info.units for name, info in space.fields.items()},
        "parameters": network.inputs,
        "time_step": network.step,
    }
    helper.set_model_props(proto, {key: json.dumps(value) for key, value in described.items()})
    checker.check_model(proto)
    with atomic_output(path, overwrite) as draft:
        draft.write_bytes(proto.SerializeToString())


class _Graph:
    """Nodes in the making. An operand is the name of a value, or an array to store."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, kind: str, *operands: Any, names: list[str] | None = None, **options: Any) -> str:
        from onnx import helper

        names = names or [f"/{kind}_{len(self.nodes)}"]
        given = [item if isinstance(item, str) else self._store(item) for item in operands]
        self.nodes.append(helper.make_node(kind, given, names, **options))
        return names[0]

    def _store(self, values: Any) -> str:
        from onnx import numpy_helper

        array = np.asarray(values)
        array = array.astype(np.int64 if array.dtype.kind == "i" else np.float32)
        self.constants.append(numpy_helper.from_array(array, f"/constant_{len(self.constants)}"))
        return str(self.constants[-1].name)


def _encode(graph: _Graph, network: Network, readings: str) -> str:
    """(rows, features), as `Encoding` does it."""
    encoding, add = network.encoding, graph.add
    missing = add("IsNaN", readings)
    plain = add("Div", add("Sub", readings, encoding.centre), encoding.scale)
    departure = add("Div", add("Sub", readings, encoding.rest), encoding.fine)
    magnified = add("Mul", add("Asinh", departure), encoding.gain)
    parts = [add("Where", missing, 0.0, part) for part in (plain, magnified, 1.0)]
    if network.inputs:
        given = add(
            "Div", add("Sub", "parameters", encoding.parameter_centre), encoding.parameter_scale
        )
        parts.append(
            add("Expand", given, add("Concat", add("Shape", readings, end=1), [1], axis=0))
        )
    return add("Concat", *parts, axis=1)


def _lstm(graph: _Graph, steps: str, layer: tuple[Array, Array], *start: str) -> tuple[str, ...]:
    """One layer over `steps` (T, batch, inputs): its outputs, last hidden and cell state."""
    size = len(layer[1]) // 4
    order = np.arange(4 * size).reshape(4, size)[[0, 3, 1, 2]].ravel()  # ONNX has i, o, f, g.
    weights, bias = layer[0].T[None, order], np.pad(layer[1][order], (0, 4 * size))[None]
    names = [f"/lstm_{len(graph.nodes)}_{part}" for part in ("steps", "hidden", "cell")]
    operands = weights[..., :-size], weights[..., -size:], bias, *(("", *start) if start else ())
    graph.add("LSTM", steps, *operands, names=names, hidden_size=size)
    return graph.add("Squeeze", names[0], [1]), *names[1:]


def _recurrent(graph: _Graph, network: Network) -> str:
    add, shape = graph.add, network.blank().shape
    steps = add("Unsqueeze", _encode(graph, network, "readings"), [1])
    memory, after = add("Reshape", "memory", [-1, 1, shape[-1]]), []
    for number, layer in enumerate(network.recurrent):
        start = (add("Gather", memory, [2 * number + part]) for part in (0, 1))
        steps, *states = _lstm(graph, steps, layer, *start)
        after += states
    add("Reshape", add("Concat", *after, axis=0), shape, names=["next_memory"])
    return add("Squeeze", steps, [1])


def _windows(graph: _Graph, network: Network) -> str:
    add = graph.add
    padded = add("Pad", "readings", [network.lags - 1, 0, 0, 0], np.nan)
    rows = add("Range", 0, add("Squeeze", add("Shape", "readings", end=1)), 1)
    steps = add(
        "Gather",
        _encode(graph, network, padded),
        add("Add", rows, np.arange(network.lags)[:, None]),
    )
    for layer in network.recurrent:
        steps, hidden, _ = _lstm(graph, steps, layer)
    return add("Squeeze", hidden, [0])

"""A trained SHRED network in numpy, so that using one needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from modescope.core.arrays import Array
from modescope.core.errors import ModescopeError
from modescope.core.models.storage import Tree

_MAX_STEPS_BETWEEN_ROWS = 500
_ROWS_PER_BLOCK = 2000


@dataclass(frozen=True, eq=False)
class Encoding:
    """From readings y (..., S), NaN where missing, to the network's inputs (..., 3 S + P).

    Per sensor: (y - centre) / scale; gain asinh((y - rest) / fine), which magnifies the first
    departure from the reading at rest; and 1 if it is present. Then the known parameters.
    """

    centre: Array
    scale: Array
    rest: Array
    fine: Array
    gain: Array
    parameter_centre: Array
    parameter_scale: Array

    def __call__(self, readings: Array, parameters: Array) -> Array:
        present = np.isfinite(readings)
        plain = np.where(present, (readings - self.centre) / self.scale, 0)
        magnified = np.where(present, self.gain * np.arcsinh((readings - self.rest) / self.fine), 0)
        given = (parameters - self.parameter_centre) / self.parameter_scale
        given = np.broadcast_to(given, (*readings.shape[:-1], given.shape[-1]))
        return np.concatenate([plain, magnified, present, given], axis=-1, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Network:
    """Stacked LSTMs and a ReLU decoder whose last layer gives states (K,) in physical units.

    recurrent: per layer, weights (inputs + H, 4 H) and bias, in gate order i, f, g, o.
    decoder: per layer, weights (inputs, outputs) and bias.
    It advances by `step` from a log's first row, or from `origin` if the log starts just before
    that. `lags`: the steps that each estimate starts afresh from, or 0 for all since the log began.
    `inputs`: the parameters that it must be given.
    """

    encoding: Encoding
    recurrent: list[tuple[Array, Array]]
    decoder: list[tuple[Array, Array]]
    origin: float
    step: float
    lags: int
    inputs: tuple[str, ...]
    takes_gaps: bool
    description: str

    def follow(self, parameters: Mapping[str, float]) -> "NetworkFollower":
        if missing := [name for name in self.inputs if name not in parameters]:
            raise ModescopeError(
                f"This SHRED model takes {missing[0]} as an input. Give --param {missing[0]}=VALUE."
            )
        if extra := [name for name in parameters if name not in self.inputs]:
            raise ModescopeError(
                f"This SHRED model was trained without knowing {extra[0]}. Leave it out, or fit "
                f"again with --known {extra[0]}; a live model takes it either way."
            )
        return NetworkFollower(self, np.array([parameters[name] for name in self.inputs]))

    def advance(self, inputs: Array, memory: Array) -> Array:
        """The memory (layers, 2, ..., H) after one more step of `inputs` (..., features)."""
        after, size = np.empty_like(memory), memory.shape[-1]
        for layer, (weights, bias) in enumerate(self.recurrent):
            sums = np.concatenate([inputs, memory[layer, 0]], axis=-1) @ weights + bias
            gates = 0.5 + 0.5 * np.tanh(0.5 * sums)
            fresh = gates[..., :size] * np.tanh(sums[..., 2 * size : 3 * size])
            after[layer, 1] = gates[..., size : 2 * size] * memory[layer, 1] + fresh
            after[layer, 0] = inputs = gates[..., 3 * size :] * np.tanh(after[layer, 1])
        return after

    def blank(self, *batch: int) -> Array:
        """The memory before any reading."""
        size = len(self.recurrent[0][1]) // 4
        return np.zeros((len(self.recurrent), 2, *batch, size), np.float32)

    def decode(self, latent: Array) -> Array:
        for weights, bias in self.decoder[:-1]:
            latent = np.maximum(latent @ weights + bias, 0)
        return np.asarray(latent @ self.decoder[-1][0] + self.decoder[-1][1])

    def to_tree(self) -> Tree:
        tree = {item.name: getattr(self, item.name) for item in fields(self)}
        for part in ("recurrent", "decoder"):
            tree[part] = {str(n): {"weights": w, "bias": b} for n, (w, b) in enumerate(tree[part])}
        return {**tree, "encoding": vars(self.encoding)}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        parts: Tree = {"encoding": Encoding(**tree["encoding"]), "inputs": tuple(tree["inputs"])}
        for part in ("recurrent", "decoder"):
            parts[part] = [(layer["weights"], layer["bias"]) for layer in tree[part].values()]
        return cls(**{**tree, **parts})


class NetworkFollower:
    """Takes rows at any rate to a network that steps at the rate of its training runs.

    A step between two rows reads their interpolation. A row between two steps is estimated between
    the last step and a trial of the next, for which the readings are extrapolated.
    """

    def __init__(self, network: Network, parameters: Array) -> None:
        self.network, self.parameters = network, parameters
        # With lags, a row of the memory belongs to each window in progress, the oldest first.
        self.memory = network.blank(max(1, network.lags))
        if network.lags:
            absent = np.full((network.lags, len(network.encoding.centre)), np.nan)
            for _ in range(network.lags - 1):
                self.memory = self._step(network.encoding(absent[0], parameters))
        self.origin: float | None = None
        self.done: int | None = None
        self.started = False
        self.before: tuple[float, Array] | None = None

    def feed(self, times: Array, readings: Array) -> tuple[Array, Array]:
        """States (n, K), and the rows (n,) that the network was trained to answer."""
        network = self.network
        if self.origin is None:
            early = network.origin - 0.98 * network.step < times[0] < network.origin
            self.origin = network.origin if early else times[0]
        ticks = (times - self.origin) / network.step
        ticks = np.where(np.abs(ticks - ticks.round()) < 0.02, ticks.round(), ticks)
        states = []
        for start in range(0, len(times), _ROWS_PER_BLOCK):
            part = slice(start, start + _ROWS_PER_BLOCK)
            inputs = network.encoding(readings[part], self.parameters)
            rows = [
                self._row(*row) for row in zip(ticks[part], readings[part], inputs, strict=True)
            ]
            last, trial, share = (np.array(column) for column in zip(*rows, strict=True))
            states.append(network.decode(last))
            if (early := share > 0).any():
                ahead = network.decode(trial[early]) - states[-1][early]
                states[-1][early] += share[early, None] * ahead
        usable = np.asarray(np.isfinite(readings).all(axis=1) | network.takes_gaps)
        return np.concatenate(states), usable

    def _row(self, tick: float, reading: Array, inputs: Array) -> tuple[Array, Array, float]:
        """The latent state at the last step and at the next, and how far the row is between."""
        if self.network.lags == 1:
            latent = self._step(inputs)[-1, 0, 0]
            return latent, latent, 0.0
        if self.before is None or self.done is None:
            self.done, self.before = int(np.ceil(tick)) - 1, (tick - 1, reading)
        earlier_tick, earlier = self.before
        self.before = tick, reading

        def at(step: int) -> Array:
            if step == tick:
                return inputs
            share = min((step - tick) / max(tick - earlier_tick, 1e-9), 1.0)
            between = reading + share * (reading - earlier)
            return self.network.encoding(
                np.where(np.isnan(between), reading, between), self.parameters
            )

        reached = int(np.floor(tick))
        for step in range(max(self.done, reached - _MAX_STEPS_BETWEEN_ROWS) + 1, reached + 1):
            self.memory, self.done, self.started = self._step(at(step)), step, True
        last = self.memory[-1, 0, 0]
        if tick == reached:
            return last, last, 0.0
        trial = self._step(at(reached + 1))[-1, 0, 0]
        return (last, trial, tick - reached) if self.started else (trial, trial, 0.0)

    def _step(self, inputs: Array) -> Array:
        memory = self.memory
        if self.network.lags:
            memory = np.concatenate([memory[:, :, 1:], self.network.blank(1)], axis=2)
            return self.network.advance(np.tile(inputs, (self.network.lags, 1)), memory)
        return self.network.advance(inputs[None], memory)

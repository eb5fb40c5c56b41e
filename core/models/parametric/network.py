"""Small tanh networks: evaluated with NumPy, trained with PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from modescope.core.arrays import Array
from modescope.core.models.storage import Tree
from modescope.core.models.torch_library import preload_torch
from modescope.core.progress import Progress, Report


@dataclass(frozen=True)
class Recipe:
    """The paper fixes the tanh, AMSGrad, dropout and `weight_decay`; the rest are our choices."""

    hidden: tuple[int, ...] = (64, 64)
    dropout: float = 0.05
    weight_decay: float = 1e-4
    learning_rate: float = 1e-2
    batch: int = 128
    steps: int = 1500


@dataclass(frozen=True, eq=False)
class Network:
    """Layers (inputs + 1, outputs), with the bias in the last row and tanh between them."""

    layers: tuple[Array, ...]

    def __call__(self, inputs: Array) -> Array:
        """(S, outputs) from (S, inputs)."""
        values = inputs
        for depth, layer in enumerate(self.layers):
            values = (np.tanh(values) if depth else values) @ layer[:-1] + layer[-1]
        return values

    def to_tree(self) -> Tree:
        return {str(depth): layer for depth, layer in enumerate(self.layers)}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(tuple(tree.values()))


def train_networks(
    inputs: Array, targets: Sequence[Array], recipe: Recipe, seed: int, progress: Report
) -> list[Network]:
    """One network from `inputs` (S, d) to each of `targets` (S, k), both z-scored here.

    The loss of each is mean |target - output|^2 + (weight_decay / L) sum |W|^2 over its L layers.
    They share nothing, but are stacked so that one optimiser step serves them all. The z-scores
    are folded into the first and last layers of the result.
    """
    preload_torch()
    import torch

    count, widths = len(targets), [target.shape[1] for target in targets]
    centre, spread = _moments(inputs)
    scales = [_moments(target) for target in targets]
    wanted, used = np.zeros((count, len(inputs), max(widths))), np.zeros((count, 1, max(widths)))
    for number, (target, (level, scale)) in enumerate(zip(targets, scales, strict=True)):
        wanted[number, :, : len(level)] = (target - level) / scale
        used[number, :, : len(level)] = 1
    x, y, mask = (
        torch.tensor(array, dtype=torch.float32)
        for array in ((inputs - centre) / spread, wanted, used)
    )

    random = torch.Generator().manual_seed(seed)
    sizes = [inputs.shape[1], *recipe.hidden, max(widths)]
    weights = [
        (torch.randn(count, m, n, generator=random) * (2 / (m + n)) ** 0.5).requires_grad_()
        for m, n in pairwise(sizes)
    ]
    biases = [torch.zeros(count, 1, n, requires_grad=True) for n in sizes[1:]]
    # Adam adds weight_decay x W to the gradient, which is that of the penalty with this factor.
    decay = 2 * recipe.weight_decay / len(weights)
    groups: list[dict[str, Any]] = [{"params": weights, "weight_decay": decay}, {"params": biases}]
    optimiser = torch.optim.Adam(groups, recipe.learning_rate, amsgrad=True, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, recipe.steps)
    batch, keep = min(recipe.batch, max(len(inputs), 32)), 1 - recipe.dropout

    threads = torch.get_num_threads()
    # Work this small gains nothing from threads, and on busy cores they nearly stop it.
    torch.set_num_threads(1)
    try:
        for step in range(recipe.steps):
            if step % 25 == 0:
                progress(Progress(step / recipe.steps, "Training"))
            rows = torch.randint(len(inputs), (batch,), generator=random)
            values = x[rows].expand(count, -1, -1)
            for depth, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
                if depth:
                    kept = torch.rand(values.shape[1:], generator=random) < keep
                    values = torch.tanh(values) * (kept / keep)
                values = torch.baddbmm(bias, values, weight)
            optimiser.zero_grad()
            torch.autograd.backward(((values - y[:, rows]) * mask).square().sum() / batch)
            optimiser.step()
            schedule.step()
    finally:
        torch.set_num_threads(threads)

    stacked = [
        torch.cat(pair, 1).detach().double().numpy() for pair in zip(weights, biases, strict=True)
    ]
    networks = []
    for number, (level, scale) in enumerate(scales):
        layers = [layer[number].copy() for layer in stacked]
        layers[0][:-1] /= spread[:, None]
        layers[0][-1] -= centre @ layers[0][:-1]
        layers[-1] = layers[-1][:, : len(level)] * scale
        layers[-1][-1] += level
        networks.append(Network(tuple(layers)))
    return networks


def _moments(rows: Array) -> tuple[Array, Array]:
    """Mean and standard deviation of each column; a constant one keeps a harmless scale."""
    mean, spread = rows.mean(axis=0, dtype=float), rows.std(axis=0, dtype=float)
    return mean, np.maximum(spread, 1e-9 * spread.max() + 1e-30)

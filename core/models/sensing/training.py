"""The SHRED network in torch. Only training imports this."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from modescope.core.arrays import Array
from modescope.core.models.sensing.optimiser import Soap

HIDDEN, LAYERS, DECODER = 64, 2, (350, 400)


class Learner:
    """An LSTM of 2 x 64 and a decoder of 350 and 400, with their optimiser.

    The decoder's outputs times `scale` (outputs,) plus `centre` are the estimates. `field`
    (outputs,) groups them for the loss. Weights are drawn from `random`, so torch's own generator
    is left alone and several learners can train at once.
    """

    def __init__(
        self,
        features: int,
        centre: Array,
        scale: Array,
        field: Array,
        random: np.random.Generator,
        fast: bool,
    ) -> None:
        # More threads gain little on so small a network, and stall when the cores are busy.
        torch.set_num_threads(1)
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.random = random
        self.centre, self.scale = self.tensor(centre), self.tensor(scale)
        self.fields = self.tensor(np.eye(field.max() + 1)[field])
        halves = fast and self.device.type == "cpu" and _has_fast_bfloat16()
        self.dtype = torch.bfloat16 if halves else torch.float32

        def drawn(rows: int, columns: int, gain: float) -> Tensor:
            values = random.uniform(-1, 1, (rows, columns)) * gain / np.sqrt(columns)
            return self.tensor(values).requires_grad_()

        # Each layer is one matrix, with its bias as the last column.
        widths = [features] + [HIDDEN] * (LAYERS - 1)
        self.recurrent = [drawn(4 * HIDDEN, width + HIDDEN + 1, 1.4) for width in widths]
        sizes = list(pairwise([HIDDEN, *DECODER, len(centre)]))
        gains = [2.4, 2.4, 0.0] if fast else [1.0] * 3
        self.decoder = [drawn(b, a + 1, gain) for (a, b), gain in zip(sizes, gains, strict=True)]
        if fast:
            with torch.no_grad():
                # Gates that begin by remembering for anything from 1 to 100 steps.
                for layer in self.recurrent:
                    memory = self.tensor(np.linspace(0, np.log(100), HIDDEN))
                    layer[:HIDDEN, -1], layer[HIDDEN : 2 * HIDDEN, -1] = -memory, memory
        self.weights = self.recurrent + self.decoder
        self.optimiser = Soap(self.weights, fast, self.dtype)
        self.balance: Tensor | None = None
        self.usual = 0.0

    def tensor(self, values: Array) -> Tensor:
        return torch.as_tensor(np.ascontiguousarray(values, np.float32), device=self.device)

    def learn(self, inputs: Array, at: Array, targets: Array, weights: Array, rate: float) -> float:
        """One step on the mean relative error. A field counts alike whatever its present error."""
        errors = self._errors(self._outputs(inputs, at, self.dtype), targets, weights).mean(0)
        level = errors.detach() + 1e-3
        self.balance = level if self.balance is None else self.balance.lerp(level, 0.05)
        self._descend((errors / self.balance).mean(), rate)
        return float(errors.detach().mean())

    def learn_squares(self, inputs: Array, at: Array, targets: Array, rate: float) -> float:
        """One step on the mean squared error of the scaled outputs, with dropout."""
        misses = self._outputs(inputs, at, torch.float32, 0.1) - self.tensor(targets)
        loss = (misses / self.scale.clamp(min=1e-30)).square().mean()
        self._descend(loss, rate)
        return float(loss.detach())

    @torch.no_grad()
    def predict(self, inputs: Array, at: Array) -> Array:
        return self._outputs(inputs, at, torch.float32).cpu().numpy()

    @torch.no_grad()
    def hidden(self, inputs: Array, at: Array) -> Array:
        """(M, 400) what the last layer is given."""
        return self._hidden(inputs, at, torch.float32, 0).cpu().numpy()

    def snapshot(self) -> list[Tensor]:
        return [weight.detach().clone() for weight in self.weights]

    @torch.no_grad()
    def restore(self, snapshot: list[Tensor]) -> None:
        for weight, kept in zip(self.weights, snapshot, strict=True):
            weight.copy_(kept)

    def layers(self) -> list[tuple[Array, Array]]:
        """Weights (inputs, outputs) and biases as numpy, the last layer with its scaling."""
        matrices = self.snapshot()
        matrices[-1] *= self.scale[:, None]
        matrices[-1][:, -1] += self.centre
        arrays = [matrix.cpu().numpy().T.copy() for matrix in matrices]
        return [(array[:-1], array[-1]) for array in arrays]

    def _descend(self, loss: Tensor, rate: float) -> None:
        gradients = torch.autograd.grad(loss, self.weights)
        norm = torch.stack([gradient.norm() for gradient in gradients]).norm()
        if torch.isfinite(norm):
            self.usual = float(norm) if not self.optimiser.steps else self.usual
            # A rare steep batch must not throw away what has been learnt.
            shrink = min(1.0, 1.5 * self.usual / (float(norm) + 1e-30))
            self.usual += 0.1 * (shrink * float(norm) - self.usual)
            self.optimiser.step(tuple(g.mul_(shrink) for g in gradients), rate)

    def _errors(self, outputs: Tensor, targets: Array, weights: Array) -> Tensor:
        # Made relative first: the square of a density in m^-3 overflows single precision.
        misses = (outputs - self.tensor(targets)) * (self.tensor(weights) @ self.fields.T)
        return (misses.square() @ self.fields + 1e-10).sqrt()

    def _outputs(self, inputs: Array, at: Array, dtype: torch.dtype, dropout: float = 0) -> Tensor:
        outputs = _linear(self._hidden(inputs, at, dtype, dropout), self.decoder[-1])
        return outputs.float() * self.scale + self.centre

    def _hidden(self, inputs: Array, at: Array, dtype: torch.dtype, dropout: float) -> Tensor:
        logs, length, _ = inputs.shape
        flat = []
        for layer in self.recurrent:
            parts = layer[:, : -HIDDEN - 1], layer[:, -HIDDEN - 1 : -1], layer[:, -1]
            flat += [part.contiguous() for part in parts] + [layer.new_zeros(len(layer))]
        start = [flat[0].new_zeros(LAYERS, logs, HIDDEN)] * 2
        steps = self.tensor(inputs.transpose(1, 0, 2))
        training = torch.is_grad_enabled()
        latent = torch.lstm(steps, start, flat, True, LAYERS, 0.0, training, False, False)[0]
        rows = torch.as_tensor(at % length * logs + at // length, device=self.device)
        values = latent.reshape(-1, HIDDEN).index_select(0, rows).to(dtype)
        for layer in self.decoder[:-1]:
            values = _linear(values, layer).relu()
            if dropout:
                values = (
                    values * self.tensor(self.random.random(values.shape) > dropout) / (1 - dropout)
                )
        return values


def _linear(values: Tensor, layer: Tensor) -> Tensor:
    weights, bias = torch.split(layer.to(values.dtype), [layer.shape[1] - 1, 1], dim=1)
    return torch.addmm(bias.T, values, weights.T)


def _has_fast_bfloat16() -> bool:
    """Whether the processor multiplies 16-bit floats itself; emulating them is slow."""
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())

"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each weight matrix's gradient covariances.

On these small networks it reaches in a few hundred steps what Adam needs thousands for. Written
here because torch has none, and because the first use of `torch.optim` takes over a second.
"""

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.9, 0.99
_MAX_SIDE = 1024
_EVERY = 20


class Soap:
    """With `rotate` false, and for vectors, it is plain Adam."""

    def __init__(self, weights: list[Tensor], rotate: bool, dtype: torch.dtype) -> None:
        self.weights, self.dtype, self.steps = weights, dtype, 0
        self.first = [torch.zeros_like(weight) for weight in weights]
        self.second = [torch.zeros_like(weight) for weight in weights]
        self.covariances = [
            {
                side: weight.new_zeros(size, size)
                for side, size in enumerate(weight.shape)
                if rotate and weight.ndim == 2 and size <= _MAX_SIDE
            }
            for weight in weights
        ]
        self.bases: list[dict[int, Tensor]] = [{} for _ in weights]

    @torch.no_grad()
    def step(self, gradients: tuple[Tensor, ...], rate: float) -> None:
        self.steps += 1
        rate *= (1 - _MEMORY**self.steps) ** 0.5 / (1 - _MOMENTUM**self.steps)
        renew = self.steps in (1, 4, 10) or self.steps % (_EVERY * (1 + self.steps // 200)) == 0
        for number, (weight, gradient) in enumerate(zip(self.weights, gradients, strict=True)):
            first, second, bases = self.first[number], self.second[number], self.bases[number]
            if self.steps % 2 or self.steps < 10:
                for side, covariance in self.covariances[number].items():
                    rows = gradient.movedim(side, 0).to(self.dtype)
                    covariance.lerp_((rows @ rows.T).float(), 0.05)
            if renew and self.covariances[number]:
                self._renew(number)
            rotated = self._rotate(gradient, bases, False)
            first.lerp_(rotated, 1 - _MOMENTUM)
            second.mul_(_MEMORY).addcmul_(rotated, rotated, value=1 - _MEMORY)
            update = first / second.sqrt().add_(1e-12)
            weight.add_(self._rotate(update, bases, True), alpha=-rate)

    def _rotate(self, values: Tensor, bases: dict[int, Tensor], back: bool) -> Tensor:
        for side, basis in bases.items():
            turn = basis.T if back else basis
            values = values.to(self.dtype) @ turn if side else turn.T @ values.to(self.dtype)
        return values.float()

    def _renew(self, number: int) -> None:
        """Follow the eigenvectors by one step of orthogonal iteration."""
        bases = self.bases[number]
        momentum = self._rotate(self.first[number], bases, True)
        for side, covariance in self.covariances[number].items():
            eye = torch.eye(len(covariance), device=covariance.device)
            steady = covariance / (covariance.trace() + 1e-30) + 1e-7 * eye
            if side in bases:
                image = steady @ bases[side].float()
                order = (image * bases[side]).sum(0).argsort(descending=True)
                self.second[number].copy_(self.second[number].index_select(side, order))
                basis = torch.linalg.qr(image[:, order]).Q
            else:
                basis = torch.linalg.eigh(steady.double()).eigenvectors.flip(1)
            bases[side] = basis.to(self.dtype).contiguous()
        self.first[number].copy_(self._rotate(momentum, bases, False))

"""Fused Adam. `torch.optim.Adam` would import the compiler stack: seconds for each worker."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    def __init__(self, weights: Iterable[Tensor], lr: float) -> None:
        self.weights, self.lr = list(weights), lr
        self.means = [torch.zeros_like(weight) for weight in self.weights]
        self.squares = [torch.zeros_like(weight) for weight in self.weights]
        self.steps = [weight.new_zeros((), dtype=torch.float32) for weight in self.weights]

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients, then drop them."""
        grads = [weight.grad for weight in self.weights if weight.grad is not None]
        adam(
            self.weights,
            grads,
            self.means,
            self.squares,
            [],
            self.steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.lr,
            weight_decay=0,
            eps=1e-8,
            maximize=False,
        )
        for weight in self.weights:
            weight.grad = None

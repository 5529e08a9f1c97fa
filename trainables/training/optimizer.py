"""Gradient descent on a model, in a state that can be saved after any step."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

import torch
from torch import Tensor
from torch.optim.adam import adam

from trainables.model import Learner

# The average takes this many times 1/t of step t: it leans on the last fifth or so of the run.
_RECENCY = 5


class Optimizer:
    """With `averaging`, the model holds the average between steps, and so is scored and saved."""

    def __init__(self, model: Learner) -> None:
        self.model = model
        self.adam = Adam(model.parameters(), model.params.lr, model.params.adam_beta1)
        self._latest = [w.detach().clone() for w in self.adam.weights if model.params.averaging]
        self._batches: Iterator[Tensor] = iter(())
        self._epoch_rng = model.rng.get_state()

    def take(self, step: int) -> Tensor:
        """Take the step that follows `step` others, and return its loss."""
        model, params = self.model, self.model.params
        if step % model.steps_per_epoch == 0:
            self._epoch_rng, self._batches = model.rng.get_state(), model.batches()
        self._swap()
        loss = model.backward(next(self._batches))
        self.adam.lr = (
            params.lr / (1 + step / params.lr_halving) if params.lr_halving else params.lr
        )
        self.adam.step()
        self._swap()
        for weight, latest in zip(self.adam.weights, self._latest, strict=False):
            weight.data.lerp_(latest, _RECENCY / (step + _RECENCY))
        return loss

    def _swap(self) -> None:
        for weight, other in zip(self.adam.weights, self._latest, strict=False):
            weight.data, other.data = other.data, weight.data

    def state(self) -> dict[str, Tensor]:
        moments = [*self.adam.means, *self.adam.squares, *self.adam.steps, *self._latest]
        random = {"rng": self.model.rng.get_state(), "epoch_rng": self._epoch_rng}
        return {str(n): moment for n, moment in enumerate(moments)} | random

    def restore(self, state: dict[str, Tensor], step: int) -> None:
        for name, moment in self.state().items():
            if name.isdecimal():
                moment.copy_(state[name])
        # The epoch's order is drawn again, and the batches already taken are passed over.
        self._epoch_rng = state["epoch_rng"]
        self.model.rng.set_state(self._epoch_rng)
        self._batches = self.model.batches()
        deque(islice(self._batches, step % self.model.steps_per_epoch), maxlen=0)
        self.model.rng.set_state(state["rng"])


class Adam:
    """Fused. `torch.optim.Adam` would import the compiler stack: seconds for each worker."""

    def __init__(self, weights: Iterable[Tensor], lr: float, beta1: float = 0.9) -> None:
        self.weights, self.lr, self.beta1 = list(weights), lr, beta1
        self.means = [torch.zeros_like(weight) for weight in self.weights]
        self.squares = [torch.zeros_like(weight) for weight in self.weights]
        self.steps = [weight.new_zeros((), dtype=torch.float32) for weight in self.weights]

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients, then drop them."""
        rows = zip(self.weights, self.means, self.squares, self.steps, strict=True)
        used = [(weight.grad, weight, *rest) for weight, *rest in rows if weight.grad is not None]
        grads, weights, means, squares, steps = map(list, zip(*used, strict=True))
        adam(
            weights,
            grads,
            means,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            beta1=self.beta1,
            beta2=0.999,
            lr=self.lr,
            weight_decay=0,
            eps=1e-8,
            maximize=False,
        )
        for weight in self.weights:
            weight.grad = None

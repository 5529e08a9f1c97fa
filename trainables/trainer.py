"""The only train/validate loop."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import torch
from torch import Tensor

from trainables.data.parts import TrainingData
from trainables.errors import DivergedError
from trainables.metrics import Metric
from trainables.model import Scores
from trainables.models import find_model
from trainables.optimizer import Adam

# Weights are sent, stored, read back and written twice more.
_EXPORT_BYTES_A_SECOND = 50e6


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """With the data, all that decides a training."""

    model: str
    params: dict[str, Any]
    metric: str
    seed: int


@dataclass(frozen=True, kw_only=True)
class Validation:
    epoch: int
    step: int
    score: float
    scores: Scores
    train_seconds: float


class Trainer:
    """Trains one recipe. Validating draws no random numbers, so it never changes the weights."""

    def __init__(self, recipe: Recipe, data: TrainingData, device: str = "cpu") -> None:
        kind = find_model(recipe.model)
        started = time.perf_counter()
        self.params = kind.Params.parse(recipe.params)
        self.metric = Metric.parse(kind.task, recipe.metric)
        self.model = kind(self.params, data, torch.Generator(device).manual_seed(recipe.seed))
        self.optimizer = Adam(self.model.parameters(), self.params.lr)
        self.validate_every = -(-kind.steps_between_validations // self.model.steps_per_epoch)
        self.step = 0
        self.train_seconds = 0.0
        self._validation_seconds = 0.0
        self.best: Validation | None = None
        self.best_weights: dict[str, Tensor] = {}
        # Why `run` is over: "epochs", "patience" or "cut". Set before its last result is yielded.
        self.ended: str | None = None
        # Not through `self`: the cycle would keep a finished trial's memory until a collection.
        self._batches = chain.from_iterable(map(kind.batches, repeat(self.model)))
        size = sum(weight.nbytes for weight in self.optimizer.weights)
        self._export_seconds = 4 * (time.perf_counter() - started) + size / _EXPORT_BYTES_A_SECOND

    @property
    def epoch(self) -> int:
        """Epochs begun."""
        return -(-self.step // self.model.steps_per_epoch)

    def validation_seconds(self) -> float:
        """How long a validation takes; estimated if the first one is slow to come."""
        if not self._validation_seconds and self.train_seconds > 1:
            self._validation_seconds = self.model.time_validation(self.metric)
        return self._validation_seconds

    def closing_seconds(self) -> float:
        """About how long it takes to build this model again, score it and write it out."""
        return self._export_seconds + self.validation_seconds()

    def run(self, cut: Callable[[], bool] = lambda: False) -> Iterator[Validation]:
        """Yield each validation. `cut` is asked after every step; True validates and ends."""
        validate = self.model.validator(self.metric)
        per_epoch, stale = self.model.steps_per_epoch, 0
        last = self.params.epochs * per_epoch
        while not self.ended:
            was_cut = self.train(min(self.step + self.validate_every * per_epoch, last), cut)
            started = time.perf_counter()
            scores = validate()
            self._validation_seconds = time.perf_counter() - started
            result = Validation(
                epoch=self.epoch,
                step=self.step,
                score=scores[self.metric.name],
                scores=scores,
                train_seconds=self.train_seconds,
            )
            stale += 1
            if self.best is None or result.score > self.best.score:
                self.best, stale = result, 0
                self.best_weights = {k: v.clone() for k, v in self.model.state_dict().items()}
            if self.step == last:
                self.ended = "epochs"
            elif 0 < self.params.patience <= stale:
                self.ended = "patience"
            elif was_cut:
                self.ended = "cut"
            yield result

    def train(self, until_step: int, cut: Callable[[], bool] = lambda: False) -> bool:
        """Take steps without validating, and say whether `cut` ended them."""
        losses, was_cut = torch.zeros((), device=self.model.device), False
        started, before = time.perf_counter(), self.train_seconds
        while self.step < until_step and not was_cut:
            losses += self.take_step()
            self.train_seconds = before + time.perf_counter() - started
            was_cut = cut()
        # Reading the loss waits for a GPU, so it is done once, and before the clock is read.
        finite = bool(losses.isfinite())
        self.train_seconds = before + time.perf_counter() - started
        if not finite:
            raise DivergedError(f"training diverged: the loss is not finite by epoch {self.epoch}")
        return was_cut

    def take_step(self) -> Tensor:
        loss = self.model.backward(next(self._batches))
        self.optimizer.step()
        self.step += 1
        return loss

"""What the trainer asks of a model."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from trainables.data.parts import HeldOut, Task
from trainables.errors import DivergedError
from trainables.metrics import Metric
from trainables.params import Params

Scores = dict[str, float]


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


class Model(nn.Module, ABC):
    """A model bound to its training graph. All of its randomness comes from `rng`."""

    task: ClassVar[Task]
    Params: ClassVar[type[Params]]
    # Validating more often than this many steps would cost more than it tells.
    steps_between_validations: ClassVar[int] = 1

    steps_per_epoch: int

    def __init__(self, params: Any, data: Any, rng: torch.Generator) -> None:
        super().__init__()
        self.params, self.data, self.rng = params, data, rng
        self.device = rng.device

    @classmethod
    def memory(cls, params: Any, data: Any) -> int:
        """About how many bytes a training takes: the process, the pairs, and the dense arrays."""
        return 4 * 10**8 + 120 * len(data.train) + 4 * cls.dense_values(params, data)

    @classmethod
    @abstractmethod
    def dense_values(cls, params: Any, data: Any) -> int:
        """How many numbers the weights, their copies and a step's arrays hold at the peak."""

    @abstractmethod
    def batches(self) -> Iterator[Tensor]:
        """One epoch of samples."""

    @abstractmethod
    def backward(self, batch: Tensor) -> Tensor:
        """Set the gradient of loss plus L2 penalty on every weight; return the loss alone."""

    @abstractmethod
    def validator(self, metric: Metric) -> Callable[[], Scores]:
        """A function that scores the current weights on the validation part."""

    @abstractmethod
    def test(self, held: HeldOut, metric: Metric) -> Scores:
        """Score `held` with the validation pairs counted as known."""

    def time_validation(self, metric: Metric) -> float:
        """About how many seconds a validation takes."""
        return timed(self.validator(metric))

    def rate(self, dropout: float) -> float:
        return dropout if self.training else 0.0

    @torch.no_grad()
    def vectors(self) -> Tensor:
        """Every node's final vector, without dropout."""
        training = self.training
        vectors = self.eval()()
        self.train(training)
        # A finite sum of squares bounds every dot product too.
        if not torch.linalg.vector_norm(vectors).square().isfinite():
            raise DivergedError("training diverged: the vectors are not finite")
        return vectors

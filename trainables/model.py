"""What the trainer asks of a model."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from trainables.data.dataset import HeldOut, Task
from trainables.errors import DivergedError
from trainables.evaluation.cold_users import served_evaluator
from trainables.evaluation.evaluator import Outcome
from trainables.evaluation.metrics import Metric
from trainables.ops.dropout import dropout
from trainables.params import Params, TrainedParams, Value
from trainables.scoring import Scorer


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


class Model(nn.Module, ABC):
    """A model bound to its training graph. All of its randomness comes from `rng`.

    A training-free model has no weights, and does all its work in `scorer`.
    """

    task: ClassVar[Task]
    Params: ClassVar[type[Params]] = Params
    # False for a model that computes with SciPy and NumPy alone, and so has no use for a GPU.
    uses_device: ClassVar[bool] = True
    # On data without times it is another built-in model, so `auto` and the baselines leave it out.
    needs_times: ClassVar[bool] = False
    # It has weights, which depend on the seed.
    seeded: ClassVar[bool] = False
    steps_per_epoch = 1

    def __init__(self, params: Any, data: Any, rng: torch.Generator) -> None:
        super().__init__()
        self.params, self.data, self.rng = params, data, rng
        self.device = rng.device

    @classmethod
    def memory(cls, params: Any, data: Any) -> int:
        """About how many bytes a training takes: the process, the pairs, and the dense arrays."""
        values = cls.dense_values(params, data) + cls.kept_values(params, data)
        return 4 * 10**8 + 120 * len(data.train) + 4 * values

    @classmethod
    def dense_values(cls, params: Any, data: Any) -> int:
        """How many numbers the weights, their copies and a step's arrays hold at the peak."""
        return 0

    @classmethod
    def kept_values(cls, params: Any, data: Any) -> int:
        """How many more the process keeps for later trials, even while it runs other models."""
        return 0

    @classmethod
    def core_seconds(cls, params: Any, data: Any) -> float:
        """Roughly how long fitting and one validation take, where nothing can cut them short."""
        return 0.0

    @classmethod
    def suits(cls, data: Any) -> bool:
        """Whether `auto` tries it on this data."""
        return True

    @classmethod
    def settings_on(cls, data: Any, metric: Metric, *, once: bool = False) -> dict[str, Value]:
        """Values that replace the defaults on this data, in all that is begun anew.

        `once`: it is trained a single time, and not searched. A recipe lists these values,
        so one that does not is still computed as it always was.
        """
        return {}

    @classmethod
    def starts_on(cls, data: Any) -> dict[str, Value]:
        """Values that its presets take on this data, and that a search may move away from."""
        return {}

    @classmethod
    def idle_on(cls, data: Any) -> set[str]:
        """The parameters that have no effect on this data."""
        return set()

    def steps(self) -> Iterator[Tensor]:
        """Of weights that no `Optimizer` finds: take the next step, and yield its loss."""
        return iter(())

    @abstractmethod
    def scorer(self) -> Scorer:
        """The model as it stands."""

    def weights_copy(self) -> dict[str, Tensor]:
        """Tied weights get a copy each: safetensors refuses tensors that share memory."""
        return {name: weight.clone() for name, weight in self.state_dict().items()}

    def deployed(self) -> Scorer:
        """The model as tested and exported: a link model may see the validation edges too."""
        if self.task == "recommend" or not self.data.valid_edges:
            return self.scorer()
        informed = type(self)(self.params, self.data.merged(), torch.Generator(self.device))
        informed.load_state_dict(self.state_dict())
        return informed.scorer()

    def test(self, held: HeldOut, metric: Metric, scorer: Scorer | None = None) -> Outcome:
        """Score `held`. Users are not offered their validation items either."""
        evaluate = served_evaluator(self.data, held, metric, self.device, self.data.merged().train)
        return evaluate(scorer or self.deployed())


class Learner(Model):
    """A model that learns by gradient descent. Calling it gives every node's final vector."""

    seeded = True
    params: TrainedParams

    @abstractmethod
    def batches(self) -> Iterator[Tensor]:
        """One epoch of samples: `steps_per_epoch` batches."""

    @abstractmethod
    def backward(self, batch: Tensor) -> Tensor:
        """Set the gradient of loss plus L2 penalty on every weight; return the loss alone."""

    def steps_between_validations(self) -> int:
        """Validating more often than this would cost more than it tells."""
        return 1

    def rate(self, dropout: float) -> float:
        return dropout if self.training else 0.0

    def with_dropout(self, x: Tensor, rate: float) -> Tensor:
        """Dropout, in training alone."""
        return dropout(x, self.rate(rate), self.rng)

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

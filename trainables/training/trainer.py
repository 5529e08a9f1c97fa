"""The only train/validate loop."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from torch import Tensor

from trainables.data.dataset import TrainingData
from trainables.errors import DivergedError
from trainables.evaluation.evaluator import Scores
from trainables.evaluation.link_lists import list_seconds
from trainables.evaluation.metrics import Metric
from trainables.model import Learner, Model
from trainables.models import find_model
from trainables.scoring import Scorer
from trainables.training.optimizer import Optimizer
from trainables.training.validator import Validator

# Weights are sent, stored, read back and written twice more.
_EXPORT_BYTES_A_SECOND = 50e6
# So many steps also allocate memory, and on large data take several times as long as the rest.
_WARMING_STEPS = 3
# At each validation: the epoch, the score, and the seconds of training and validating so far.
Curve = list[tuple[int, float, float]]
StopCondition = Callable[[], bool]
Clock = Callable[[], float]


def never() -> bool:
    return False


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """With the data, all that decides a training."""

    model: str
    params: dict[str, Any]
    metric: str
    seed: int
    # The source of a model that is not built in.
    code: str | None = None
    # How many users are scored, where a sample stands for all.
    valid_users: int | None = None
    test_users: int | None = None

    def build(self, data: TrainingData, device: str = "cpu") -> Model:
        kind = find_model(self.model, self.code)
        rng = torch.Generator(device).manual_seed(self.seed)
        return kind(kind.Params.parse(self.params), data, rng)


@dataclass(frozen=True, kw_only=True)
class Validation:
    epoch: int
    step: int
    score: float
    scores: Scores
    train_seconds: float
    # Set if it scored fewer users than the recipe asks for, and so says less than others.
    few_users: int | None = None
    steps_per_epoch: int | None = None


class Trainer:
    """Trains one recipe. Validating draws no random numbers, so it never changes the weights.

    A training-free model takes one empty step, and is validated once.
    """

    def __init__(
        self,
        recipe: Recipe,
        data: TrainingData,
        device: str = "cpu",
        *,
        clock: Clock = time.perf_counter,
        validate_every: int | None = None,
        few_users: int | None = None,
    ) -> None:
        """Given `validate_every`, in epochs, it repeats an earlier run, and patience is off.

        Given `few_users`, its learning curve is of that smaller sample.
        """
        self.recipe, self.few_users = recipe, few_users
        self.clock, started = clock, clock()
        self.model = model = recipe.build(data, device)
        self.metric = Metric.parse(model.task, recipe.metric)
        self.validator = Validator(model, self.metric, clock)
        self.optimizer: Optimizer | None = None
        self.last_step, self.patience, self.validate_every = model.steps_per_epoch, 0, 1
        self._steps = model.steps()
        if isinstance(model, Learner):
            self.optimizer, self.patience = Optimizer(model), model.params.patience
            self.last_step = model.params.epochs * model.steps_per_epoch
            self.validate_every = -(-model.steps_between_validations() // model.steps_per_epoch)
        if validate_every:
            self.validate_every, self.patience = validate_every, 0
        self.step = 0
        self.train_seconds = 0.0
        self._validating, self._validated_at = 0.0, (0, 0.0)
        # The step and the seconds at which each of this trainer's first steps ended.
        self._warming: list[tuple[int, float]] = []
        self.curve: Curve = []
        self.best: Validation | None = None
        self.best_weights: dict[str, Tensor] = {}
        # Why it is over: "epochs", "patience" or "cut". Set by the last validation.
        self.ended: str | None = None
        size = sum(weight.nbytes for weight in model.parameters())
        self._export_seconds = 4 * (self.clock() - started) + size / _EXPORT_BYTES_A_SECOND
        self._export_seconds += list_seconds(data)

    @property
    def epoch(self) -> int:
        """Epochs begun."""
        return -(-self.step // self.model.steps_per_epoch)

    def validation_seconds(self, users: int | None) -> float:
        """How long scoring so many users takes; estimated if no validation has come soon."""
        if not self.validator.is_timed and self.train_seconds > 1:
            self.validator.time()
        return self.validator.seconds(users)

    def step_seconds(self) -> float:
        """Without the first steps; 0 until there have been two others."""
        step, seconds = self._warming[-1] if self._warming else (self.step, 0.0)
        return (self.train_seconds - seconds) / (self.step - step) if self.step > step + 1 else 0.0

    def since_validation(self) -> tuple[int, float]:
        """The steps taken since the last one, and their seconds."""
        step, seconds = self._validated_at
        return self.step - step, self.train_seconds - seconds

    def closing_seconds(self) -> float:
        """About how long it takes to build this model again, test it and write it out."""
        return self._export_seconds + self.validation_seconds(self.recipe.test_users)

    def run(self, cut: StopCondition = never) -> Iterator[Validation]:
        """Yield each validation. `cut` is asked after every step; True validates and ends."""
        while not self.ended:
            if result := self.advance(cut):
                yield result

    def advance(
        self,
        cut: StopCondition = never,
        pause: StopCondition = never,
        due: StopCondition | None = None,
    ) -> Validation | None:
        """Train up to the next validation and return it, unless `pause` says True before that.

        `due` is asked after every step whether to validate, in place of `validate_every`.
        """
        interval = self.validate_every * self.model.steps_per_epoch if not due else self.last_step
        until, due = min((self.step // interval + 1) * interval, self.last_step), due or never
        was_cut = self.train(until, lambda: cut() or pause() or due()) and cut()
        if self.step < until and not (was_cut or due()):
            return None
        result = self.validate()
        scores = [score for _, score, _ in self.curve]
        if self.step == self.last_step:
            self.ended = "epochs"
        elif 0 < self.patience < len(scores) - scores.index(max(scores)):
            self.ended = "patience"
        elif was_cut:
            self.ended = "cut"
        return result

    def validate(self, scorer: Scorer | None = None) -> Validation:
        started = self.clock()
        scores = self.validator(self.few_users or self.recipe.valid_users, scorer)
        self._validating += self.clock() - started
        self._validated_at = self.step, self.train_seconds
        result = Validation(
            epoch=self.epoch,
            step=self.step,
            score=scores[self.metric.name],
            scores=scores,
            train_seconds=self.train_seconds,
            few_users=self.few_users,
            steps_per_epoch=self.model.steps_per_epoch,
        )
        self.curve.append((result.epoch, result.score, self.train_seconds + self._validating))
        if self.best is None or result.score > self.best.score:
            self.best = result
            self.best_weights = self.model.weights_copy()
        return result

    def rescore(self, values: Mapping[str, Any], few_users: int | None = None) -> Validation:
        """The best weights, validated with these scorer parameters. Training cannot go on after."""
        assert self.best is not None
        self.model.load_state_dict(self.best_weights)
        self.model.params = self.model.params.model_copy(update=values)
        scores = self.validator(few_users or self.recipe.valid_users)
        return replace(
            self.best, score=scores[self.metric.name], scores=scores, few_users=few_users
        )

    def train(self, until_step: int, cut: StopCondition = never) -> bool:
        """Take steps without validating, and say whether `cut` ended them."""
        losses, was_cut = torch.zeros((), device=self.model.device), False
        started, before = self.clock(), self.train_seconds
        while self.step < until_step and not was_cut:
            losses += self.take_step()
            self.train_seconds = before + self.clock() - started
            if len(self._warming) < _WARMING_STEPS:
                self._warming.append((self.step, self.train_seconds))
            was_cut = cut()
        # Reading the loss waits for a GPU, so it is done once, and before the clock is read.
        finite = bool(losses.isfinite())
        self.train_seconds = before + self.clock() - started
        if not finite:
            raise DivergedError(f"training diverged: the loss is not finite by epoch {self.epoch}")
        return was_cut

    def take_step(self) -> Tensor | float:
        self.step += 1
        return self.optimizer.take(self.step - 1) if self.optimizer else next(self._steps, 0.0)

    def checkpoint(self) -> dict[str, Tensor]:
        """All that `restore` needs to go on exactly as this trainer would."""
        assert self.optimizer is not None
        best = self.best and asdict(self.best)
        facts = [self.step, self.train_seconds, self._validating, self.curve, best]
        text = torch.frombuffer(bytearray(json.dumps(facts).encode()), dtype=torch.uint8)
        parts = {
            "weights": self.model.weights_copy(),
            "best": self.best_weights,
            "descent": self.optimizer.state(),
            "facts": {"json": text},
        }
        return {f"{part}/{k}": v for part, tensors in parts.items() for k, v in tensors.items()}

    def restore(self, checkpoint: dict[str, Tensor]) -> None:
        def part(name: str) -> dict[str, Tensor]:
            split = ((key.split("/", 1), value) for key, value in checkpoint.items())
            return {key: value for (head, key), value in split if head == name}

        assert self.optimizer is not None
        facts = json.loads(checkpoint["facts/json"].cpu().numpy().tobytes())
        self.step, self.train_seconds, self._validating, curve, best = facts
        self.curve = list(map(tuple, curve))
        self.best, self.best_weights = best and Validation(**best), part("best")
        self.model.load_state_dict(part("weights"))
        self.optimizer.restore(part("descent"), self.step)
        if self.best and self.best.few_users != self.few_users:
            self.forget_validations()

    def adopt(self, weights: dict[str, Tensor], step: int, train_seconds: float) -> None:
        """Take weights that were trained elsewhere. All that is left is to validate them."""
        self.model.load_state_dict(weights)
        self.step = self.last_step = step
        self.train_seconds = train_seconds

    def forget_validations(self) -> None:
        """For a checkpoint whose scores were taken by another rule, or of other users."""
        self.curve, self.best, self.best_weights = [], None, {}


def train_again(
    recipe: Recipe,
    before: TrainingData,
    after: TrainingData,
    steps: int,
    device: str,
    cut: StopCondition = never,
) -> Model | None:
    """Trained on `after` for as many epochs as `steps` were on `before`; None if it is `cut`."""
    per_epoch = recipe.build(before, device).steps_per_epoch
    trainer = Trainer(recipe, after, device)
    due = steps * trainer.model.steps_per_epoch // per_epoch
    trainer.train(due, cut)
    return trainer.model if trainer.step == due else None

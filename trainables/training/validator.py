"""Validating one model again and again, and what that costs."""

from collections.abc import Callable

from trainables.data.dataset import Interactions
from trainables.evaluation.cold_users import served_evaluator
from trainables.evaluation.evaluator import Evaluator, Scores
from trainables.evaluation.metrics import Metric
from trainables.evaluation.users import fewest_for_rough_score, of_some_users, user_count
from trainables.model import Model
from trainables.reuse import spared_seconds
from trainables.scoring import Scorer

# Enough to tell how long a validation would take.
_TIMED_USERS = 512


class Validator:
    """A count of users stands for that sample of the validation part, and None for all of it."""

    def __init__(self, model: Model, metric: Metric, clock: Callable[[], float]) -> None:
        self.model, self.metric, self.clock = model, metric, clock
        self._by_user = isinstance(model.data, Interactions)
        self._everyone = user_count(model.data.valid) if self._by_user else 1
        self._evaluators: dict[int | None, Evaluator] = {}
        self.is_timed = False
        self._fixed_seconds = self._seconds_a_user = 0.0

    def __call__(self, users: int | None = None, scorer: Scorer | None = None) -> Scores:
        """The scores of the model as it stands. Its `scorer` may be at hand already."""
        model, data = self.model, self.model.data
        if users not in self._evaluators:
            held = of_some_users(data.valid, users)
            self._evaluators[users] = served_evaluator(
                data, held, self.metric, model.device, data.train
            )
        started, spared = self.clock(), spared_seconds(data)
        scorer = scorer or model.scorer()
        ready = self.clock()
        scores = self._evaluators[users](scorer).scores
        # Testing and refitting are on other data, or in another process, and find nothing ready.
        self._fixed_seconds = ready - started + spared_seconds(data) - spared
        self._seconds_a_user = (self.clock() - ready) / (users or self._everyone)
        self.is_timed = True
        return scores

    def fewer_than(self, users: int | None) -> int | None:
        """A third as many, if those are still enough."""
        fewest = fewest_for_rough_score(self._everyone, len(self.model.data.valid.pairs))
        count = max(fewest, (users or self._everyone) // 3)
        return count if count < (users or self._everyone) else users

    def time(self) -> None:
        """Find out cheaply what a validation costs."""
        self(_TIMED_USERS if self._everyone > _TIMED_USERS else None)

    def seconds(self, users: int | None) -> float:
        """How long it takes from scratch, judged by the last validation."""
        return self._fixed_seconds + self._seconds_a_user * (users or self._everyone)

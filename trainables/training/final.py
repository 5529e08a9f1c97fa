"""The last step, and the only one that reaches the test part."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from trainables.data.dataset import Dataset, Network
from trainables.evaluation.breakdown import Breakdown, break_down
from trainables.evaluation.evaluator import Scores
from trainables.evaluation.further import further_scores
from trainables.evaluation.link_lists import LIST_METRIC, tested_lists
from trainables.evaluation.metrics import Metric
from trainables.evaluation.users import of_some_users
from trainables.training.served import Served
from trainables.training.trainer import Recipe, StopCondition, never, train_again


@dataclass(frozen=True)
class Final:
    test: Scores
    # See `Outcome.samples`.
    samples: NDArray[np.float64]
    refitted: bool = False
    # The model that was tested, if it was asked for.
    model: Served | None = None
    # Of a link model, if they were asked for: see `tested_lists`.
    lists: NDArray[np.float64] | None = None
    # The samples of each further metric that was asked for.
    further: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    # Of a recommender.
    breakdown: Breakdown | None = None

    def of_metric(self, name: str) -> "Final":
        return replace(self, samples=self.further[name])

    def of_lists(self) -> "Final":
        assert self.lists is not None
        return replace(self, test={LIST_METRIC.name: float(self.lists.mean())}, samples=self.lists)


def refit_ratio(dataset: Dataset) -> float:
    """How much longer an epoch gets when the validation pairs join it."""
    return 1 + len(dataset.training.valid.pairs) / len(dataset.training.train)


def give_back_ratio(dataset: Dataset) -> float:
    """The same when the test pairs join it too; 0 if they are the user's own, and never do."""
    tests = len(dataset.test.pairs) / len(dataset.training.train)
    return 0.0 if dataset.given else refit_ratio(dataset) + tests


def finalise(
    recipe: Recipe,
    dataset: Dataset,
    *,
    weights: dict[str, Tensor],
    steps: int,
    refit: bool,
    device: str,
    cut: StopCondition = never,
    keep_model: bool = False,
    judge_lists: bool = False,
    metrics: Sequence[str] = (),
) -> Final:
    """Test the `weights` that `steps` steps gave, or refit for as many epochs and test that.

    A refit that is `cut` gives way to the `weights`.
    """
    data = dataset.training
    model = train_again(recipe, data, data.merged(), steps, device, cut) if refit else None
    refitted = model is not None
    if model is None:
        model = recipe.build(data, device)
        model.load_state_dict(weights)
    scorer = model.deployed()
    held = of_some_users(dataset.test, recipe.test_users)
    test = cache(partial(model.test, held, scorer=scorer))
    outcome = test(Metric.parse(model.task, recipe.metric))
    scores, further = further_scores(model.task, metrics, test)
    parts = break_down(model.data.train, held.pairs, outcome) if model.task == "recommend" else None
    lists = None
    if isinstance(data, Network):
        beside = tested_lists(scorer, data, dataset.test.pairs, model.device)
        lists = beside.samples() if judge_lists else None
        missing = {k: v for k, v in beside.scores.items() if k not in outcome.scores}
        outcome = replace(outcome, scores=outcome.scores | missing)
    kept = Served.of(model, scorer) if keep_model else None
    return Final(outcome.scores | scores, outcome.samples(), refitted, kept, lists, further, parts)

"""How long a user's model may be silent before it is taken to have hung."""

import math

from search.config import policy
from search.config.budget import Budget
from trainables.data.dataset import TrainingData
from trainables.model import Learner
from trainables.models import find_model
from trainables.training.trainer import Recipe

# Limits to the share of the time that one step or validation may take.
_LEAST_SECONDS, _MOST_SECONDS = 10.0, 300.0
_SILENT_SECONDS = 3.0


def longest_call(recipe: Recipe, data: TrainingData, budget: Budget) -> float:
    """For one step or validation. A training-free model may need any time."""
    if recipe.code is None or not issubclass(find_model(recipe.model, recipe.code), Learner):
        return math.inf
    share = policy.HANG_SHARE * budget.seconds
    return min(max(_LEAST_SECONDS, share), _MOST_SECONDS) + _slow_seconds(data)


def longest_silence(usual_seconds: float, data: TrainingData) -> float:
    """For a trial that has not reported when the search's time ends."""
    return _SILENT_SECONDS + 3 * usual_seconds + _slow_seconds(data)


def _slow_seconds(data: TrainingData) -> float:
    """More than building, stepping or validating any sound model takes on data of this size."""
    nodes = int(data.train.max(initial=0))
    return 1e-5 * len(data.train) + 1e-8 * nodes**2

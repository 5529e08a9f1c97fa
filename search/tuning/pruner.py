"""When a search stops a trial: because of its learning curve, or because of the clock.

Workers and the scheduler only apply these rules. A model's own `epochs` and `patience` end its
training with or without a search, and so belong to the trainer.
"""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

from search.config import policy
from search.config.budget import Budget
from search.storage.trial import Trial
from search.tuning.leaderboard import Leaderboard
from trainables.training.trainer import Curve, Trainer

# A trial's gain is what its best score rose by in the latter half of its run.

# No trial is judged before this many validations, nor before this share of the leader's.
_LEAST_VALIDATIONS, _LEAST_SHARE = 4, 0.5
# A trial is expected to repeat its gain each time that its run doubles, at most this often.
_DOUBLINGS = 4
# It has converged when its gain is below this share of its whole rise, and not before so many
# validations: a slow starter's first scores are level too.
_CONVERGED_SHARE, _CONVERGED_VALIDATIONS = 0.003, 12


@dataclass(frozen=True, kw_only=True)
class Pruner:
    """Judges one trial's curve."""

    # The leader's score, and how many validations it took to reach.
    score: float = -math.inf
    validations: int = 0
    # Such a trial is never taken to have converged.
    patient: bool = False

    @classmethod
    def of(cls, trial: Trial, leaderboard: Leaderboard, *, timed: bool) -> Self:
        """Under a time limit no trial is stopped for being behind: it is just not promoted."""
        # The default runs as published, and with `patience=0` the user has asked for all epochs.
        patient = trial.origin == "default" or trial.params.get("patience") == 0
        leader = leaderboard.leaders.get(trial.model, leaderboard.leader)
        if timed or leader is None or trial.continues is not None:
            return cls(patient=patient)
        scores = [score for _, score, _ in leader.curve]
        return cls(score=max(scores), validations=scores.index(max(scores)) + 1, patient=patient)

    def why_stop(self, curve: Curve) -> str | None:
        if (count := len(curve)) < _LEAST_VALIDATIONS:
            return None
        bests = list(accumulate((score for _, score, _ in curve), max))
        gain = bests[-1] - bests[count // 2 - 1]
        if bests[-1] + _DOUBLINGS * gain < self.score:
            return "behind" if count >= _LEAST_SHARE * self.validations else None
        level = count >= _CONVERGED_VALIDATIONS and gain < _CONVERGED_SHARE * (bests[-1] - bests[0])
        return "converged" if level and not self.patient else None


@dataclass(frozen=True, kw_only=True)
class TimeLimit:
    """When one trial must stop, however well it is doing."""

    budget: Budget
    # When all trials stop, so that the best of them can be confirmed.
    deadline: float
    # What selection needs besides this one's export, should it win after its whole allowance.
    beside: float = 0.0
    # The most seconds that this one may train for.
    allowance: float = math.inf
    # The most steps, if they take long enough to be timed.
    steps: float = math.inf

    def is_reached(self, trainer: Trainer, save_seconds: float) -> bool:
        """It stops in time to be validated and saved and, should it win, exported."""
        budget = self.budget
        export = budget.export_seconds(trainer.train_seconds, trainer.closing_seconds())
        beside = self.beside and self.beside * min(1, trainer.train_seconds / self.allowance)
        latest = min(self.deadline, budget.end - policy.MARGIN * export - beside)
        validating = trainer.validation_seconds(trainer.recipe.valid_users)
        return budget.clock() + validating + save_seconds >= latest

    def is_used_up(self, trainer: Trainer) -> bool:
        seconds = trainer.train_seconds
        timed = trainer.step >= self.steps and seconds >= policy.SHORTEST_RUN_SECONDS
        return timed or seconds >= self.allowance

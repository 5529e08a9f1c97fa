"""When a search stops a trial: because of its learning curve, or because of the clock.

Workers and the scheduler only apply these rules. A model's own `epochs` and `patience` end its
training with or without a search, and so belong to the trainer.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Self

from search.config import policy
from search.config.budget import Budget
from search.storage.trial import Trial
from search.tuning.leaderboard import Leaderboard
from trainables.training.trainer import Curve, Trainer

# benchmarks/replay.py is the evidence for these figures. A trial's gain is what its best score rose
# by in the latter half of its run.

# No trial is judged before this many validations, nor before this share of the leader's cost.
_LEAST_VALIDATIONS, _LEAST_COST_SHARE = 4, 0.5
# A trial is expected to repeat its gain each time that its run doubles, at most this often.
_DOUBLINGS = 4
# It has converged when its gain is below this share of its whole rise, and not before so many
# validations: a slow starter's first scores are level too.
_CONVERGED_SHARE, _CONVERGED_VALIDATIONS = 0.003, 12
# A long trial's gain must be this share of its score, or of what its score lacks of 1.
_WORTHWHILE_SHARE = 0.01


@dataclass(frozen=True, kw_only=True)
class Pruner:
    """Judges one trial's curve. Costs are seconds or, with no time limit, validations."""

    # The leader's score, and what it cost to reach.
    score: float = -math.inf
    cost: float = 0.0
    # The search's time limit.
    budget: float = math.inf
    # Such a trial is never taken to have converged.
    patient: bool = False
    # Until then the trial is not judged at all.
    grace_seconds: float = 0.0

    @classmethod
    def of(cls, trial: Trial, leaderboard: Leaderboard, budget: float) -> Self:
        timed = math.isfinite(budget)
        if trial.origin == "default" and timed:
            return cls(grace_seconds=math.inf)  # its time limit is all that stops it
        # The default runs as published, and with `patience=0` the user has asked for all epochs.
        patient = trial.origin == "default" or trial.params.get("patience") == 0
        grace = policy.PRESET_GRACE_SHARE * budget if trial.origin == "start" and timed else 0
        alone = cls(budget=budget, patient=patient, grace_seconds=grace)
        leader = leaderboard.leaders.get(trial.model, leaderboard.leader)
        if leader is None or leader.params == trial.params:  # it is not behind its own earlier run
            return alone
        scores = [score for _, score, _ in leader.curve]
        at = scores.index(max(scores))
        return replace(alone, score=scores[at], cost=leader.curve[at][2] if timed else at + 1)

    def why_stop(self, curve: Curve) -> str | None:
        if (count := len(curve)) < _LEAST_VALIDATIONS or curve[-1][2] < self.grace_seconds:
            return None
        bests = list(accumulate((score for _, score, _ in curve), max))
        costs = [point[2] for point in curve] if math.isfinite(self.budget) else range(1, count + 1)
        best, cost = bests[-1], costs[-1]
        gain = best - bests[max(0, bisect_right(costs, cost / 2) - 1)]
        horizon = policy.TRIAL_HORIZON_SHARE * self.budget
        if best + min(_DOUBLINGS, math.log2(max(1, horizon / cost))) * gain < self.score:
            return "behind" if cost >= _LEAST_COST_SHARE * self.cost else None
        level = count >= _CONVERGED_VALIDATIONS and gain < _CONVERGED_SHARE * (best - bests[0])
        long = cost > policy.LONG_TRIAL_SHARE * self.budget
        too_slow = long and gain < _WORTHWHILE_SHARE * min(best, 1 - best)
        return "converged" if (level or too_slow) and not self.patient else None


@dataclass(frozen=True, kw_only=True)
class TimeLimit:
    """When one trial must stop, however well it is doing."""

    budget: Budget
    # When all trials stop, so that the best of them can be confirmed.
    deadline: float
    # The most seconds that this one may run.
    allowance: float = math.inf

    @classmethod
    def of_default(cls, budget: Budget, deadline: float, slots: int) -> Self:
        share = min(policy.DEFAULT_TRIAL_SHARE * max(1, slots), policy.DEFAULT_TRIAL_CLOCK_SHARE)
        return cls(budget=budget, deadline=deadline, allowance=share * budget.seconds)

    def is_reached(self, trainer: Trainer, began: float, save_seconds: float) -> bool:
        """It stops in time to be validated and saved and, should it win, exported."""
        budget = self.budget
        export = budget.export_seconds(trainer.train_seconds, trainer.closing_seconds())
        latest = min(self.deadline, began + self.allowance, budget.end - policy.MARGIN * export)
        return budget.clock() + trainer.validation_seconds() + save_seconds >= latest

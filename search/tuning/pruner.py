"""Which trials stop early. benchmarks/replay.py is the evidence for the rule and its figures."""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Self

from search.storage.trial import Trial
from trainables.training.trainer import Curve

# No trial is judged before this many validations, nor before this share of the leader's cost.
_VALIDATIONS, _GRACE = 4, 0.5
# A trial is credited with repeating, this many times, its gain in the latter half of its run;
# or as often as its run could double within half of the budget.
_OPTIMISM = 4
# It has converged when that gain is below this share of all that it gained, and not before so many
# validations: a slow starter's first scores are level too.
_SETTLED, _SETTLED_VALIDATIONS = 0.003, 12
# Once it has run for this share of the budget, the gain must be this share of its score, or of what
# its score lacks of 1.
_LONG, _WORTHWHILE = 0.125, 0.01
# A start is known to do well somewhere, so it may lie level for this share of the budget.
_PRESET_GRACE = 0.08


@dataclass(frozen=True, kw_only=True)
class Pruner:
    """What a trial must look able to beat. With no `budget` of seconds, costs are validations."""

    score: float = -math.inf
    cost: float = 0.0
    budget: float = math.inf
    # Such a trial is never taken to have converged.
    patient: bool = False
    # Seconds in which the trial is not judged at all.
    grace_seconds: float = 0.0

    @classmethod
    def of(cls, trial: Trial, leader: Trial | None, budget: float) -> Self:
        # The default runs as published, and with `patience=0` the user has asked for all epochs.
        patient = trial.origin == "default" or trial.params.get("patience") == 0
        grace_seconds = (
            _PRESET_GRACE * budget if trial.origin == "start" and math.isfinite(budget) else 0
        )
        own = cls(budget=budget, patient=patient, grace_seconds=grace_seconds)
        if leader is None:
            return own
        scores = [score for _, score, _ in leader.curve]
        at = scores.index(max(scores))
        cost = leader.curve[at][2] if math.isfinite(budget) else at + 1
        return replace(own, score=scores[at], cost=cost)

    def why_stop(self, curve: Curve) -> str | None:
        if (count := len(curve)) < _VALIDATIONS or curve[-1][2] < self.grace_seconds:
            return None
        bests = list(accumulate((score for _, score, _ in curve), max))
        costs = [point[2] for point in curve] if math.isfinite(self.budget) else range(1, count + 1)
        best, cost = bests[-1], costs[-1]
        gain = best - bests[max(0, bisect_right(costs, cost / 2) - 1)]
        doublings = min(_OPTIMISM, math.log2(max(1, self.budget / 2 / cost)))
        if best + doublings * gain < self.score:
            return "behind" if cost >= _GRACE * self.cost else None
        settled = count >= _SETTLED_VALIDATIONS and gain < _SETTLED * (best - bests[0])
        too_slow = cost > _LONG * self.budget and gain < _WORTHWHILE * min(best, 1 - best)
        return "converged" if (settled or too_slow) and not self.patient else None

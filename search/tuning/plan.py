"""The levels of a search under `--time`: how long a run is at each, and when each has its turn."""

import math
from dataclasses import dataclass
from typing import Self

from search.config import policy
from search.config.budget import Budget
from search.config.policy import GROWTH
from search.storage.trial import Trial

# A run has all but levelled off within this share of its best, or of what that lacks of 1.
_NEARLY = 0.05
# A step's time grows with the embedding size to about this power.
_WIDTH_POWER = 0.8
# It falls with the number of threads to about this power.
_THREADS_POWER = 0.7


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Successive halving by the clock, so that no worker waits for another's result.

    The levels from `first` up to `final` take turns at screening, and the rest of the time is the
    final one's. The first has two turns: it also runs the presets, beside the baselines.
    """

    first: int
    final: int
    # How long a run may train at level 0, and at the final one.
    shortest: float
    longest: float
    # When screening begins and ends, in seconds into the search.
    begin: float
    end: float
    # Of the first model, at its narrowest.
    step_seconds: float

    @classmethod
    def of(
        cls,
        budget: Budget,
        since: float,
        begin: float,
        step_seconds: float,
        runs: float,
        deadline: float,
    ) -> Self:
        """For the time after `since`, and at most so many `runs` of new configurations a slot.

        Screening leaves time for a final run before the trials' `deadline`.
        """
        shortest = max(policy.SHORTEST_RUN_SECONDS, policy.FEWEST_STEPS * step_seconds)
        longest = budget.longest_run
        end = since + policy.SCREENING_SHARE * (budget.seconds - since)
        end = max(begin, min(end, deadline - budget.start - longest))
        first, final = 0, max(0, round(math.log(longest / shortest, GROWTH)))
        # A few configurations need no cheaper level than the one that has time for them all.
        while first < final and runs * shortest * GROWTH ** (first + 1) * (final - first) <= (
            end - begin
        ):
            first += 1
        # With no time to choose, one long run is worth more than training it again.
        if first == final and not budget.refit_ratio:
            longest = max(longest, GROWTH * policy.ENOUGH_STEPS * step_seconds)
        return cls(
            first=first,
            final=final,
            shortest=shortest,
            longest=longest,
            begin=begin,
            end=end,
            step_seconds=step_seconds,
        )

    def seconds(self, level: int) -> float:
        """The most that a run may train for."""
        return self.longest if level >= self.final else self.shortest * GROWTH**level

    def at(self, spent: float) -> tuple[int, float]:
        """The level whose turn it is, and how much of that turn is over."""
        # A run that ends after the screening would take the final level's time.
        if self.first == self.final or spent + self.seconds(self.final - 1) >= self.end:
            return self.final, 0.0
        turns = max(0, spent - self.begin) / self._turn_seconds
        return self.first + max(0, int(turns) - 1), turns % 1 if turns >= 2 else turns / 2

    @property
    def _turn_seconds(self) -> float:
        return (self.end - self.begin) / (self.final - self.first + 1)

    def describe(self, slots: int) -> str:
        """What the time will buy."""
        step = f"A training step takes {self.step_seconds:.2g} s here"
        levels = range(self.first, self.final)
        if levels and (turn := slots * self._turn_seconds):
            runs = ((turn * (1 + (n == self.first)), self.seconds(n)) for n in levels)
            parts = [f"{math.ceil(total / one)} runs of {one:,.1f} s" for total, one in runs]
            return (
                f"{step}. The time buys up to {', '.join(parts)}, "
                f"and then the best for up to {self.longest:,.0f} s each"
            )
        if self.final == 0:
            needed = GROWTH * self.shortest / policy.FINAL_RUN_SHARE
            return (
                f"{step}, so this time is too little for a search, and goes to training presets. "
                f"A search needs about --time {math.ceil(needed / 60)}m"
            )
        return f"{step}. The time buys runs of up to {self.longest:,.0f} s each"


def promise(run: Trial) -> float:
    """Its score at its level and, if it was still rising there, some of what is to come."""
    assert run.level_score is not None
    if not run.cut_short:
        return run.level_score
    earlier = [score for _, score, at in run.curve if at <= 0.7 * run.curve[-1][2]]
    gain = max(score for _, score, _ in run.curve) - max(earlier, default=math.inf)
    return run.level_score + max(0, gain) / 2


def affordable_growth(run: Trial, seconds: float) -> float:
    """By what factor its embedding could grow, and still level off within so many seconds."""
    best = max(score for _, score, _ in run.curve)
    nearly = best - _NEARLY * min(best, 1 - best)
    needed = next(at for _, score, at in run.curve if score >= nearly)
    if needed == run.curve[-1][2] and run.cut_short:
        needed *= 2
    return growth_within(max(needed, policy.ENOUGH_STEPS * run.step_seconds), seconds)


def speed_up(threads: int, before: int) -> float:
    return float((threads / before) ** _THREADS_POWER)


def growth_within(needed: float, seconds: float) -> float:
    return float((seconds / max(needed, 1e-9)) ** (1 / _WIDTH_POWER))

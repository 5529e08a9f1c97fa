"""What a run at the final level may take: how many cores, and how much of the time that is left."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

from search.config import policy
from search.config.budget import Budget
from search.storage.trial import NO_TRIAL, Trial


@dataclass(frozen=True)
class Cores:
    """So many slots, of so many threads each."""

    slots: int = 1
    threads: int = 1
    # They are all on one machine, and the user has not said how many a trial gets.
    poolable: bool = False

    @property
    def total(self) -> int:
        return self.slots * self.threads

    @property
    def pooled(self) -> int:
        """The threads of a run that takes its neighbours' cores."""
        runs = math.ceil(self.total / policy.FINAL_RUN_CORES)
        return self.threads * max(1, self.slots // runs * self.poolable)


@dataclass(frozen=True, kw_only=True)
class FinalRun:
    budget: Budget
    threads: int
    closing_seconds: float = 0.0
    # Building a model, and tuning and confirming its scorer.
    overhead: float = 0.0
    # By its threads: what selection needs besides that run's own export.
    beside: Mapping[int, float]

    @classmethod
    def of(
        cls,
        leader: Trial | None,
        budget: Budget,
        cores: Cores,
        reserve: Callable[[Trial], float],
        *,
        starved: bool,
    ) -> Self:
        """Judged by the leading learner. `reserve` gives selection's seconds if some run led.

        A `starved` run takes its neighbours' cores, unless selection would miss them for longer.
        """
        if not (leader and budget.timed):
            return cls(budget=budget, threads=cores.threads, beside={})
        longest = budget.longest_run
        score = math.nextafter(leader.result.score, math.inf)
        best = replace(leader.result, train_seconds=longest, score=score)
        run = replace(leader, number=NO_TRIAL, continues=None, best=best)
        own = policy.MARGIN * budget.export_seconds(longest, run.closing_seconds)
        few, many = cores.threads, cores.pooled if starved else cores.threads
        beside = {n: max(0, reserve(replace(run, threads=n)) - own) for n in {few, many}}
        return cls(
            budget=budget,
            threads=many if beside[many] - beside[few] <= longest else few,
            closing_seconds=run.closing_seconds,
            overhead=max(0, run.seconds - run.curve[-1][2]),
            beside=beside,
        )

    def latest_end(self, seconds: float, threads: int) -> float:
        """Of a training that long, for it to be scored and tuned, and then to be exported."""
        if threads not in self.beside:
            return math.inf
        export = policy.MARGIN * self.budget.export_seconds(seconds, self.closing_seconds)
        return self.budget.end - export - self.beside[threads] - self.overhead

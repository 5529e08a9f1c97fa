"""How much searching `--trials` and `--time` allow, and the clock that measures it."""

import math
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from search.config import policy
from search.config.options import checked
from search.config.search_config import SearchConfig
from trainables.training.final import give_back_ratio, refit_ratio
from trainables.training.trainer import Clock


@dataclass(frozen=True, kw_only=True)
class Budget:
    trials: float = math.inf
    seconds: float = math.inf
    # Workers read it too, so it must agree between machines.
    clock: Clock = time.time
    # When the search would have begun, had all commands on this folder run back to back.
    start: float
    # Steps of the refit for each step of the winning trial; 0 without one.
    refit_ratio: float = 0.0
    # The same for the training on every row; 0 where the test part is not given back.
    give_back_ratio: float = 0.0
    # A test ranks once for the objective, and once for each further metric.
    rankings: int = 1
    exit_seconds: float = policy.EXIT_SECONDS
    checkpoint_every: float = 60.0
    interrupt_seconds: float = policy.INTERRUPT_SECONDS

    @classmethod
    def of(
        cls, config: SearchConfig, clock: Clock, start: float, checkpoint_every: float | str | None
    ) -> Self:
        return cls(
            trials=config.request.get("trials") or math.inf,
            seconds=time_limit(config.request),
            clock=clock,
            start=start,
            refit_ratio=refit_ratio(config.dataset) if config.refit else 0,
            give_back_ratio=give_back_ratio(config.dataset),
            rankings=len({config.metric, *config.metrics}),
            checkpoint_every=float(checkpoint_every or cls.checkpoint_every),
            interrupt_seconds=_interrupt_seconds(),
        )

    def for_trials_alone(self) -> Self:
        """Nothing is kept back from them, since selection will come on top."""
        return replace(self, refit_ratio=0, give_back_ratio=0, rankings=1, exit_seconds=0)

    @property
    def timed(self) -> bool:
        """If not, no decision depends on the clock, so that a seed fixes every trial."""
        return math.isfinite(self.seconds)

    @property
    def longest_run(self) -> float:
        """The seconds that a run at the final level may train for."""
        return policy.FINAL_RUN_SHARE * self.seconds

    @property
    def spent(self) -> float:
        return self.clock() - self.start

    @property
    def end(self) -> float:
        """When all training and scoring must be over."""
        return self.start + self.seconds - self.exit_seconds

    @property
    def left(self) -> float:
        return self.end - self.clock()

    def is_past(self, moment: float) -> bool:
        return self.clock() > moment

    def final_seconds(self, train_seconds: float, closing_seconds: float) -> float:
        """What it takes to refit and test a model that costs this much."""
        return self.refit_ratio * train_seconds + self.rankings * closing_seconds

    def export_seconds(self, train_seconds: float, closing_seconds: float) -> float:
        """The least that a winner needs: its refit and test, and folding in the held-out rows."""
        folding = closing_seconds * bool(self.give_back_ratio)
        return self.final_seconds(train_seconds, closing_seconds) + folding


def time_limit(options: Mapping[str, Any]) -> float:
    limits = checked({name: options.get(name) for name in ("trials", "time")})
    bounded = limits or options.get("grid")
    return float(limits.get("time", math.inf if bounded else policy.DEFAULT_SECONDS))


def _interrupt_seconds() -> float:
    """`ray job stop` follows its SIGTERM with a kill, by default after three seconds."""
    if "RAY_JOB_CONFIG_JSON_ENV_VAR" not in os.environ:
        return policy.INTERRUPT_SECONDS
    until_kill = float(os.environ.get("RAY_JOB_STOP_WAIT_TIME_S", 3))
    return min(policy.INTERRUPT_SECONDS, until_kill - policy.EXIT_SECONDS)

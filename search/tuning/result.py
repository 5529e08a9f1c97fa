"""What tuning hands on to selection."""

from dataclasses import dataclass
from enum import Enum

from search.config.budget import Budget
from search.storage.trial import Trial
from search.tuning.leaderboard import Leaderboard


class StopReason(Enum):
    """Why no further trial starts. The values are for the user to read."""

    INTERRUPTED = "it was interrupted"
    TRIALS = "all trials asked for have run"
    SPACE = "every configuration in the space has been tried"
    TIME = "the time is up"
    FAILURES = "every trial so far has failed"
    NO_WORKERS = "the cluster has no worker left"


@dataclass(frozen=True, kw_only=True)
class TuningResult:
    # Every trial that has begun in this folder, by number.
    trials: tuple[Trial, ...]
    leaderboard: Leaderboard
    # An interrupted trial that leads: it is exported, and goes on from its checkpoint later.
    unfinished: Trial | None
    # The names of earlier trials that an extension will take up.
    follow_ups: frozenset[str]
    budget: Budget

    @property
    def has_leader(self) -> bool:
        return bool(self.unfinished or self.leaderboard.leader)

    @property
    def leader(self) -> Trial:
        return self.unfinished or self.leaderboard.finalists[0]

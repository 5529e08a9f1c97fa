"""What is known of one trial. The journal keeps it whole, under these field names."""

import json
import math
from dataclasses import dataclass, field, replace
from typing import Any

from trainables.models import digest
from trainables.training.trainer import Curve, Validation

# The number of a baseline or a blend, which are scored as trials are but are not in the study.
NO_TRIAL = -1
# A best score in this last share of a run's validations was still rising.
_LATE = 0.05


@dataclass(kw_only=True)
class Trial:
    """One run of a configuration, under way or finished."""

    number: int
    model: str
    # Only those that have an effect.
    params: dict[str, Any]
    # "default", "start" (a preset or a warm start), "drawn", "baseline" or "blend".
    origin: str = "drawn"
    # The earlier run of the same configuration: one that was promoted, cut short or outdated.
    continues: int | None = None
    # In a timed search, its level and the most seconds that it may train for.
    level: int | None = None
    allowance: float | None = None
    # Until the search knows what a step costs, the lowest level is so many steps.
    steps: int | None = None
    # Its score on the users of its level.
    level_score: float | None = None
    # It was validated by a rule that has since changed. It is listed, and never ranked.
    outdated: bool = False
    # Another seed would give another score.
    seeded: bool = False
    state: str = "running"
    # Why it ended: epochs, patience, converged, behind, paused, time, interrupt, or the error.
    reason: str = ""
    best: Validation | None = None
    curve: Curve = field(default_factory=list)
    # Seconds into the search at which it began, and seconds of work.
    started: float = 0.0
    seconds: float = 0.0
    # About how long it takes to build the model again, score it and write it out.
    closing_seconds: float = 0.0
    step_seconds: float = 0.0
    validate_every: int = 1
    threads: int = 1
    device: str = "cpu"
    # Ray's id of the node that ran it last, and of the GPUs that it had there.
    node: str = ""
    gpus: list[str] = field(default_factory=list)

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> "Trial":
        best = stored["best"] and Validation(**stored["best"])
        trial = replace(cls(**stored), best=best, curve=list(map(tuple, stored["curve"])))
        return trial if "level_score" in stored else replace(trial, level_score=trial.score)

    @property
    def name(self) -> str:
        """Of its files. A baseline or a blend is known by its parameters."""
        if self.number != NO_TRIAL:
            return f"trial-{self.number}"
        return f"{self.model}-{digest(json.dumps(self.params, sort_keys=True))[:8]}"

    @property
    def title(self) -> str:
        return f"the {self.model}" if self.number == NO_TRIAL else f"trial {self.number}"

    @property
    def score(self) -> float | None:
        return self.best.score if self.best and self.state != "failed" else None

    @property
    def result(self) -> Validation:
        """`best`, of a trial that is known to have one."""
        assert self.best is not None
        return self.best

    @property
    def epochs(self) -> int:
        return self.curve[-1][0] if self.curve else 0

    @property
    def cut_short(self) -> bool:
        return self.reason not in ("epochs", "patience", "converged")

    @property
    def is_paused(self) -> bool:
        """Only the clock ended it."""
        return self.reason in ("paused", "time")

    @property
    def is_sampled(self) -> bool:
        """It was scored on its level's few users alone, and so is not ranked beside others."""
        return bool(self.best and self.best.few_users)

    @property
    def still_improving(self) -> bool:
        scores = [score for _, score, _ in self.curve]
        return self.seeded and len(scores) - 1 - scores.index(max(scores)) <= _LATE * len(scores)

    @property
    def rank(self) -> tuple[bool, float, float]:
        """Sorts the best first. Of equal scores the earlier trial wins, and a blend loses."""
        order = math.inf if self.number == NO_TRIAL else self.number
        return self.is_sampled, -self.result.score, order

    def beats(self, other: "Trial | None") -> bool:
        if self.score is None or self.is_sampled:
            return False
        return other is None or other.score is None or self.rank < other.rank

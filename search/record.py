"""What is known of one trial. The journal keeps it whole."""

from dataclasses import dataclass, field
from typing import Any

from trainables.trainer import Validation

# (epoch, score) at each validation.
Curve = list[tuple[int, float]]


@dataclass(kw_only=True)
class Record:
    """One trial, running or finished."""

    number: int
    params: dict[str, Any]
    state: str = "running"
    # Why it ended: epochs, patience, halving, time, interrupt, or the error.
    reason: str = ""
    best: Validation | None = None
    curve: Curve = field(default_factory=list)
    # Seconds into the search at which it began, and seconds of work.
    started: float = 0.0
    seconds: float = 0.0
    closing_seconds: float = 0.0
    validate_every: int = 1
    threads: int = 1
    device: str = "cpu"

    @property
    def score(self) -> float | None:
        return self.best.score if self.best and self.state != "failed" else None

    @property
    def epochs(self) -> int:
        return self.curve[-1][0] if self.curve else 0

    def beats(self, other: "Record | None") -> bool:
        """Of equal scores the earlier trial wins, in whichever order they finish."""
        if self.score is None or other is None or other.score is None:
            return self.score is not None
        return (self.score, -self.number) > (other.score, -other.number)

"""What a tracker's writer does, and the names that all of them use."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from search.storage.trial import Trial


@dataclass(frozen=True, kw_only=True)
class Tracked:
    """The search, as a tracker's parent run."""

    name: str
    # Random, and kept in the journal: a later command finds the same parent by it.
    id: str
    metric: str
    folder: Path


class Writer(Protocol):
    """One thread makes it and calls it. Any call may fail, or take long."""

    def has_ended(self, number: int) -> bool:
        """Whether the store has that trial whole."""

    def write_trial(self, trial: Trial) -> None:
        """Bring its run up to date. It may still be running."""

    def write_export(self, summary: Mapping[str, Any]) -> None: ...

    def close(self) -> None: ...


def score_name(part: str, metric: str) -> str:
    """Neither tracker allows an at sign."""
    return f"{part}/{metric.replace('@', '_at_')}"


def winners_scores(summary: Mapping[str, Any]) -> dict[str, float]:
    parts = ("valid", "test")
    return {score_name(part, name): v for part in parts for name, v in summary[part].items()}


def best_scores(trial: Trial) -> dict[str, float]:
    """At its best validation. A trial has nothing from the test part."""
    scores = {} if trial.score is None else trial.result.scores
    return {score_name("best", name): score for name, score in scores.items()}

"""What selection hands on to results."""

from dataclasses import dataclass, field
from typing import Self

from search.storage.trial import Trial
from trainables.training.final import Final
from trainables.training.served import Served


@dataclass(frozen=True, eq=False)
class Candidate:
    """A configuration, with its scores on the search's seed and then on the others."""

    trial: Trial
    valid: list[float]
    finals: list[Final] = field(default_factory=list)
    # Why a rerun has no score.
    failure: str | None = None
    # Why a test has none.
    untested: str = "the time ran out"

    @classmethod
    def of(cls, trial: Trial) -> Self:
        return cls(trial, [trial.result.score])


@dataclass(frozen=True)
class Point:
    """Of a grid. It has no test if it failed, or if the time ran out."""

    trial: Trial
    final: Final | None


@dataclass(frozen=True)
class Export:
    """The winner as it was tested and, if it has taken in the held-out rows, as it is served."""

    tested: Served
    served: Served | None = None
    # Why those rows are not in it, though they should be.
    problem: str | None = None


@dataclass(frozen=True, kw_only=True)
class Selection:
    winner: Candidate
    finalists: list[Candidate]
    # None where the folder's export is this same model.
    export: Export | None
    default: Candidate | None = None
    baselines: dict[str, Candidate] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    # Of a baseline that was not tuned in full: how many settings it tried, and of how many.
    undertuned: dict[str, tuple[int, int]] = field(default_factory=dict)
    # It would have won, had there been the time to train it on every row.
    passed_over: Trial | None = None
    # How much more --time has room to train that one on every row, or else the winner.
    seconds_to_retrain: float = 0.0
    grid: list[Point] = field(default_factory=list)
    # There was not the time for all reruns, tests and baselines.
    curtailed: bool = False

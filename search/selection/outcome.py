"""What the closing stage found."""

from dataclasses import dataclass, field

from search.storage.trial import Trial
from trainables.training.final import Final
from trainables.training.served import Served


@dataclass(eq=False)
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
    def of(cls, trial: Trial) -> "Candidate":
        return cls(trial, [trial.result.score])


@dataclass(frozen=True)
class Export:
    """The winner as it was tested and, if it has taken in the held-out rows, as it is served."""

    tested: Served
    served: Served | None = None
    # Why those rows are not in it, though they should be.
    problem: str | None = None


@dataclass(frozen=True)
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
    curtailed: bool = False

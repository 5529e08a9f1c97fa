"""What a comparison found."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import pandas as pd

from search.comparison.plan import Cell
from search.storage.trial import Trial
from trainables.training.final import Final


@dataclass(frozen=True)
class Tested:
    """A cell's best configuration, with its test on each seed; or why it has none."""

    cell: Cell
    winner: Trial | None
    finals: list[Final]
    # What its search had: configurations, and seconds on the whole cluster.
    trials: int
    seconds: float
    failure: str | None
    # How many winners its folder has tested, each extension's among them.
    looks: int = 1


class Row(TypedDict):
    """A line of table.csv. docs/compare.md says what the columns mean."""

    data: str
    model: str
    metric: str
    mean: float | None
    spread: float | None
    seeds: int
    best: bool
    p_value: float | None
    significant: bool
    trials: int
    seconds: float
    values: list[float]
    failure: str | None


@dataclass(frozen=True)
class Comparison:
    folder: Path
    rows: list[Row]
    # The paragraph that says how the figures came about.
    protocol: str

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows)

    @property
    def failed(self) -> dict[tuple[str, str], str]:
        """Why a search has no result, by data set and model."""
        return {(row["data"], row["model"]): row["failure"] for row in self.rows if row["failure"]}

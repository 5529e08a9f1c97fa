"""The shape of summary.json. docs/verdict.md says what the fields mean."""

from typing import Any, TypedDict

from search.selection.significance import Gap, Spread
from trainables.evaluation.breakdown import Breakdown

Scores = dict[str, float]


class Rival(Gap):
    """A gap, with the score of what the winner is set against."""

    score: float


class Scored(TypedDict):
    """One configuration, over its seeds."""

    model: str
    trial: int | None
    epochs: int
    cut_short: bool
    seeded: bool
    failure: str | None
    valid: Spread
    test: Spread | None


class Default(Scored):
    # Where the user's settings have moved it from the published values.
    moved: dict[str, Any]
    # What to call its model in a command.
    argument: str
    # It was trained until it had stopped improving.
    fair: bool


class Lists(TypedDict):
    metric: str
    test: Spread
    against: dict[str, Rival]


class Confirmation(Scored):
    seeds: list[int]
    finalists: list[Scored]
    default: Default | None
    best_baseline: str | None
    against: dict[str, Gap]
    chance: Rival | None
    lists: Lists | None


class BaselineTuning(TypedDict):
    params: dict[str, Any]
    valid: Scores
    # If not all of its settings were tried: how many were, and of how many.
    cut_short: tuple[int, int] | None


class Data(TypedDict):
    name: str
    synthetic: bool
    fingerprint: str
    cold_test: dict[str, float]
    # How a held-out user with no history was scored: "miss" or "fallback". None for links.
    cold_users: str | None
    # What the validation and the test scores are means over: users, or edges.
    held_out: list[int]


class Sampled(TypedDict):
    """A count is None where every user was scored."""

    valid_users: int | None
    test_users: int | None
    all_test_users: int
    # The interval of a sampled test score.
    low: float | None
    high: float | None


class GridPoint(TypedDict):
    trial: int
    model: str
    # Those that the grid varies.
    params: dict[str, Any]
    reason: str
    # It was trained to its own end.
    whole: bool
    # Empty where it has none.
    valid: Scores
    test: Scores


class Serving(TypedDict):
    method: str | None
    problem: str | None
    passed_over: str | None
    more_seconds: float | None


class Comparison(TypedDict):
    """The part that follows from the selection alone."""

    model: str
    metric: str
    params: dict[str, Any]
    trial: int | None
    best_epoch: int
    refit: bool
    valid: Scores
    test: Scores
    # Of a recommender's test.
    breakdown: Breakdown | None
    sampled: Sampled | None
    confirmation: Confirmation
    baselines: dict[str, Scores]
    baseline_tuning: dict[str, BaselineTuning]
    skipped: dict[str, str]
    data: Data
    grid: list[GridPoint]


class Summary(Comparison):
    format_version: int
    served: Serving
    test_looks: int
    interrupted: bool
    seconds: dict[str, float]
    # What the selection followed from. While that is the same, it is not made again.
    basis: dict[str, Any]
    # The time that the search had, if more would have let it do more after the trials.
    short_of: float | None
    trials: dict[str, int]
    verdict: list[str]
    # The checksum of each file of the export.
    files: dict[str, str]


def mean_test(scored: Scored) -> float:
    """Of one that is known to have been tested."""
    assert scored["test"] is not None
    return scored["test"]["mean"]

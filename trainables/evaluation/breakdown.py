"""A test's scores by how active a user is, and by how popular an item is."""

from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from trainables.data.dataset import Pairs
from trainables.evaluation.evaluator import Outcome

_GROUPS = 4


class Group(TypedDict):
    # The fewest and the most training pairs that one of its users or items has.
    low: int
    high: int
    # How many users the score is a mean over or, for items, how many held-out pairs.
    count: int
    score: float


class Breakdown(TypedDict):
    # The objective.
    users: list[Group]
    # The share of held-out pairs that are in their user's list.
    items: list[Group]


def break_down(train: Pairs, held: Pairs, outcome: Outcome) -> Breakdown:
    """The groups follow from the data alone, so they are the same for every model."""
    users = np.unique(held[:, 0])
    activity = np.bincount(train[:, 0], minlength=users.max() + 1)[users]
    found = outcome.found()
    items, wanted = np.unique(held[:, 1], return_counts=True)
    popularity = np.bincount(train[:, 1], minlength=items.max() + 1)[items]
    found = np.pad(found, (0, max(0, int(items.max()) + 1 - len(found))))[items]
    return {
        "users": _groups(activity, outcome.samples(), np.ones_like(activity)),
        "items": _groups(popularity, found, wanted),
    }


def _groups(
    pairs: NDArray[np.int64], totals: NDArray[np.float64], counts: NDArray[np.int64]
) -> list[Group]:
    """Of about equal `counts`, as far as ties allow. Those with no training pair stand apart."""
    shares, known = np.arange(1, _GROUPS) / _GROUPS, np.repeat(pairs, counts * (pairs > 0))
    tops = [0, *(np.quantile(known, shares, method="lower") if len(known) else ())]
    place = np.searchsorted(tops, pairs)
    return [
        {
            "low": int(pairs[own].min()),
            "high": int(pairs[own].max()),
            "count": int(counts[own].sum()),
            "score": float(totals[own].sum() / counts[own].sum()),
        }
        for own in (place == group for group in np.unique(place))
    ]

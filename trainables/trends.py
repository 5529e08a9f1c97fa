"""The age of the training pairs, and what is popular now."""

import numpy as np
from numpy.typing import NDArray

from trainables.data.dataset import Interactions, TrainingData
from trainables.data.times import DAY, end_of
from trainables.reuse import reused

_HALF_LIVES = 2.0 ** np.arange(-1, 12)
# A half-life is judged by what its leading items find in each of the last few stretches of the log.
_LEADING, _STRETCHES = 50, 5
# A stretch is a week, but has enough pairs to judge by, and no more than a tenth of all.
_WEEK, _ENOUGH_PAIRS = 7, 2000


def ages(data: TrainingData) -> NDArray[np.float64] | None:
    """Of each training pair, in days before the last. None if the data has no times that differ."""
    if not data.details or (times := data.details.of(data.train).times) is None:
        return None
    if not len(times) or times.min() == times.max():
        return None
    return (end_of(times) - times).clip(0) / DAY


def decay(data: Interactions, half_life: float) -> NDArray[np.float64] | None:
    """Each training pair's weight: 1 for the last. None if the times are to be ignored."""
    age = ages(data) if half_life else None
    return None if age is None else _halved(age, half_life)


def recent_counts(data: Interactions, half_life: float) -> NDArray[np.float64]:
    """For each item, its users, each by the age of their pair."""
    return np.bincount(data.train[:, 1], decay(data, half_life), data.items).astype(float)


def fallback_order(data: Interactions) -> NDArray[np.intp]:
    """All items, as a user who has no history is offered them."""
    return np.argsort(-fallback_counts(data), kind="stable")


def fallback_counts(data: Interactions) -> NDArray[np.float64]:
    return recent_counts(data, trend_half_life(data))


def trend_half_life(data: Interactions) -> float:
    """The one that would have foretold the training pairs' last weeks best; 0 without times."""
    return reused(data, "trend half-life", None, lambda: _best_half_life(data))


def is_validated_on_the_future(data: Interactions) -> bool:
    earlier, later = (part.times if part else None for part in (data.details, data.valid.details))
    if earlier is None or later is None or not len(later):
        return True
    return bool(np.quantile(later, 0.1) >= np.quantile(earlier, 0.99))


def _halved(age: NDArray[np.float64], half_life: float) -> NDArray[np.float64]:
    """Never quite 0, so that old items keep their order."""
    return np.exp2(-np.minimum(age / half_life, 60))


def _best_half_life(data: Interactions) -> float:
    if (age := ages(data)) is None:
        return 0.0
    size = min(max(int((age < _WEEK).sum()), _ENOUGH_PAIRS), max(1, len(age) // 10))
    places = np.minimum(size * np.arange(1, _STRETCHES + 1), len(age) - 1)
    cuts = np.unique(np.partition(age, places)[places])
    # Stretch 0 is the latest, and the last one has all that lies before the others.
    stretch, shape = np.searchsorted(cuts, age, side="right"), (len(cuts) + 1, data.items)
    cells, since = stretch * data.items + data.train[:, 1], age - np.append(0, cuts)[stretch]
    counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)

    def found(half_life: float) -> float:
        sums = np.bincount(cells, _halved(since, half_life), counts.size).reshape(shape)
        total = 0.0
        for index, cut in enumerate(cuts):
            before = _halved(cuts[index:] - cut, half_life) @ sums[index + 1 :]
            leading = np.argsort(-before, kind="stable")[:_LEADING]
            total += counts[index, leading] @ (1 / np.log2(2 + np.arange(len(leading))))
        return total

    return float(max(_HALF_LIVES[::-1], key=found))  # of equals, the longest

"""How much each training pair counts, by its age and by its amount."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from trainables.data.dataset import Interactions
from trainables.params import Params, Range, Unless, Value
from trainables.trends import ages, decay, is_validated_on_the_future, trend_half_life

Weights = NDArray[np.float64]
HalfLife = Annotated[
    float, Field(ge=0, description="a pair of this age counts half; 0 ignores the times")
]
HALF_LIVES = Range(0.5, 4000, log=True)
# A few stray repeats in a file of ratings are not worth a dimension of the search.
_LEAST_VARIED = 0.01
# An item's freshness is taken as if it had so many more pairs, of the usual age.
_DOUBT = 3


class WeightingParams(Params):
    half_life_days: Annotated[HalfLife, HALF_LIVES] = 0.0
    confidence_power: Annotated[
        float,
        Field(ge=0, le=8, description="a pair counts `log2(1 + amount)` to this power"),
        Range(0, 3),
    ] = 0.0


class HistoryParams(WeightingParams):
    history_decay: Annotated[
        float,
        Field(ge=0, le=4, description="how much less a user's older items say about them"),
        Range(0, 1),
        Unless("half_life_days", 0),
    ] = 0.0


def idle_weighting(data: Interactions) -> set[str]:
    """The parameters that this data has nothing for."""
    idle = set() if ages(data) is not None else {"half_life_days", "history_decay"}
    amounts = data.details.amounts if data.details else None
    if (
        amounts is None
        or not len(amounts)
        or (amounts != np.median(amounts)).mean() < _LEAST_VARIED
    ):
        idle.add("confidence_power")
    return idle


def starting_half_life(data: Interactions, times_the_trend: float) -> dict[str, Value]:
    """Where a search begins. Only validation that follows all of training can reward a trend."""
    if ages(data) is None:
        return {}
    days = trend_half_life(data) * times_the_trend if is_validated_on_the_future(data) else np.inf
    return {"half_life_days": HALF_LIVES.nearest(float(days))}


def pair_weights(params: WeightingParams, data: Interactions) -> Weights | None:
    """For each training pair; None if all count alike."""
    return _product(decay(data, params.half_life_days), _confidence(params, data))


def history_weights(params: HistoryParams, data: Interactions) -> Weights | None:
    """Each pair's say in its user's history. Those of a user have a mean of 1."""
    user, fading = data.train[:, 0], None
    if params.history_decay and params.half_life_days and (age := ages(data)) is not None:
        latest = np.full(data.users, np.inf)
        np.minimum.at(latest, user, age)
        # Slower than halving: a taste outlasts a trend.
        fading = (1 + (age - latest[user]) / params.half_life_days) ** -params.history_decay
    if (weights := _product(fading, _confidence(params, data))) is None:
        return None
    return weights * np.bincount(user)[user] / np.bincount(user, weights)[user]


def freshness(params: WeightingParams, data: Interactions) -> Weights | None:
    """For each item, the mean weight by age of its pairs, over that of all pairs."""
    if (weights := decay(data, params.half_life_days)) is None:
        return None
    item = data.train[:, 1]
    sums = np.bincount(item, weights / weights.mean(), data.items)
    return (sums + _DOUBT) / (np.bincount(item, minlength=data.items) + _DOUBT)


def _confidence(params: WeightingParams, data: Interactions) -> Weights | None:
    if not (params.confidence_power and data.details):
        return None
    if (amounts := data.details.of(data.train).amounts) is None:
        return None
    return np.log1p(amounts.astype(float).clip(1e-9)) ** params.confidence_power


def _product(one: Weights | None, other: Weights | None) -> Weights | None:
    return other if one is None else one if other is None else one * other

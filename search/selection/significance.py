"""How far apart two models are on the test part, and how sure that is."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate
from statistics import fmean, stdev
from typing import NotRequired, TypedDict

import numpy as np
from scipy.special import stdtr, stdtrit

from trainables.training.final import Final

CONFIDENCE = 0.95


class Spread(TypedDict):
    mean: float
    spread: float | None
    values: list[float]


class Gap(TypedDict):
    """Our score less theirs, with its interval if there is one."""

    difference: float
    low: float | None
    high: float | None
    # 1 or -1 if every pair of seeds shows a gap on that side, else 0.
    each_seed: NotRequired[int]


def over_seeds(values: Sequence[float]) -> Spread:
    """The spread is the sample standard deviation, which one value does not have."""
    spread = stdev(values) if len(values) > 1 else None
    return {"mean": fmean(values), "spread": spread, "values": list(values)}


def compare(ours: Sequence[Final], theirs: Sequence[Final], metric: str) -> Gap:
    """Two seeds that differ make the interval vast, so what each seed alone shows is told too."""
    signs = {sign(paired_interval([one], [other], metric)) for one in ours for other in theirs}
    return paired_interval(ours, theirs, metric) | {"each_seed": signs.pop() * (not signs)}


def sign(gap: Gap | None) -> int:
    """1 if its interval lies above 0, -1 if below, else 0."""
    if gap is None or gap["low"] is None or gap["high"] is None:
        return 0
    return (gap["low"] > 0) - (gap["high"] < 0)


def paired_interval(
    ours: Sequence[Final], theirs: Sequence[Final], metric: str, confidence: float = CONFIDENCE
) -> Gap:
    """For the difference of their means over seeds. With one user or edge there is none."""
    difference, error, freedom = _difference(ours, theirs, metric)
    if error is None:
        return {"difference": difference, "low": None, "high": None}
    reach = float(stdtrit(freedom, (1 + confidence) / 2) * error)
    return {"difference": difference, "low": difference - reach, "high": difference + reach}


def p_value(ours: Sequence[Final], theirs: Sequence[Final], metric: str) -> float:
    """Two-sided, of the test that `paired_interval` is the interval of."""
    difference, error, freedom = _difference(ours, theirs, metric)
    if not error:
        return float(error is None or not difference)
    return float(2 * stdtr(freedom, -abs(difference) / error))


def holm[Key: Hashable](p_values: Mapping[Key, float]) -> dict[Key, float]:
    """Holm's correction: the chance that any true null falls below a level is at most that."""
    rising = sorted(p_values, key=p_values.__getitem__)
    scaled = (min(1.0, p_values[key] * (len(rising) - at)) for at, key in enumerate(rising))
    return dict(zip(rising, accumulate(scaled, max), strict=True))


def _difference(
    ours: Sequence[Final], theirs: Sequence[Final], metric: str
) -> tuple[float, float | None, float]:
    """With its standard error and Satterthwaite's degrees of freedom.

    Its variance is that of the paired users or edges, plus that of each side's seeds.
    """
    scores = [[final.test[metric] for final in side] for side in (ours, theirs)]
    difference = fmean(scores[0]) - fmean(scores[1])
    one, other = (np.mean([final.samples for final in side], axis=0) for side in (ours, theirs))
    if len(one) < 2 or not np.isfinite(one - other).all():
        return difference, None, 1.0
    sources = [np.asarray(values) for values in (one - other, *scores) if len(values) > 1]
    variances = np.array([values.var(ddof=1) / len(values) for values in sources])
    if not (total := variances.sum()):
        return difference, 0.0, 1.0
    freedom = 1 / ((variances / total) ** 2 / [len(values) - 1 for values in sources]).sum()
    return difference, total**0.5, freedom

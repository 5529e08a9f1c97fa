"""How far apart two models are on the test part, and how sure that is."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NotRequired, TypedDict

import numpy as np
from scipy.special import stdtrit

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
    """For the difference of their means over seeds.

    Its variance is that of the paired users or edges, plus that of each side's seeds; the degrees
    of freedom are Satterthwaite's. With one user or edge there is no interval.
    """
    scores = [[final.test[metric] for final in side] for side in (ours, theirs)]
    difference = fmean(scores[0]) - fmean(scores[1])
    one, other = (np.mean([final.samples for final in side], axis=0) for side in (ours, theirs))
    if len(one) < 2 or not np.isfinite(one - other).all():
        return {"difference": difference, "low": None, "high": None}
    sources = [np.asarray(values) for values in (one - other, *scores) if len(values) > 1]
    variances = np.array([values.var(ddof=1) / len(values) for values in sources])
    reach = 0.0
    if total := variances.sum():
        freedom = 1 / ((variances / total) ** 2 / [len(values) - 1 for values in sources]).sum()
        reach = float(stdtrit(freedom, (1 + confidence) / 2) * total**0.5)
    return {"difference": difference, "low": difference - reach, "high": difference + reach}

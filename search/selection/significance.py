"""How far apart two models are on the test part, and how sure that is."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

import numpy as np
from scipy.special import stdtrit

from trainables.training.final import Final

CONFIDENCE = 0.95


def over_seeds(values: Sequence[float]) -> dict[str, Any]:
    """The spread is the sample standard deviation, which one value does not have."""
    spread = stdev(values) if len(values) > 1 else None
    return {"mean": fmean(values), "spread": spread, "values": list(values)}


def compare(ours: Sequence[Final], theirs: Sequence[Final], metric: str) -> dict[str, Any]:
    """Two seeds that differ make the interval vast, so what each seed alone shows is told too."""
    signs = {sign(paired_interval([one], [other], metric)) for one in ours for other in theirs}
    return paired_interval(ours, theirs, metric) | {"each_seed": signs.pop() * (not signs)}


def sign(interval: Mapping[str, Any]) -> int:
    """1 if it lies above 0, -1 if below, else 0."""
    return 0 if interval["low"] is None else (interval["low"] > 0) - (interval["high"] < 0)


def paired_interval(
    ours: Sequence[Final], theirs: Sequence[Final], metric: str, confidence: float = CONFIDENCE
) -> dict[str, Any]:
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

"""Tuning the parameters that act only in the scorer: a value costs a validation, not a training."""

from collections.abc import Callable, Mapping

from trainables.params import Range

# A step is this share of a parameter's range.
_STEP = 1 / 6


def climb(
    start: Mapping[str, float],
    score: float,
    ranges: Mapping[str, Range],
    score_at: Callable[[dict[str, float]], float],
    stop: Callable[[], bool],
) -> dict[str, float]:
    """From `start`, which has this `score`, each parameter in turn moves while it gains."""
    best = dict(start)
    for name, domain in ranges.items():
        for direction in (1, -1):
            before = best[name]
            while not stop():
                step = direction * _STEP * (domain.high - domain.low)
                tried = best | {name: float(domain.nearest(round(best[name] + step, 3)))}
                if tried == best or (found := score_at(tried)) <= score:
                    break
                best, score = tried, found
            if best[name] != before:
                break
    return best

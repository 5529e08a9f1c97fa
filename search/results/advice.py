"""What the winning trial says about the search, and what would improve it."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from search.config.search_config import ModelSpec
from search.storage.trial import Trial
from trainables.errors import InputError
from trainables.params import Choice, Domain, show

# A value this near the end of its range, as a share of the range, is at the edge.
_EDGE = 0.03
_TRIALS_A_PARAMETER = 2


def advice(
    trial: Trial, spec: ModelSpec, counts: Mapping[str, int], *, alone: bool
) -> Iterator[str]:
    """`alone`: no other model ran. A folder holds one space, so another needs a new `--out`."""
    yield from _still_improving(trial)
    yield from _edges(trial, spec)
    if alone:
        yield from _few_trials(counts, spec)


def _still_improving(trial: Trial) -> Iterator[str]:
    if not trial.still_improving:
        return
    if trial.reason == "epochs" and trial.epochs == trial.params.get("epochs"):
        yield (
            f"Trial {trial.number} was still improving at its limit of {trial.epochs} epochs. "
            f"Try --set epochs={3 * trial.epochs}, with a new --out."
        )
    elif trial.is_paused:
        yield (
            f"Trial {trial.number} was still improving when it was stopped. It goes on if you run "
            "this again with more --time, and more --trials if those are used up."
        )


def _edges(trial: Trial, spec: ModelSpec) -> Iterator[str]:
    params, found = spec.kind.Params, []
    for name, value in trial.params.items():
        domain = spec.space.varied.get(name)
        if domain and (side := _edge(domain, value)):
            end: Any = domain.nearest(value + side * 10**12)
            try:
                params.parse({name: end + side * (1 if isinstance(end, int) else 1e-12)})
            except InputError:
                continue  # there is nothing beyond
            found.append(f"{name}={show(value)} ({'top' if side > 0 else 'bottom'})")
    if found:
        yield (
            f"Trial {trial.number} lies at the edge of the space in {', '.join(found)}. "
            "Better values may lie beyond: widen those ranges with --space, and a new --out."
        )


def _edge(domain: Domain, value: Any) -> int:
    """1 at the top, -1 at the bottom. Of two choices, both would be."""
    if isinstance(value, str | bool) or domain.nearest(value) != value:
        return 0
    if isinstance(domain, Choice):
        ends = (value == max(domain.values)) - (value == min(domain.values))
        return ends if len(domain.values) > 2 else 0
    low, at, high = (math.log(x) if domain.log else x for x in (domain.low, value, domain.high))
    place = (at - low) / (high - low)
    return (place >= 1 - _EDGE) - (place <= _EDGE)


def _few_trials(counts: Mapping[str, int], spec: ModelSpec) -> Iterator[str]:
    trials, searched = sum(counts.values()), len(spec.space.varied)
    if trials < min(_TRIALS_A_PARAMETER * searched, spec.space.size):
        yield (
            f"{trials} trial{'s are' if trials > 1 else ' is'} few for {searched} "
            f"parameter{'s' * (searched > 1)}. A larger --time or --trials extends this search."
        )

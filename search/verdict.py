"""What the figures mean, in plain words, each with what to try next."""

import math
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from search.comparison import sign
from search.plan import Entrant
from search.record import Record
from trainables.errors import InputError
from trainables.params import Choice, Domain, show

# A value this near the end of its range, as a share of the range, is at the edge.
_EDGE = 0.03
# A best score in this last share of a run's validations was still rising.
_LATE = 0.05
_TRIALS_A_PARAMETER = 2


def verdict(
    summary: Mapping[str, Any], record: Record, entrant: Entrant, *, alone: bool
) -> list[str]:
    """`record` is the winning trial, or a blend's leading one. `alone`: no other model ran."""
    if summary["interrupted"]:
        return [
            "The search was interrupted, so this is its best trial so far, not confirmed or "
            "compared. Run the same command again to finish."
        ]
    return [
        *_against_baselines(summary, alone),
        *_against_default(summary),
        *_seeds(summary["confirmation"]),
        *_still_improving(record),
        *_edges(record, entrant),
        *(_few_trials(summary["trials"], entrant) if alone else ()),
    ]


def _standing(summary: Mapping[str, Any], rival: str, score: float) -> tuple[int, str]:
    """1 if the winner is surely ahead, -1 if surely behind, else 0; and the figures."""
    found = summary["confirmation"]
    gap = found["against"][rival]
    figures = f"test {summary['metric']} {found['test']['mean']:.4f} against {score:.4f}"
    if gap["low"] is None:
        return 0, f"{figures}; the test part is too small for an interval"
    interval = f"95% interval of the difference is {gap['low']:+.4f} to {gap['high']:+.4f}"
    if not sign(gap) and gap["each_seed"]:
        return gap["each_seed"], f"{figures}; so on each seed, but over so few the {interval}"
    return sign(gap), f"{figures}; {interval}"


def _against_baselines(summary: Mapping[str, Any], alone: bool) -> Iterator[str]:
    if name := summary["confirmation"]["best_baseline"]:
        side, figures = _standing(summary, name, summary["baselines"][name][summary["metric"]])
        wider = ", or try --model auto" if alone else ""
        yield {
            1: f"The winner beats {name}, the best baseline ({figures}).",
            0: f"The winner is within noise of {name}, the best baseline ({figures}). "
            f"The simpler model may serve as well: export it with --model {name}{wider}.",
            -1: f"The winner loses to the baseline {name} ({figures}). "
            f"Export that with --model {name}{wider}.",
        }[side]
    for name, why in summary["skipped"].items():
        yield f"The baseline {name} was skipped: {why}."


def _against_default(summary: Mapping[str, Any]) -> Iterator[str]:
    found = summary["confirmation"]
    if not (default := found["default"]):
        yield "The published default has no test score to compare with: it failed, or had no time."
        return
    moved = [f"{name}={show(value)}" for name, value in default["moved"].items()]
    name = f"the published {default['model']} default"
    if moved:
        name = f"the {default['model']} default with your settings"
    if "default" not in found["against"]:
        yield f"The winner is {name}: the search found nothing better."
        return
    side, figures = _standing(summary, "default", default["test"]["mean"])
    sentence = {
        1: f"The winner beats {name} ({figures}).",
        0: f"The winner is within noise of {name} ({figures}). Search for longer, or keep that.",
        -1: f"The winner loses to {name} ({figures}). The validation part may be too small or "
        "unlike the test part: see --ratios and --split.",
    }[side]
    if default["cut_short"]:
        flags = shlex.join(["--model", default["argument"], *(["--set", *moved] if moved else [])])
        sentence += (
            f" That default was cut short at epoch {default['epochs']} and may do better in full: "
            f"try python -m search.train {flags} on this data."
        )
    yield sentence


def _seeds(found: Mapping[str, Any]) -> Iterator[str]:
    if found["seeded"] and len(found["seeds"]) == 1:
        yield (
            "The winner was tested on one seed alone, whose luck is in these figures and not in "
            "their intervals. Give it more --time, or ask for --confirm-seeds."
        )
    for one in found["finalists"]:
        if one["failure"]:
            name = "The blend" if one["trial"] is None else f"Trial {one['trial']}"
            yield f"{name} failed on another seed: {one['failure']}."


def _still_improving(record: Record) -> Iterator[str]:
    scores = [score for _, score, _ in record.curve]
    if not record.seeded or len(scores) - 1 - scores.index(max(scores)) > _LATE * len(scores):
        return
    if record.reason == "epochs":
        yield (
            f"Trial {record.number} was still improving at its limit of {record.epochs} epochs. "
            f"Try --set epochs={3 * record.epochs}."
        )
    elif record.reason in ("time", "interrupt"):
        yield f"Trial {record.number} was still improving when it was stopped. Give it more --time."


def _edges(record: Record, entrant: Entrant) -> Iterator[str]:
    params, found = entrant.kind.Params, []
    for name, value in params.effective(record.params).items():
        domain = entrant.space.domains.get(name)
        if domain and (side := _edge(domain, value)):
            end: Any = domain.nearest(value + side * 10**12)
            try:
                params.parse({name: end + side * (1 if isinstance(end, int) else 1e-12)})
            except InputError:
                continue  # there is nothing beyond
            found.append(f"{name}={show(value)} ({'top' if side > 0 else 'bottom'})")
    if found:
        yield (
            f"Trial {record.number} lies at the edge of the space in {', '.join(found)}. "
            "Better values may lie beyond: widen those ranges with --space."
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


def _few_trials(counts: Mapping[str, int], entrant: Entrant) -> Iterator[str]:
    trials, searched = sum(counts.values()), len(entrant.space.varied)
    if trials < min(_TRIALS_A_PARAMETER * searched, entrant.space.size):
        yield (
            f"{trials} trial{'s are' if trials > 1 else ' is'} few for {searched} "
            f"parameter{'s' * (searched > 1)}. A larger --time or --trials extends this search."
        )

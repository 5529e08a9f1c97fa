"""What the figures mean, in plain words, each with what to try next."""

from collections.abc import Iterator

from search.config.request import as_flags
from search.config.search_config import SearchConfig
from search.results.advice import advice
from search.results.alarms import alarms, at_chance
from search.results.grid import unfinished
from search.results.summary_types import Confirmation, Default, Serving, Summary, mean_test
from search.selection.significance import Gap, sign
from search.storage.trial import Trial
from trainables.params import show

# The baselines that know nothing of the user or the node that is asking.
_BLIND = {
    "popularity": "popularity",
    "recent_popularity": "recent popularity",
    "degree": "ranking nodes by degree",
}


def verdict(summary: Summary, trial: Trial, config: SearchConfig) -> list[str]:
    """`trial` is the winning trial, or a blend's leading one."""
    if summary["interrupted"]:
        return [
            "The search was interrupted, so this is its best trial so far, not confirmed or "
            "compared. Run the same command again to finish.",
            *(_served(summary["served"]) if summary["served"]["problem"] else ()),
        ]
    missed = config.task == "recommend" and config.source.cold_users == "miss"
    if summary["data"]["cold_test"]["pairs"] == 1 and missed:
        return [next(alarms(summary, config))]  # every score is 0, and no comparison means anything
    alone = len(config.models) == 1
    blind, baselines = _against_baselines(summary, alone)
    return [
        *unfinished(summary, config),
        *alarms(summary, config),
        *blind,
        *baselines,
        *_against_lists(summary),
        *(() if config.compared else _against_default(summary, config)),
        *(f"The baseline {name} was skipped: {why}." for name, why in summary["skipped"].items()),
        *_sampled(summary),
        *_served(summary["served"]),
        *_seeds(summary["confirmation"]),
        *_looks(summary["test_looks"]),
        *advice(trial, config.models[trial.model], summary["trials"], alone=alone),
    ]


def _figures(metric: str, ours: float, theirs: float, gap: Gap) -> str:
    scores = f"test {metric} {ours:.4f} against {theirs:.4f}"
    if gap["low"] is None:
        return f"{scores}; the test part is too small for an interval"
    return f"{scores}; 95% interval of the difference is {gap['low']:+.4f} to {gap['high']:+.4f}"


def _relation(summary: Summary, gap: Gap, rival: str) -> str:
    """No win is claimed for a winner that is itself no better than chance."""
    if sign(gap) > 0:
        return (
            f"scores above {rival}, which shows nothing at chance"
            if at_chance(summary)
            else f"beats {rival}"
        )
    if sign(gap) < 0:
        return f"loses to {rival}"
    if gap["each_seed"] < 0 or (gap["each_seed"] and not at_chance(summary)):
        side = "ahead of" if gap["each_seed"] > 0 else "behind"
        return f"is {side} {rival} on each seed, though the seeds are too few to be sure"
    return f"is within noise of {rival}"


def _against_baselines(summary: Summary, alone: bool) -> tuple[list[str], list[str]]:
    """What is said first, if the winner is no better than a blind baseline; and the others."""
    found, metric = summary["confirmation"], summary["metric"]
    gaps = {name: gap for name, gap in found["against"].items() if name in summary["baselines"]}
    first, rest = list[str](), list[str]()
    for place, name in enumerate(sorted(gaps, key=lambda name: gaps[name]["difference"])):
        gap = gaps[name]
        figures = _figures(metric, mean_test(found), summary["baselines"][name][metric], gap)
        ahead = sign(gap) > 0 or gap["each_seed"] > 0
        cut_short = summary["baseline_tuning"][name]["cut_short"]
        sentence = f"The winner {_relation(summary, gap, f'the baseline {name}')} ({figures})."
        if name in _BLIND and not ahead:
            sentence = f"The winner is no better than {_BLIND[name]} ({figures})."
        elif ahead and cut_short:
            sentence = (
                f"The baseline {name} had time for only {cut_short[0]} of its {cut_short[1]} "
                f"settings, so no win over it is claimed ({figures}). More --time tunes it further."
            )
        if not (place or ahead or at_chance(summary)):
            wider = ", or try --model auto" if alone else ""
            sentence += f" That simpler model may serve: export it with --model {name}{wider}."
        (first if name in _BLIND and not ahead else rest).append(sentence)
    return first, rest


def _against_lists(summary: Summary) -> Iterator[str]:
    """A good AUC says little of the few links at the top of each node's list."""
    if not (lists := summary["confirmation"]["lists"]):
        return
    for name, gap in sorted(lists["against"].items(), key=lambda one: one[1]["difference"]):
        figures = _figures(lists["metric"], lists["test"]["mean"], gap["score"], gap)
        sentence = f"On top-10 lists, the winner {_relation(summary, gap, name)} ({figures})."
        if sign(gap) < 0 and not at_chance(summary):
            sentence += f" To recommend links, export --model {name} instead."
        yield sentence


def _against_default(summary: Summary, config: SearchConfig) -> Iterator[str]:
    found = summary["confirmation"]
    if not (default := found["default"]):
        yield "The model's default has no test score to compare with: it failed, or had no time."
        return
    name = f"the {default['model']} default"
    if default["moved"]:
        name += " with your settings"
    if not (gap := found["against"].get("default")):
        yield f"The winner is {name}: the search found nothing better."
        return
    if not default["fair"] and sign(gap) >= 0:
        yield (
            f"The winner is not compared with {name}, which was cut short at epoch "
            f"{default['epochs']}. To train that in full: {_in_full(default, config)}"
        )
        return
    figures = _figures(summary["metric"], mean_test(found), mean_test(default), gap)
    sentence = f"The winner {_relation(summary, gap, name)} ({figures})."
    if sign(gap) < 0:
        sentence += " The validation part may be too small, or unlike the test part."
    yield sentence


def _in_full(default: Default, config: SearchConfig) -> str:
    moved = {name: show(value) for name, value in default["moved"].items() if name != "epochs"}
    asked = {k: v for k, v in config.request.items() if k in ("data", "reading", "metric", "refit")}
    files = (one for one in config.request["model"].split(",") if one.endswith(default["argument"]))
    model = next(files) if default["argument"].endswith(".py") else default["argument"]
    return f"python -m search.train {as_flags(asked | {'model': model, 'set': moved})}"


def _sampled(summary: Summary) -> Iterator[str]:
    if (sampled := summary.get("sampled")) and sampled["low"] is not None:
        yield (
            f"To be in time, the test scored a sample of {sampled['test_users']:,} of its "
            f"{sampled['all_test_users']:,} users. The 95% interval of its {summary['metric']} is "
            f"{sampled['low']:.4f} to {sampled['high']:.4f}; more --time scores more of them."
        )


def _served(served: Serving) -> Iterator[str]:
    if served["problem"]:
        yield f"The export lacks the held-out rows: {served['problem']}."
    elif served["passed_over"]:
        yield (
            f"On validation {served['passed_over']} is slightly ahead, but there was no time to "
            f"train it on every row. About {served['more_seconds']:,.0f} s more --time would."
        )
    elif served["method"] == "fold-in":
        yield (
            "The held-out rows were folded into the export. Training on them gives better lists, "
            f"and about {served['more_seconds']:,.0f} s more --time has room for that."
        )


def _seeds(found: Confirmation) -> Iterator[str]:
    if found["seeded"] and len(found["seeds"]) == 1:
        yield (
            "The winner was tested on one seed alone, whose luck is in these figures and not in "
            "their intervals. Run this again with --confirm-seeds 2, and more --time if it has any."
        )
    for one in found["finalists"]:
        if one["failure"]:
            name = "The blend" if one["trial"] is None else f"Trial {one['trial']}"
            yield f"{name} failed on another seed: {one['failure']}."


def _looks(count: int) -> Iterator[str]:
    if count > 1:
        yield (
            f"This is the folder's look number {count} at the test part. To stop extending when "
            "the test score is high would flatter it."
        )

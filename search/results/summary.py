"""summary.json: what the search found."""

from typing import Any

import numpy as np

from search.config.search_config import Plan
from search.selection.baselines import ESSENTIAL
from search.selection.outcome import Contender, Findings
from search.selection.significance import compare, over_seeds, paired_interval
from search.storage.trial import NO_TRIAL
from trainables.data.dataset import Interactions, TrainingData
from trainables.evaluation.chance import chance, coldness
from trainables.evaluation.link_lists import LIST_METRIC
from trainables.evaluation.metrics import Metric
from trainables.training.final import Final

DEFAULT = "default"
# Every claim of a win passes this test first, so it is stricter than the others.
CHANCE_CONFIDENCE = 0.99


def summarise(plan: Plan, findings: Findings) -> dict[str, Any]:
    winner, default, baselines = findings.winner, findings.default, findings.baselines
    record, tested, dataset = winner.record, winner.finals[0], plan.dataset
    rivals = {name: one for name, one in baselines.items() if name != record.model}
    best_baseline = max(rivals, key=lambda name: rivals[name].valid[0], default=None)
    lists = _lists(winner, rivals)
    if default and default is not winner:
        rivals[DEFAULT] = default
    trained_on = dataset.training.merged() if tested.refitted else dataset.training
    parts = dataset.training.valid.pairs, dataset.test.pairs
    by_user = isinstance(trained_on, Interactions)
    return {
        "model": record.model,
        "metric": plan.metric,
        "params": record.params,
        "trial": _number(winner),
        "best_epoch": record.result.epoch,
        "refit": tested.refitted,
        "valid": record.result.scores,
        "test": tested.test,
        "confirmation": {
            "seeds": [plan.recipe(record, rerun).seed for rerun in range(len(winner.finals))],
            **_scores(winner, plan.metric),
            "finalists": [_scores(one, plan.metric) for one in findings.finalists],
            DEFAULT: default and _scores(default, plan.metric) | _as_published(plan, default),
            "best_baseline": best_baseline,
            "against": {
                name: compare(winner.finals, rival.finals, plan.metric)
                for name, rival in rivals.items()
            },
            "chance": _against_chance(plan, trained_on, winner) if tested.test else None,
            "lists": lists,
        },
        "baselines": {name: one.finals[0].test for name, one in baselines.items()},
        "baseline_tuning": {
            name: {
                "params": one.record.params,
                "valid": one.record.result.scores,
                "cut_short": findings.undertuned.get(name),
            }
            for name, one in baselines.items()
        },
        "skipped": findings.skipped,
        "data": {
            "name": plan.source.name,
            "synthetic": plan.source.synthetic,
            "fingerprint": dataset.fingerprint,
            "cold_test": coldness(trained_on, dataset.test),
            # What the validation and the test scores are means over: users, or edges.
            "held_out": [len(np.unique(part[:, 0]) if by_user else part) for part in parts],
        },
    }


def _against_chance(plan: Plan, trained_on: TrainingData, winner: Contender) -> dict[str, Any]:
    guessing = chance(trained_on, plan.dataset.test, Metric.parse(plan.task, plan.metric))
    # The seeds as one: whether these models learnt anything does not hang on what others might.
    ours = np.mean([final.samples for final in winner.finals], axis=0)
    score = float(np.mean([final.test[plan.metric] for final in winner.finals]))
    gap = paired_interval(
        [Final({plan.metric: score}, ours)], [guessing], plan.metric, CHANCE_CONFIDENCE
    )
    return {"score": guessing.test[plan.metric], **gap}


def _lists(winner: Contender, baselines: dict[str, Contender]) -> dict[str, Any] | None:
    """A link model's lists, beside those of the essential baselines."""
    ours = [final.of_lists() for final in winner.finals if final.lists is not None]
    if not ours:
        return None
    metric = LIST_METRIC.name
    theirs = {
        name: one.finals[0].of_lists() for name, one in baselines.items() if name in ESSENTIAL
    }
    return {
        "metric": metric,
        "test": over_seeds([final.test[metric] for final in ours]),
        "against": {
            name: {"score": final.test[metric], **compare(ours, [final], metric)}
            for name, final in theirs.items()
        },
    }


def _as_published(plan: Plan, default: Contender) -> dict[str, Any]:
    """How the user's settings moved it, and what to call its model in a command."""
    record = default.record
    entrant = plan.entrants[record.model]
    published = entrant.kind.Params().model_dump()
    moved = {name: v for name, v in record.params.items() if v != published[name]}
    # Fewer epochs than its paper's are fair to it only if it had stopped improving.
    hurried = record.reason == "epochs" and record.params.get("epochs", 0) < published.get(
        "epochs", 0
    )
    return {
        "moved": moved,
        "argument": entrant.file or entrant.name,
        "fair": not (record.cut_short or (hurried and record.still_improving)),
    }


def _number(one: Contender) -> int | None:
    return None if one.record.number == NO_TRIAL else one.record.number


def _scores(one: Contender, metric: str) -> dict[str, Any]:
    tests = [final.test[metric] for final in one.finals if final.test]
    return {
        "model": one.record.model,
        "trial": _number(one),
        "epochs": one.record.epochs,
        "cut_short": one.record.cut_short,
        "seeded": one.record.seeded,
        "failure": one.failure,
        "valid": over_seeds(one.valid),
        "test": over_seeds(tests) if tests else None,
    }

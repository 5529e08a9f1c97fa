"""summary.json: what the search found."""

from typing import Any

from search.comparison import compare, over_seeds
from search.confirm import Contender, Findings
from search.plan import Plan
from search.record import NO_TRIAL

DEFAULT = "default"


def summarise(plan: Plan, findings: Findings) -> dict[str, Any]:
    winner, default, baselines = findings.winner, findings.default, findings.baselines
    record, exported = winner.record, winner.finals[0]
    others = (name for name in baselines if name != record.model)
    best_baseline = max(others, key=lambda name: baselines[name].valid[0], default=None)
    rivals = {DEFAULT: default} if default and default is not winner else {}
    if best_baseline:
        rivals[best_baseline] = baselines[best_baseline]
    return {
        "model": record.model,
        "metric": plan.metric,
        "params": record.params,
        "trial": _number(winner),
        "best_epoch": record.result.epoch,
        "refit": exported.refitted,
        "valid": record.result.scores,
        "test": exported.test,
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
        },
        "baselines": {name: one.finals[0].test for name, one in baselines.items()},
        "baseline_tuning": {
            name: {"params": one.record.params, "valid": one.record.result.scores}
            for name, one in baselines.items()
        },
        "skipped": findings.skipped,
        "data": {
            "name": plan.source.name,
            "synthetic": plan.source.synthetic,
            "fingerprint": plan.dataset.fingerprint,
        },
    }


def _as_published(plan: Plan, default: Contender) -> dict[str, Any]:
    """How the user's settings moved it, and what to call its model in a command."""
    entrant = plan.entrants[default.record.model]
    published = entrant.kind.Params().model_dump()
    moved = {name: v for name, v in default.record.params.items() if v != published[name]}
    return {"moved": moved, "argument": entrant.file or entrant.name}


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

"""summary.json: what the search found."""

import numpy as np

from search.config.search_config import SearchConfig
from search.results.grid import describe_points
from search.results.summary_types import Comparison, Default, Lists, Rival, Sampled, Scored
from search.selection.baselines import ESSENTIAL
from search.selection.outcome import Candidate, Selection
from search.selection.significance import compare, over_seeds, paired_interval
from search.storage.trial import NO_TRIAL
from trainables.data.dataset import Interactions, TrainingData
from trainables.evaluation.chance import chance, coldness
from trainables.evaluation.link_lists import LIST_METRIC
from trainables.evaluation.metrics import Metric
from trainables.evaluation.users import of_some_users, user_count
from trainables.training.final import Final

DEFAULT = "default"
# Every claim of a win passes this test first, so it is stricter than the others.
CHANCE_CONFIDENCE = 0.99


def summarise(config: SearchConfig, selection: Selection) -> Comparison:
    winner, default, baselines = selection.winner, selection.default, selection.baselines
    trial, tested, dataset = winner.trial, winner.finals[0], config.dataset
    rivals = {name: one for name, one in baselines.items() if name != trial.model}
    scores = {name: one.finals[0].test[config.metric] for name, one in rivals.items()}
    best_baseline = max(scores, key=scores.__getitem__, default=None)
    lists = _lists(winner, rivals)
    if default and default is not winner:
        rivals[DEFAULT] = default
    trained_on = dataset.training.merged() if tested.refitted else dataset.training
    test = of_some_users(dataset.test, config.test_users)
    parts = of_some_users(dataset.training.valid, config.valid_users).pairs, test.pairs
    by_user = isinstance(trained_on, Interactions)
    return {
        "model": trial.model,
        "metric": config.metric,
        "params": trial.params,
        "trial": _number(winner),
        "best_epoch": trial.result.epoch,
        "refit": tested.refitted,
        "valid": trial.result.scores,
        "test": tested.test,
        "breakdown": tested.breakdown,
        "sampled": _sampled(config, tested),
        "confirmation": {
            "seeds": [config.recipe(trial, rerun).seed for rerun in range(len(winner.finals))],
            **_scores(winner, config.metric),
            "finalists": [_scores(one, config.metric) for one in selection.finalists],
            "default": _as_default(config, default) if default else None,
            "best_baseline": best_baseline,
            "against": {
                name: compare(winner.finals, rival.finals, config.metric)
                for name, rival in rivals.items()
            },
            "chance": _against_chance(config, trained_on, winner) if tested.test else None,
            "lists": lists,
        },
        "baselines": {name: one.finals[0].test for name, one in baselines.items()},
        "baseline_tuning": {
            name: {
                "params": one.trial.params,
                "valid": one.trial.result.scores,
                "cut_short": selection.undertuned.get(name),
            }
            for name, one in baselines.items()
        },
        "skipped": selection.skipped,
        "grid": describe_points(config, selection.grid),
        "data": {
            "name": config.source.name,
            "synthetic": config.source.synthetic,
            "fingerprint": dataset.fingerprint,
            "cold_test": coldness(trained_on, dataset.test),
            "cold_users": config.source.cold_users if by_user else None,
            "held_out": [len(np.unique(part[:, 0]) if by_user else part) for part in parts],
        },
    }


def _sampled(config: SearchConfig, tested: Final) -> Sampled | None:
    if not (config.valid_users or config.test_users):
        return None
    interval = None
    if config.test_users and tested.test:
        nothing = Final({config.metric: 0.0}, np.zeros(len(tested.samples)))
        interval = paired_interval([tested], [nothing], config.metric)
    return {
        "valid_users": config.valid_users,
        "test_users": config.test_users,
        "all_test_users": user_count(config.dataset.test),
        "low": interval["low"] if interval else None,
        "high": interval["high"] if interval else None,
    }


def _against_chance(config: SearchConfig, trained_on: TrainingData, winner: Candidate) -> Rival:
    test = of_some_users(config.dataset.test, config.test_users)
    guessing = chance(trained_on, test, Metric.parse(config.task, config.metric))
    # The seeds as one: whether these models learnt anything does not hang on what others might.
    ours = np.mean([final.samples for final in winner.finals], axis=0)
    score = float(np.mean([final.test[config.metric] for final in winner.finals]))
    gap = paired_interval(
        [Final({config.metric: score}, ours)], [guessing], config.metric, CHANCE_CONFIDENCE
    )
    return {"score": guessing.test[config.metric], **gap}


def _lists(winner: Candidate, baselines: dict[str, Candidate]) -> Lists | None:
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


def _as_default(config: SearchConfig, default: Candidate) -> Default:
    trial = default.trial
    spec = config.models[trial.model]
    published = spec.kind.Params().model_dump()
    moved = {name: v for name, v in trial.params.items() if v != published[name]}
    # Fewer epochs than its paper's are fair to it only if it had stopped improving.
    hurried = trial.reason == "epochs" and trial.params.get("epochs", 0) < published.get(
        "epochs", 0
    )
    return {
        **_scores(default, config.metric),
        "moved": moved,
        "argument": spec.file or spec.name,
        "fair": not (trial.cut_short or (hurried and trial.still_improving)),
    }


def _number(one: Candidate) -> int | None:
    return None if one.trial.number == NO_TRIAL else one.trial.number


def _scores(one: Candidate, metric: str) -> Scored:
    tests = [final.test[metric] for final in one.finals if final.test]
    return {
        "model": one.trial.model,
        "trial": _number(one),
        "epochs": one.trial.epochs,
        "cut_short": one.trial.cut_short,
        "seeded": one.trial.seeded,
        "failure": one.failure,
        "valid": over_seeds(one.valid),
        "test": over_seeds(tests) if tests else None,
    }

"""What a worker is told of the trial that it is to run."""

import math

from search.config import policy
from search.config.budget import Budget
from search.config.search_config import SearchConfig
from search.storage.store import Store
from search.storage.trial import Trial
from search.tuning.hangs import longest_call
from search.tuning.ladder import Ladder
from search.tuning.leaderboard import Leaderboard
from search.tuning.messages import TrialSpec
from search.tuning.pruner import Pruner, TimeLimit
from trainables.evaluation.users import users_within

# A run within this share of a score may pass it, once its scorer is tuned or its rise is counted.
_NEAR_THE_MARK = 0.97


def spec_for(
    trial: Trial,
    rescored: Trial | None,
    config: SearchConfig,
    ladder: Ladder,
    store: Store,
    budget: Budget,
) -> TrialSpec:
    """`rescored` is the outdated trial that this one stands for."""
    leaderboard, levels = ladder.leaderboard, ladder.levels
    leader, recipe = leaderboard.leaders.get(trial.model), config.recipe(trial)
    is_final = trial.level is not None and trial.level >= ladder.plan.final and not trial.steps
    mark = levels.mark(trial.model, trial.level)
    few_users = None if is_final else _few_users(trial, config, ladder)
    checkpoint, weights = store.folder.checkpoint(trial.name), rescored and store.weights(rescored)
    # A default is as published, and an outdated trial as it was.
    as_it_is = trial.origin == "default" or rescored
    in_scorer = {} if as_it_is else ladder.spaces[trial.model].in_scorer
    # A preset's values for the scorer are those of other data.
    foreign = trial.origin == "start" and trial.continues is None
    return TrialSpec(
        recipe=recipe,
        threads=trial.threads,
        time_limit=TimeLimit(
            budget=budget,
            deadline=ladder.deadline,
            beside=ladder.final_run.beside.get(trial.threads, 0) * is_final,
            allowance=trial.allowance or math.inf,
            steps=trial.steps or math.inf,
        ),
        pruner=pruner_for(trial, config, leaderboard, budget),
        few_users=few_users,
        to_confirm=mark,
        to_tune=-math.inf if foreign else _NEAR_THE_MARK * mark,
        in_scorer={name: one for name, one in in_scorer.items() if name in trial.params},
        to_resume=_NEAR_THE_MARK * levels.least_deserving(trial),
        paced=trial.level is not None,
        longest_call=longest_call(recipe, config.dataset.training, budget),
        to_keep=-math.inf if store.keeps_all else leaderboard.score_to_keep(trial),
        to_lead=math.inf if few_users else leader.result.score if leader else -math.inf,
        checkpoint=checkpoint.read_bytes() if checkpoint.exists() else None,
        outdated=trial.outdated,
        trained=(weights, rescored.result) if rescored and weights else None,
    )


def pruner_for(
    trial: Trial, config: SearchConfig, leaderboard: Leaderboard, budget: Budget
) -> Pruner:
    if config.grid:
        return Pruner(patient=True)
    return Pruner.of(trial, leaderboard, timed=budget.timed)


def _few_users(trial: Trial, config: SearchConfig, ladder: Ladder) -> int | None:
    if trial.level is None:
        return None
    # The share is for about three validations. Level 0 always has the fewest users.
    seconds = policy.VALIDATION_SHARE * ladder.plan.seconds(trial.level) * bool(trial.level)
    data = config.dataset.training
    count = users_within(seconds / 3, data, data.valid, rough=True)
    return count if count and count < (config.valid_users or math.inf) else None

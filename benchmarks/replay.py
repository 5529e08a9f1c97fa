"""Search strategies, replayed over recorded learning curves.

A drawn configuration stands for the nearest recorded one that has not been tried. Trials run one at
a time, and cost the CPU seconds that their recording did.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import optuna

from benchmarks.curves import best_of
from benchmarks.race import Bench
from benchmarks.tables import TABLES, Table
from search.config import policy
from search.config.space import distribution
from search.tuning.allocator import Allocator
from search.tuning.leaderboard import Leaderboard
from search.tuning.pruner import Pruner
from search.tuning.sampler import scored
from trainables.params import Choice
from trainables.training.trainer import Curve, Validation

SEEDS = 30
# The budget, in whole trainings of average cost.
_TRAININGS = 20
# Each validation, as its cost and its score.
Steps = Iterator[tuple[float, float]]


class Replay:
    def __init__(self, table: Table) -> None:
        self.model, self.space = table.subject.model, table.space
        starts = self.space.first_points
        self.known, self.drawn = (
            [
                {"params": params, "curve": curve}
                for params, curve in zip(points, table.subject.curves(points), strict=True)
            ]
            for points in ([*starts, *map(self.space.widened, starts[1:])], table.random)
        )
        self.points = np.array([self._point(row["params"]) for row in self.drawn])
        self.budget = _TRAININGS * np.mean([row["curve"][-1][2] for row in self.drawn])

    def trace(self, strategy: Callable[["Replay", int], Steps], seed: int) -> np.ndarray:
        """Rows of the seconds spent, and the best score by then."""
        self.untried, spent, best, rows = set(range(len(self.drawn))), 0.0, 0.0, []
        for seconds, score in strategy(self, seed):
            if (spent := spent + seconds) > self.budget:
                break
            rows.append((spent, best := max(best, score)))
        return np.array(rows)

    def nearest(self, params: dict[str, Any]) -> dict[str, Any]:
        distances = np.square(self.points - self._point(params)).sum(axis=1)
        self.untried.remove(index := min(self.untried, key=distances.__getitem__))
        return self.drawn[index]

    def _point(self, params: dict[str, Any]) -> list[float]:
        places, params = [], self.space.base | params
        for name, domain in self.space.varied.items():
            if isinstance(domain, Choice):
                places.append(domain.values.index(params[name]) / (len(domain.values) - 1))
            else:
                ends = np.array([domain.low, params[name], domain.high], float)
                low, at, high = np.log(ends) if domain.log else ends
                places.append((at - low) / (high - low))
        return places


def _steps(curve: Curve) -> Steps:
    costs = np.diff([0, *(seconds for _, _, seconds in curve)])
    return zip(costs, (score for _, score, _ in curve), strict=True)


def random_search(replay: Replay, seed: int) -> Steps:
    for index in np.random.default_rng(seed).permutation(len(replay.drawn)):
        yield from _steps(replay.drawn[index]["curve"])


def plain_tpe(replay: Replay, seed: int, halving: bool = False) -> Steps:
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    domains = {name: distribution(domain) for name, domain in replay.space.searched.items()}
    rungs: defaultdict[int, list[float]] = defaultdict(list)
    while replay.untried:
        row, best = replay.nearest(study.ask(domains).params), 0.0
        study.tell(study.trials[-1].number, state=optuna.trial.TrialState.FAIL)
        for count, (seconds, score) in enumerate(_steps(row["curve"]), start=1):
            yield seconds, score
            best = max(best, score)
            # Tune's ASHAScheduler: rungs at 1, 4, 16, ... reports, where the best quarter go on.
            if halving and math.log(count, 4).is_integer():
                earlier = rungs[count]
                behind = earlier and score < np.percentile(earlier, 75)
                earlier.append(score)
                if behind:
                    break
        study.add_trial(scored(row["params"], replay.space, best))


def tpe_with_asha(replay: Replay, seed: int) -> Steps:
    return plain_tpe(replay, seed, halving=True)


def ours(replay: Replay, seed: int, portfolio: bool = True) -> Steps:
    """The product's own allocator and rule."""
    leaderboard, space = Leaderboard(), replay.space
    space = space if portfolio else replace(space, first_points=space.first_points[:1])
    allocator = Allocator({replay.model: space}, seed, leaderboard, timed=True)
    while replay.untried:
        record = allocator.next(len(leaderboard.finished), ())
        exact = (row for row in replay.known if row["params"] == record.params)
        row = next(exact, None) or replay.nearest(record.params)
        record.params, mark = row["params"], Pruner.of(record, leaderboard, replay.budget)
        for point, step in zip(row["curve"], _steps(row["curve"]), strict=True):
            yield step
            record.curve.append(tuple(point))
            if record.origin == "default":
                reason = "time" if point[2] > policy.DEFAULT_TRIAL_SHARE * replay.budget else None
            else:
                reason = mark.why_stop(record.curve)
            if reason:
                break
        score = best_of(record.curve)
        record.best = Validation(epoch=0, step=0, score=score, scores={}, train_seconds=0)
        record.state, record.reason = "complete", reason or "epochs"
        leaderboard.add(record)
        allocator.learn(record)


def without_portfolio(replay: Replay, seed: int) -> Steps:
    return ours(replay, seed, portfolio=False)


def share_to_reach(traces: list[np.ndarray], score: float, budget: float) -> float:
    """The median share of the budget at which that score is reached."""
    reached = (trace[trace[:, 1] >= score, 0] for trace in traces)
    return median(times[0] / budget if len(times) else math.inf for times in reached)


def replay(bench: Bench) -> None:
    """Strategies over recorded curves. Recording them takes 40 minutes, once."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    rivals = random_search, plain_tpe, tpe_with_asha
    for table in TABLES:
        game = Replay(table)
        traces = {
            strategy: [game.trace(strategy, seed) for seed in range(SEEDS)]
            for strategy in (*rivals, ours, without_portfolio)
        }
        finals = {one: median(trace[-1, 1] for trace in found) for one, found in traces.items()}
        print(f"{table.subject.name}{' (left out)' * table.left_out}, budget {game.budget:.0f} s")
        for strategy, final in finals.items():
            reach = partial(share_to_reach, traces[strategy], budget=game.budget)
            others = () if strategy in rivals else rivals
            shares = ", ".join(f"{one.__name__} {reach(finals[one]):.0%}" for one in others)
            print(f"  {strategy.__name__:<18} {final:.4f}  {shares}", flush=True)

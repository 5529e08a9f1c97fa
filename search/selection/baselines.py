"""Simple models that the winner must beat, tuned on the same validation part."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import zip_longest
from typing import Any, Self

from search.config import policy
from search.config.budget import Budget
from search.config.search_config import SearchConfig
from search.config.space import Space
from search.execution.executor import BackgroundTask, Failure, Job
from search.execution.workers import Workers
from search.storage.study import Study
from search.storage.trial import NO_TRIAL, Trial
from search.tuning.leaderboard import Leaderboard
from trainables.data.dataset import Network, Task, TrainingData
from trainables.errors import reason_for
from trainables.evaluation.metrics import Metric
from trainables.memory import total_memory
from trainables.models import find_model
from trainables.training.trainer import Recipe, Trainer, Validation
from trainables.trends import ages

NAMES: dict[Task, tuple[str, ...]] = {
    "recommend": ("popularity", "recent_popularity", "itemknn", "ease"),
    "link": (
        "degree",
        "adamic_adar",
        "common_neighbours",
        "resource_allocation",
        "pagerank",
        "feature_similarity",
    ),
}
# These run whatever the time: without them a verdict cannot say whether anything was learnt.
ESSENTIAL = ("popularity", "recent_popularity", "degree", "adamic_adar")
# A cost that is only estimated may be so many times as high on this machine.
_UNMEASURED = 1.5


@dataclass
class Baselines:
    """The best configuration of each, and why the others have none."""

    best: dict[str, Trial] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    # How many of its settings each has validated.
    tried: dict[str, int] = field(default_factory=dict)
    # More time would let more be tried.
    unfinished: bool = True
    seconds: float = 0.0

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> Self:
        best = {name: Trial.restore(trial) for name, trial in stored["best"].items()}
        return replace(cls(**stored), best=best)

    def undertuned(self) -> dict[str, tuple[int, int]]:
        """Those that have settings left: how many they tried, and of how many."""
        counts = {name: (self.tried.get(name, 1), len(settings(name))) for name in self.best}
        return {name: (tried, total) for name, (tried, total) in counts.items() if tried < total}

    def with_trials(self, leaderboard: Leaderboard) -> Self:
        """Where the search has tried a baseline's model too, its trials count as settings."""
        best, tried = dict(self.best), dict(self.tried)
        scored = [run.model for run in leaderboard.configurations.values() if run.score is not None]
        for name in self.undertuned().keys() & leaderboard.leaders.keys():
            tried[name] = max(tried.get(name, 0), scored.count(name))
            if (leader := leaderboard.leaders[name]).beats(best[name]):
                best[name] = replace(leader, number=NO_TRIAL, continues=None, origin="baseline")
        return replace(self, best=best, tried=tried)


def settings(name: str) -> list[dict[str, Any]]:
    """Presets first: a published default that stood alone would flatter the winner."""
    default, *presets = Space.build(find_model(name).Params, {}).first_points
    return [*presets, default]


def tune_baselines(
    like: Recipe,
    seconds: float,
    earlier: Baselines,
    data: TrainingData,
    device: str,
    *,
    validate_all: bool = False,
) -> Baselines:
    """Each has a small grid. They take turns, so that all have a score before any has two.

    It goes on from `earlier`, and takes its share of so many `seconds`. `like` says how to score.
    """
    names = NAMES["link" if isinstance(data, Network) else "recommend"]
    names = tuple(n for n in names if ages(data) is not None or not find_model(n).needs_times)
    found = Baselines(dict(earlier.best), tried=dict(earlier.tried), unfinished=False)
    started, tuning, put_off = time.perf_counter(), 0.0, 0.0
    for_tuning = policy.BASELINE_TUNING_SHARE * seconds
    grids = ([(name, p) for p in settings(name)[found.tried.get(name, 0) :]] for name in names)
    for name, params in (one for turn in zip_longest(*grids) for one in turn if one):
        kind, best = find_model(name), found.best[name] if name in found.tried else None
        params = params | kind.settings_on(data, Metric.parse(kind.task, like.metric))
        parsed = kind.Params.parse(params)
        cost = best.seconds if best else kind.core_seconds(parsed, data)
        spent = time.perf_counter() - started + put_off
        spare = for_tuning - tuning if best else policy.BASELINE_SHARE * seconds - spent
        if name in found.skipped:
            continue
        if name == "feature_similarity" and isinstance(data, Network) and data.featureless:
            found.skipped[name] = "the graph has no features"
        elif name not in ESSENTIAL and (needed := kind.memory(parsed, data)) > total_memory() / 2:
            found.skipped[name] = f"it needs about {needed / 1e9:,.1f} GB of memory"
        elif name not in ESSENTIAL and cost > spare:
            more = (spent + cost) / policy.BASELINE_SHARE
            found.skipped[name] = f"it needs about {cost:,.1f} s, and so {more:,.0f} s more --time"
            found.unfinished = True
        elif name not in ESSENTIAL and not (best or validate_all) and cost > for_tuning:
            # Validation is for choosing, and there is no time for a second setting.
            found.best[name], found.skipped[name] = _unvalidated(name, params, cost), "untuned"
            found.unfinished, put_off = True, put_off + cost
        else:
            try:
                trial = _score(replace(like, model=name, params=params), data)
            except Exception as error:
                found.skipped[name] = reason_for(error)
            else:
                found.best[name] = trial if trial.beats(best) or not best else best
                found.tried[name] = found.tried.get(name, 0) + 1
                tuning += trial.seconds * bool(best)
    found.skipped = {name: why for name, why in found.skipped.items() if name not in found.best}
    found.seconds = earlier.seconds + time.perf_counter() - started
    return found


def _unvalidated(name: str, params: dict[str, Any], seconds: float) -> Trial:
    return Trial(
        number=NO_TRIAL,
        model=name,
        params=params,
        origin="baseline",
        best=Validation(epoch=1, step=1, score=0.0, scores={}, train_seconds=0.0),
        closing_seconds=_UNMEASURED * seconds,
    )


def _score(recipe: Recipe, data: TrainingData) -> Trial:
    started = time.perf_counter()
    trainer = Trainer(recipe, data)
    return Trial(
        number=NO_TRIAL,
        model=recipe.model,
        params=recipe.params,
        origin="baseline",
        best=trainer.advance(),
        seconds=time.perf_counter() - started,
        closing_seconds=trainer.closing_seconds(),
    )


class BaselineTask:
    """Tunes them on one core of the cluster, beside the first trials. The journal keeps them."""

    def __init__(self, config: SearchConfig, study: Study) -> None:
        self.config, self.study = config, study
        self._like = config.recipe(Trial(number=NO_TRIAL, model="", params={}, origin="baseline"))
        self._task: BackgroundTask[Baselines] | None = None
        stored = study.notes.get("baselines") if config.baselines else None
        self.found = Baselines.restore(stored) if stored else Baselines(unfinished=config.baselines)

    def start(self, workers: Workers, budget: Budget) -> None:
        seconds = budget.seconds - budget.spent if budget.timed else policy.UNTIMED_BASELINE_SECONDS
        if self.found.unfinished:
            # In a single slot its test would follow the winner's, and needs a measured cost.
            tune = partial(tune_baselines, validate_all=workers.capacity.slots_last_seen == 1)
            job = Job(partial(tune, self._like, seconds, self.found))
            self._task = workers.submit(job, self.config.dataset.training)

    def poll(self, seconds: float = 0) -> bool:
        """Whether they have just come in."""
        if not (self._task and (result := self._task.result(seconds))):
            return False
        self._task = None
        if isinstance(result, Failure):
            self._skip(result.reason)
        else:
            self.found = result
            self.study.note("baselines", asdict(result))
        return True

    def finish(self, stop: Callable[[], bool]) -> None:
        while not self.poll(0.1) and self._task:
            if stop():
                self._task.cancel()
                self._task = None
                self._skip("the search ended before it had run")

    def _skip(self, why: str) -> None:
        """The essential ones are cheap, and run here."""
        found = tune_baselines(self._like, 0, self.found, self.config.dataset.training, "cpu")
        self.found = replace(found, skipped=dict.fromkeys(found.skipped, why), unfinished=True)

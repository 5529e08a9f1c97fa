"""Simple models that the winner must beat, tuned on the same validation part."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import zip_longest
from typing import Any, Self

import ray

from search.budget import Budget
from search.plan import Plan
from search.pool import Failure, Job, collect, submit
from search.record import NO_TRIAL, Record
from search.space import Space
from search.study import Study
from trainables.data.parts import Network, Task, TrainingData
from trainables.errors import reason_for
from trainables.memory import total_memory
from trainables.models import find_model
from trainables.trainer import Recipe, Trainer

NAMES: dict[Task, tuple[str, ...]] = {
    "recommend": ("popularity", "ease", "itemknn"),
    "link": ("common_neighbours", "adamic_adar", "feature_similarity"),
}
# Of one core, for this share of the search's time; or for so long, if that has no limit.
_SHARE, _UNTIMED_SECONDS = 0.06, 120.0


@dataclass
class Baselines:
    """The best configuration of each, and why the others have none."""

    best: dict[str, Record] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    # The time that they had, if more would have let more be tried.
    short_of: float | None = None
    seconds: float = 0.0

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> Self:
        best = {name: Record.restore(record) for name, record in stored["best"].items()}
        return replace(cls(**stored), best=best)


def tune_baselines(metric: str, allowance: float, data: TrainingData, device: str) -> Baselines:
    """Each has a small grid. They take turns, so that all have a score before any has two."""
    names = NAMES["link" if isinstance(data, Network) else "recommend"]
    found, started = Baselines(), time.perf_counter()
    grids = ([(name, p) for p in Space.build(find_model(name).Params, {}).starts] for name in names)
    for name, params in (one for turn in zip_longest(*grids) for one in turn if one):
        kind, best = find_model(name), found.best.get(name)
        parsed = kind.Params.parse(params)
        seconds = best.seconds if best else kind.core_seconds(parsed, data)
        if name == "feature_similarity" and isinstance(data, Network) and data.featureless:
            found.skipped[name] = "the graph has no features"
        elif (needed := kind.memory(parsed, data)) > total_memory() / 2:
            found.skipped[name] = f"it needs about {needed / 1e9:,.1f} GB of memory"
        elif time.perf_counter() - started + seconds > allowance:
            found.skipped[name] = f"it needs about {seconds:,.1f} s, more than this budget spares"
            found.short_of = allowance
        else:
            try:
                record = _score(Recipe(model=name, params=params, metric=metric, seed=0), data)
            except Exception as error:
                found.skipped[name] = reason_for(error)
            else:
                found.best[name] = record if record.beats(best) or not best else best
    found.skipped = {name: why for name, why in found.skipped.items() if name not in found.best}
    found.seconds = time.perf_counter() - started
    return found


def _score(recipe: Recipe, data: TrainingData) -> Record:
    started = time.perf_counter()
    trainer = Trainer(recipe, data)
    return Record(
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

    def __init__(self, plan: Plan, study: Study, budget: Budget) -> None:
        self.plan, self.study = plan, study
        self.task: Any = None
        self.allowance = _SHARE * budget.seconds if budget.timed else _UNTIMED_SECONDS
        stored = study.notes.get("baselines") if plan.baselines else None
        self.found = Baselines.restore(stored) if stored else Baselines(short_of=0)

    def start(self) -> None:
        short_of = self.found.short_of
        if self.plan.baselines and short_of is not None and short_of < self.allowance:
            job = Job(partial(tune_baselines, self.plan.metric, self.allowance))
            self.task = submit(job, self.plan.dataset.training)

    def poll(self, seconds: float = 0) -> bool:
        """Whether they have just come in."""
        if self.task is None or not ray.wait([self.task], timeout=seconds)[0]:
            return False
        result, self.task = collect(self.task), None
        if isinstance(result, Failure):
            self._skip(result.reason)
        else:
            self.found = result
            self.study.note("baselines", asdict(result))
        return True

    def finish(self, stop: Callable[[], bool]) -> None:
        while not self.poll(0.1) and self.task:
            if stop():
                ray.cancel(self.task, force=True)
                self.task = None
                self._skip("the search ended before it had run")

    def _skip(self, why: str) -> None:
        names = NAMES[self.plan.task]
        self.found.skipped = {name: why for name in names if name not in self.found.best}

"""Testing every point of a grid, once the winner has been chosen."""

from collections.abc import Callable, Iterable
from functools import partial

from search.config.search_config import SearchConfig
from search.execution.executor import Executor, Failure, Job
from search.selection import tasks
from search.selection.outcome import Point
from search.storage.store import Store
from search.storage.trial import Trial
from trainables.log import log


def untested(config: SearchConfig, store: Store, points: Iterable[Trial]) -> list[Trial]:
    scored = (trial for trial in points if trial.score is not None) if config.grid else ()
    return [trial for trial in scored if not store.is_tested(trial, 0, config.refit)]


def score_points(
    config: SearchConfig,
    store: Store,
    points: list[Trial],
    executor: Executor,
    stop: Callable[[], bool],
) -> list[Point]:
    """Each on the search's seed, as the winner was."""
    waiting, jobs = untested(config, store, points), {}
    for place, trial in enumerate(waiting):
        weights = None if config.refit else store.weights(trial)
        work = partial(
            tasks.point,
            config.recipe(trial),
            weights,
            trial.result.step,
            retrain=trial.seeded and not (config.refit or weights),
            refit=config.refit,
            metrics=config.metrics,
        )
        jobs[place] = Job(work, trial.threads)
    if jobs:
        log.info(f"Testing {len(jobs)} more point{'s' * (len(jobs) > 1)} of the grid")
    for place, result in executor.run(jobs, config.dataset, stop):
        if isinstance(result, Failure):
            log.warning(f"The test of {waiting[place].title} failed: {result.reason}")
        else:
            store.note_test(waiting[place], 0, result)
    return [Point(trial, store.test(trial, 0, config.refit)) for trial in points]

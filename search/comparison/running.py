"""Runs a comparison: every search's trials in turn, and only then any rerun or test."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from threading import Event

from search.comparison.outcome import Comparison, Tested
from search.comparison.plan import ABOUT, Cell, Plan
from search.comparison.writing import write_table
from search.config import policy
from search.config.budget import Budget
from search.config.space import Space
from search.execution.resources import Machines
from search.execution.signals import catching_signals
from search.execution.workers import Workers, connect
from search.pipeline import Pipeline, claimed
from search.results.tracking.tracker import tracking
from search.storage.files import read_json, write_json
from search.storage.folder import Folder, locked
from search.storage.store import Store
from search.storage.study import STATES
from search.tuning.callbacks import Callback
from search.tuning.leaderboard import Leaderboard
from trainables.errors import InputError, SearchError
from trainables.log import log
from trainables.training.final import Final
from trainables.training.trainer import Clock

# A search's last trials end a little after its time.
_OVERRUN_SHARE = 0.1


@dataclass(kw_only=True)
class _Search:
    """A cell whose folder is held."""

    cell: Cell
    spaces: dict[str, Space]
    store: Store
    budget: Budget
    machines: Machines
    interrupted: Event
    tracker: Callback = field(default_factory=Callback)
    failure: str | None = None

    @property
    def title(self) -> str:
        return f"{self.cell.model} on {self.cell.data}"

    @property
    def trials(self) -> int:
        finished = (trial for trial in self.store.study.trials if trial.state in STATES)
        return len(Leaderboard(finished).configurations)

    def tuning(self) -> Pipeline:
        start = self.budget.clock() - self.store.study.spent
        return self._pipeline(replace(self.budget.for_trials_alone(), start=start))

    def confirming(self) -> Pipeline:
        """No clock cuts a rerun or a test short, so every cell of the table has them all."""
        return self._pipeline(replace(self.budget, seconds=math.inf))

    def finals(self) -> Iterator[Final]:
        config, winner = self.cell.config, self.store.winner
        for seed in range(1 + (config.reruns or 0) * winner.seeded if winner else 0):
            if not (winner and (final := self.store.test(winner, seed, config.refit))):
                return
            yield final

    def tested(self) -> Tested:
        finals = [] if self.failure else list(self.finals())
        winner = self.store.winner if finals else None
        seconds, looks = self.store.study.spent, self.store.winners_tested
        return Tested(self.cell, winner, finals, self.trials, seconds, self.failure, looks)

    def _pipeline(self, budget: Budget) -> Pipeline:
        config, stop = self.cell.config, self.interrupted
        return Pipeline(config, self.spaces, self.store, budget, self.machines, stop, self.tracker)


def run_comparison(plan: Plan, machines: Machines, clock: Clock) -> Comparison:
    with ExitStack() as stack:
        stack.enter_context(locked(plan.out, "another comparison is running in"))
        interrupted, held = stack.enter_context(catching_signals()), {}
        if not (plan.out / ABOUT).exists():
            write_json(plan.out / ABOUT, plan.about())
        # Those that exist go first: if one refuses these terms, no new one is begun on them.
        for cell in sorted(plan.cells, key=lambda cell: not Folder(cell.path).about.exists()):
            budget = Budget.of(cell.config, clock, clock(), plan.options.get("checkpoint_every"))
            spaces, store = stack.enter_context(claimed(cell.config, cell.path, budget, machines))
            held[cell.path] = search = _Search(
                cell=cell,
                spaces=spaces,
                store=store,
                budget=budget,
                machines=machines,
                interrupted=interrupted,
            )
            _require_within_budget(search)
        write_json(plan.out / ABOUT, plan.about())
        searches = [held[cell.path] for cell in plan.cells]
        for place, search in enumerate(searches, start=1):
            search.tracker = stack.enter_context(
                tracking(search.cell.config, search.store, interrupted)
            )
            log.info(f"Search {place} of {len(searches)}: {search.title}")
            search.tuning().tune()
            _stop_if(interrupted)
        _confirm(searches, plan.seeds, machines, interrupted)
        for search in searches:
            if not search.failure:
                search.tracker.on_search_end(read_json(search.store.folder.summary))
        return write_table(plan, [search.tested() for search in searches])


def _require_within_budget(search: _Search) -> None:
    budget, spent = search.budget, search.store.study.spent
    most = (1 + _OVERRUN_SHARE) * budget.seconds + policy.RAY_START_SECONDS
    if spent > most or search.trials > budget.trials:
        raise InputError(
            f"{search.title} has had {search.trials} trials in {spent:,.0f} s already, which is "
            "more than the others would get. Raise --time or --trials, or choose another --out."
        )


def _confirm(searches: list[_Search], seeds: int, machines: Machines, interrupted: Event) -> None:
    """One search has too few jobs to fill a cluster, so several go at once."""
    waiting = []
    for search in searches:
        pipeline = search.confirming()
        wanted = seeds if (winner := search.store.winner) and winner.seeded else 1
        if not (pipeline.is_confirmed() and len(list(search.finals())) == wanted):
            waiting.append((search, pipeline))
    if not waiting:
        return

    def confirm(search: _Search, pipeline: Pipeline) -> None:
        if interrupted.is_set():
            return
        log.info(f"Rerunning and testing the best of {search.title}")
        try:
            pipeline.confirm(workers)
        except SearchError as error:
            search.failure = str(error)
            log.warning(f"{search.title} has no result: {error}")

    with _shared_workers(machines, [pipeline for _, pipeline in waiting]) as workers:
        workers.capacity.await_room(interrupted.is_set, seeds * len(waiting))
        with ThreadPoolExecutor(max(1, workers.capacity.count() // seeds)) as threads:
            list(threads.map(confirm, *zip(*waiting, strict=True)))
    _stop_if(interrupted)


def _stop_if(interrupted: Event) -> None:
    if interrupted.is_set():
        log.info("No table was written. Run the same command again to go on.")
        raise KeyboardInterrupt


@contextmanager
def _shared_workers(machines: Machines, pipelines: Sequence[Pipeline]) -> Iterator[Workers]:
    """Such that any of these searches' jobs fits on them."""
    demands = [pipeline.demand() for pipeline in pipelines]
    largest = max(demands, key=lambda demand: demand.memory)
    uses_gpus = any(demand.uses_gpus for demand in demands)
    with connect(machines, replace(largest, uses_gpus=uses_gpus)) as workers:
        yield workers

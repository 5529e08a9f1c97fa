"""A whole search: tune, select, and write the results. Only this file knows all the steps."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from search.config import policy
from search.config.affordable import affordable_spaces, most_workers, worker_memory
from search.config.budget import Budget
from search.config.migration import migrate
from search.config.search_config import SearchConfig
from search.config.space import Space
from search.execution.resources import Demand, Machines
from search.execution.signals import catching_signals
from search.execution.workers import Workers, connect
from search.results.progress import ProgressLog
from search.results.publishing import Publisher
from search.results.summary_types import Summary
from search.results.tracking.tracker import tracking
from search.results.trials_csv import TrialsCsv
from search.selection.baselines import BaselineTask
from search.selection.cost import CostModel, time_to_share
from search.selection.finalists import Selector
from search.storage.folder import Folder, claim
from search.storage.store import Store
from search.storage.study import STATES, Study, require_whole_journal
from search.tuning.callbacks import Callback, Callbacks
from search.tuning.leaderboard import Leaderboard
from search.tuning.result import StopReason, TuningResult
from search.tuning.scheduler import Scheduler
from trainables.errors import SearchError
from trainables.log import log


def run_search(
    config: SearchConfig,
    out: Path,
    budget: Budget,
    machines: Machines,
    callback: Callback,
    tune_callbacks: Sequence[Any] = (),
) -> Summary:
    """Run what remains of the search in `out`."""
    with (
        claimed(config, out, budget, machines) as (spaces, store),
        catching_signals() as interrupted,
        tracking(config, store, interrupted) as tracker,
    ):
        budget = replace(budget, start=budget.start - store.study.spent)
        callback = Callbacks([tracker, callback])
        pipeline = Pipeline(config, spaces, store, budget, machines, interrupted, callback)
        return pipeline.run(tune_callbacks)


@contextmanager
def claimed(
    config: SearchConfig, out: Path, budget: Budget, machines: Machines
) -> Iterator[tuple[dict[str, Space], Store]]:
    """Holds the search's folder. Yields the spaces that get trials, and what the folder has."""
    spaces = affordable_spaces(
        config, budget.seconds, local=not machines.address, on_gpus=machines.known_to_have_gpus
    )
    if Folder(out).about.exists():
        require_whole_journal(Folder(out))
    about = config.identity(), config.notes(), config.attachments, config.defaults()
    with claim(out, *about) as folder:
        migrate(folder.journal, config)
        study, unwanted = Study(folder.journal), config.dataset.unwanted_digest
        yield spaces, Store(folder, study, unwanted, config.test_users, config.metrics, config.grid)


class Pipeline:
    def __init__(
        self,
        config: SearchConfig,
        spaces: dict[str, Space],
        store: Store,
        budget: Budget,
        machines: Machines,
        interrupted: threading.Event,
        callback: Callback,
    ) -> None:
        self.config, self.spaces, self.machines = config, spaces, machines
        self.store, self.study, self.interrupted = store, store.study, interrupted.is_set
        self.baselines = BaselineTask(config, self.study)
        self.time_to_share = time_to_share(budget, self.study.exported_at)
        # None until Ray is needed.
        self.workers: Workers | None = None
        finished = [trial for trial in self.study.trials if trial.state in STATES]
        self.progress = ProgressLog(config, finished)
        table = TrialsCsv(store.folder.path / "trials.csv", config, finished)
        self.callback = Callbacks([table, self.progress, callback])
        self.scheduler = Scheduler(
            config,
            spaces,
            store,
            budget,
            interrupted=interrupted,
            reserve=self._reserve,
            callback=self.callback,
        )

    def run(self, tune_callbacks: Sequence[Any]) -> Summary:
        reason = self._resume()
        scheduler, tuned = self.scheduler, self.scheduler.result()
        nothing_to_select = not (tuned.has_leader or scheduler.to_rescore())
        if reason and (nothing_to_select or self._publisher(tuned).export_stands()):
            return self._conclude(tuned, reason)
        reason = self._make_room(reason)
        # The export is written before Ray is stopped: a signal may have ended Ray's processes too.
        with (
            self.progress.status(scheduler.budget),
            connect(self.machines, self.demand()) as self.workers,
        ):
            give_up = self.interrupted if reason else scheduler.is_over
            self.workers.capacity.await_room(give_up, scheduler.trials_left())
            self.baselines.start(self.workers, scheduler.budget)
            reason = reason or self._tune(self.workers, tune_callbacks)
            return self._conclude(scheduler.result(), reason)

    def tune(self) -> None:
        """The trials alone, which get all of the time. It runs from when Ray is up."""
        scheduler, spent = self.scheduler, self.study.spent
        if self.study.trials_used_up(scheduler.budget.seconds) or scheduler.why_not_more():
            return
        with connect(self.machines, self.demand()) as self.workers:
            self.workers.capacity.await_room(self.interrupted, scheduler.trials_left())
            if scheduler.budget.timed:
                self.workers.warm_up(self.interrupted)
                scheduler.grant(scheduler.budget.seconds - spent)
            with self.progress.status(scheduler.budget):
                self._tune(self.workers, ())

    def is_confirmed(self) -> bool:
        tuned = self.scheduler.result()
        return tuned.has_leader and self._publisher(tuned).export_stands()

    def confirm(self, workers: Workers) -> None:
        """What follows `tune`, on workers that other searches may be using too."""
        self.workers, tuned = workers, self.scheduler.result()
        if not tuned.has_leader:
            raise self._no_winner(tuned, StopReason.TIME)
        costs, started = self._costs(tuned.budget), tuned.budget.clock()
        selector = Selector(
            self.config, tuned, self.baselines.found, self.store, costs, self.interrupted
        )
        if selection := selector.run(workers.executor, remote=True):
            self._publisher(tuned).replace(selection, self._seconds(tuned, started))
            self.study.note_spent(self.study.spent, exported=True)

    def _reserve(self, leaderboard: Leaderboard, budget: Budget) -> float:
        return 0.0 if self.config.compared else self._costs(budget).reserve(leaderboard)

    def _resume(self) -> StopReason | None:
        """Say what the folder holds already, and why it gets no further trial, if so."""
        scheduler, finished = self.scheduler, self.scheduler.leaderboard.finished
        if finished:
            count, path = len(scheduler.leaderboard.configurations), self.store.folder.path
            log.info(f"Resuming {path}: {count} trials done in {self.study.spent:.0f}s")
        if outdated := sum(trial.outdated for trial in finished):
            log.info(
                f"{outdated} trials were scored by an older rule, and are listed but not ranked. "
                "The best of them are scored again when the search goes on."
            )
        if self.study.trials_used_up(scheduler.budget.seconds):
            return StopReason.TIME
        scored = scheduler.leaderboard.leader or outdated
        reason = scheduler.why_not_more(policy.RAY_START_SECONDS if scored else 0)
        if reason is StopReason.TIME and self._publisher(scheduler.result()).export_stands():
            log.info("The time that is left is too little to start a trial in; give it more --time")
        return reason

    def _make_room(self, reason: StopReason | None) -> StopReason | None:
        """A search whose budget is spent must still select, and first rescore outdated trials."""
        scheduler = self.scheduler
        rescoring = bool(scheduler.to_rescore())
        if reason and scheduler.budget.timed:
            share = policy.RESUMED_SELECTION_SHARE * scheduler.budget.seconds
            scheduler.grant(max(share, policy.RESCORING_SECONDS * rescoring))
        if rescoring:
            scheduler.make_room_for_rescoring(only=bool(reason))
        return None if rescoring else reason

    def _tune(self, workers: Workers, tune_callbacks: Sequence[Any]) -> StopReason:
        scheduler, capacity = self.scheduler, workers.capacity
        room = f"{capacity.slot} a trial, {capacity.count()} at a time"
        log.info(f"Searching {', '.join(self.spaces)} on validation {self.config.metric}: {room}")
        scheduler.replan()
        workers.run_trials(scheduler, self._poll_baselines, tune_callbacks)
        reason = scheduler.why_not_more() or StopReason.TIME
        self.study.note_spent(scheduler.budget.spent)
        if reason is StopReason.TIME and not capacity.count():
            return StopReason.NO_WORKERS
        if reason is StopReason.TIME:
            self.study.note_trials_used_up(scheduler.budget.seconds)
        return reason

    def _conclude(self, tuned: TuningResult, reason: StopReason) -> Summary:
        """Select and export, unless the folder's export still stands."""
        budget, count, workers = tuned.budget, len(tuned.leaderboard.configurations), self.workers
        if count < budget.trials < math.inf:
            log.info(f"Stopped after {count} of {budget.trials} trials: {self._in_words(reason)}")
        started = budget.clock()
        if workers and tuned.leaderboard.leader and not self.interrupted():
            needed = 2 * self._costs(budget).export(tuned.leader)
            self.baselines.finish(
                lambda: self.interrupted() or budget.left < needed or workers.capacity.is_stranded()
            )
        summary = self._keep_export(tuned) or self._select_and_export(tuned, reason, started)
        if workers and not self.interrupted():
            # Time that selection took beyond the total is not taken from an extension.
            spent = min(self.study.spent + budget.clock() - started, budget.seconds)
            self.study.note_spent(spent, exported=True)
        summary = summary | {"interrupted": self.interrupted()}
        self.callback.on_search_end(summary)
        return summary

    def _keep_export(self, tuned: TuningResult) -> Summary | None:
        if not (publisher := self._publisher(tuned)).export_stands():
            return None
        if (summary := publisher.refresh())["format_version"] == 1:
            log.info("The export is an earlier release's, and stays until the search is extended")
        return summary

    def _select_and_export(
        self, tuned: TuningResult, reason: StopReason, started: float
    ) -> Summary:
        if not tuned.has_leader:
            raise KeyboardInterrupt if self.interrupted() else self._no_winner(tuned, reason)
        baselines, costs, selection = self.baselines.found, self._costs(tuned.budget), None
        selector = Selector(self.config, tuned, baselines, self.store, costs, self.interrupted)
        if self.workers and not self.interrupted():
            selection = selector.run(self.workers.executor, remote=bool(self.machines.address))
        # After an interrupt, an earlier export may be better than a hurried one.
        if not selection and (earlier := self._keep_export(tuned)):
            return earlier
        if not (selection := selection or selector.hurried()):
            raise KeyboardInterrupt
        return self._publisher(tuned).replace(selection, self._seconds(tuned, started))

    def _seconds(self, tuned: TuningResult, selection_began: float) -> dict[str, float]:
        return {
            "trials": self.study.spent,
            "baselines": self.baselines.found.seconds,
            "closing": tuned.budget.clock() - selection_began,
        }

    def demand(self) -> Demand:
        memory = worker_memory(self.config, self.spaces)
        return Demand(
            memory=memory,
            most_on_cpus=math.inf if self.machines.address else most_workers(memory),
            uses_gpus=any(self.config.models[model].kind.uses_device for model in self.spaces),
        )

    def _costs(self, budget: Budget) -> CostModel:
        capacity = self.workers.capacity if self.workers else None
        return CostModel(
            config=self.config,
            budget=budget,
            store=self.store,
            time_to_share=self.time_to_share,
            baselines=list(self.baselines.found.best.values()),
            slots=capacity.slots_last_seen if capacity else 1,
            threads=capacity.slot.cpus if capacity else 1,
            on_gpus=bool(capacity and capacity.slot.gpus),
        )

    def _publisher(self, tuned: TuningResult) -> Publisher:
        return Publisher(self.config, tuned, self.baselines.found, self.store, self.interrupted())

    def _poll_baselines(self) -> None:
        if self.baselines.poll():
            self.scheduler.replan()

    def _in_words(self, reason: StopReason) -> str:
        if self.workers and reason is StopReason.NO_WORKERS:
            return self.workers.capacity.refusal()
        return reason.value

    def _no_winner(self, tuned: TuningResult, reason: StopReason) -> SearchError:
        if failed := [trial for trial in tuned.leaderboard.finished if not trial.outdated]:
            return SearchError(f"every trial failed; the first error was: {failed[0].reason}")
        if reason is StopReason.TIME:
            return SearchError(
                "the time ran out before any trial was validated; give it more with --time"
            )
        return SearchError(f"no trial was validated: {self._in_words(reason)}")

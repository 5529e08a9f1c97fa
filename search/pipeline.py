"""A whole search, from a checked config to its export."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from search.cli import console
from search.cli.parser import say
from search.config.budget import Budget
from search.config.migration import migrate
from search.config.search_config import SearchConfig
from search.execution import cluster
from search.execution.capacity import Capacity
from search.execution.executor import RayExecutor
from search.execution.resources import Machines
from search.results.publishing import Publisher
from search.results.trials_csv import TrialTable
from search.selection.baselines import BaselineTask
from search.selection.finalists import Selector
from search.storage.folder import Folder, claim
from search.storage.study import Study, require_whole_journal
from search.storage.trial import Trial
from search.tuning.scheduler import TIME_IS_UP, Scheduler
from trainables.errors import InputError, SearchError
from trainables.memory import require_memory, total_memory
from trainables.model import Learner

# With a winner in hand, no trial is started with less time than Ray takes to start.
_START_SECONDS = 5.0
# Among several models, one that cannot be cut short gets no trial of over this share of the time.
_ONE_TRIAL_SHARE = 0.15
# A command that finds only the closing stage left to do has at least this share of the time for it.
_CLOSING_SHARE = 0.3
# Or this long, if it must first score outdated trials again.
_RESCORING_SECONDS = 40.0


def run_search(
    config: SearchConfig, out: Path, budget: Budget, machines: Machines
) -> dict[str, Any]:
    """Run what remains of the search in `out`, and return its summary."""
    if not machines.address:
        cluster.check_local(machines)
    models = _affordable(config, budget, machines)
    if Folder(out).about.exists():
        require_whole_journal(Folder(out))
    with (
        claim(out, config.identity(), config.notes(), config.attachments) as folder,
        _catching_signals() as interrupted,
    ):
        migrate(folder.journal, config)
        study = Study(folder.journal)
        budget = replace(budget, start=budget.start - study.spent)
        scheduler = Scheduler(config, models, folder, study, budget, interrupted)
        return _Search(scheduler, machines).run()


class _Search:
    def __init__(self, scheduler: Scheduler, machines: Machines) -> None:
        self.scheduler, self.machines, self.leaderboard = scheduler, machines, scheduler.leaderboard
        self.config, self.folder, self.study = scheduler.config, scheduler.folder, scheduler.study
        self.interrupted = scheduler.interrupted.is_set
        self.baselines = BaselineTask(self.config, self.study)
        self.table = TrialTable(self.folder.path / "trials.csv", self.config)
        self.table.add(self.leaderboard.finished)
        scheduler.on_finish = self._on_finish
        self._count_baselines()
        self.publisher = Publisher(scheduler, self.baselines)
        # Why the trials ended.
        self.reason: str | None = None

    def run(self) -> dict[str, Any]:
        scheduler, finished = self.scheduler, self.leaderboard.finished
        if finished:
            done = f"{len(finished)} trials done in {self.study.spent:.0f}s"
            say(f"Resuming {self.folder.path}: {done}")
        if outdated := sum(trial.outdated for trial in finished):
            say(
                f"{outdated} trials were scored by an older rule, and are listed but not ranked. "
                "The best of them are scored again when the search goes on."
            )
        scored = self.leaderboard.leader or outdated
        self.reason = scheduler.why_not_more(_START_SECONDS if scored else 0)
        if self.study.notes.get("timed_out", 0) >= scheduler.budget.seconds:
            self.reason = TIME_IS_UP  # what is left was kept back for the closing stage
        elif self.reason == TIME_IS_UP and self.publisher.standing():
            say("The time that is left is too little to start a trial in; give it more --time")
        rescoring = bool(scheduler.to_rescore())
        if self.reason and (
            self.publisher.standing() or not (self.leaderboard.leader or rescoring)
        ):
            return self._conclude(None)
        if self.reason and scheduler.budget.timed:
            scheduler.grant(
                max(_CLOSING_SHARE * scheduler.budget.seconds, _RESCORING_SECONDS * rescoring)
            )
        if rescoring:
            scheduler.make_room_for_rescoring(only=bool(self.reason))
            self.reason = None
        # The export is written before Ray is stopped: a signal may have ended Ray's processes too.
        with (
            console.live_status(lambda: console.status_line(scheduler)),
            cluster.running_ray(self.machines.address) as scratch,
        ):
            capacity = self._find_room()
            self.baselines.start(scheduler.budget)
            if not self.reason:
                self._run_trials(capacity, scratch)
            return self._conclude(capacity)

    def _find_room(self) -> Capacity:
        scheduler = self.scheduler
        memory = max(self.config.trial_memory[model] for model in scheduler.allocator.spaces)
        # On this machine, no more trials than its memory holds.
        most = math.inf if self.machines.address else max(1, total_memory() // memory)
        capacity = Capacity(self.machines, memory, most)
        capacity.await_room(self.interrupted if self.reason else scheduler.is_over)
        scheduler.costs.slots = capacity.count()
        scheduler.costs.on_gpus = bool(capacity.slot.gpus)
        return capacity

    def _run_trials(self, capacity: Capacity, scratch: str) -> None:
        from search.execution.tune import (
            tune_trials,  # a second that the closing stage alone is spared
        )

        scheduler = self.scheduler
        names = ", ".join(scheduler.allocator.spaces)
        room = f"{capacity.slot} a trial, {capacity.count()} at a time"
        say(f"Searching {names} on validation {self.config.metric}: {room}")
        tune_trials(scheduler, capacity, scratch, self._between)
        self.reason = scheduler.why_not_more() or TIME_IS_UP
        self.study.note("seconds", scheduler.budget.spent)
        if not self.interrupted() and capacity.is_stranded():
            self.reason = capacity.refusal()
        elif self.reason == TIME_IS_UP:
            self.study.note("timed_out", scheduler.budget.seconds)

    def _conclude(self, capacity: Capacity | None) -> dict[str, Any]:
        """The closing stage and the export, unless the folder's export still stands."""
        scheduler, count = self.scheduler, len(self.leaderboard.finished)
        if count < scheduler.budget.trials < math.inf:
            say(f"Stopped after {count} of {scheduler.budget.trials} trials: {self.reason}")
        started = time.time()
        if capacity and self.leaderboard.leader and not self.interrupted():
            self.baselines.finish(lambda: self._is_late() or capacity.is_stranded())
            self._count_baselines()
        summary = self._keep_export() or self._close(capacity, started)
        if capacity and not self.interrupted():
            # Time that closing took beyond the total is not taken from an extension.
            spent = min(self.study.spent + time.time() - started, scheduler.budget.seconds)
            self.study.note("seconds", spent)
            self.study.note("exported_at", spent)
        return summary | {"interrupted": self.interrupted()}

    def _keep_export(self) -> dict[str, Any] | None:
        earlier = self.publisher.standing()
        if earlier and earlier["format_version"] == 1:
            say("The export is an earlier release's, and stays until the search is extended")
        return earlier and self.publisher.refresh(earlier)

    def _close(self, capacity: Capacity | None, started: float) -> dict[str, Any]:
        if not (self.scheduler.unfinished or self.leaderboard.leader):
            raise KeyboardInterrupt if self.interrupted() else SearchError(self._why_no_winner())
        closing, selection = Selector(self.scheduler, self.baselines.found), None
        if capacity and not self.interrupted():
            selection = closing.run(RayExecutor(capacity), remote=bool(self.machines.address))
        # After an interrupt, an earlier export may be better than a hurried one.
        if not selection and (earlier := self._keep_export()):
            return earlier
        if not (selection := selection or closing.hurried()):
            raise KeyboardInterrupt
        seconds = {"trials": self.study.spent, "baselines": self.baselines.found.seconds}
        return self.publisher.replace(selection, seconds | {"closing": time.time() - started})

    def _is_late(self) -> bool:
        scheduler = self.scheduler
        needed = 2 * scheduler.costs.export(scheduler.leader)
        return self.interrupted() or time.time() + needed > scheduler.budget.end

    def _on_finish(self, trial: Trial) -> None:
        self.table.add([trial])
        say(console.trial_line(self.config, self.leaderboard, trial))

    def _between(self) -> None:
        if self.baselines.poll():
            self._count_baselines()

    def _count_baselines(self) -> None:
        self.scheduler.costs.baselines = list(self.baselines.found.best.values())
        self.scheduler.replan()

    def _why_no_winner(self) -> str:
        if failed := [trial for trial in self.leaderboard.finished if not trial.outdated]:
            return f"every trial failed; the first error was: {failed[0].reason}"
        if self.reason == TIME_IS_UP:
            return "the time ran out before any trial was validated; give it more with --time"
        return f"no trial was validated: {self.reason}"


def _affordable(config: SearchConfig, budget: Budget, machines: Machines) -> list[str]:
    """The models that get trials. Closed forms go first: they soon give the others a mark."""
    models = []
    for name, spec in config.models.items():
        kind, first = spec.kind, spec.space.starts[:2][-1]
        seconds = kind.core_seconds(kind.Params.parse(first), config.dataset.training)
        try:
            if not machines.address:
                what = f"the largest {name} trial in this space"
                require_memory(config.trial_memory[name], what, "narrow it with --set or --space")
            if len(config.models) > 1 and seconds > _ONE_TRIAL_SHARE * budget.seconds:
                raise InputError(f"one trial needs about {seconds:,.0f} s; give it more --time")
            models.append(name)
        except InputError as error:
            if not models and name == list(config.models)[-1]:
                raise
            say(f"Leaving out {name}: {error}")
    return sorted(models, key=lambda name: issubclass(config.models[name].kind, Learner))


@contextmanager
def _catching_signals() -> Iterator[threading.Event]:
    interrupted = threading.Event()
    # Only the main thread gets signals, or may ask for them.
    main = threading.current_thread() is threading.main_thread()
    kinds = (signal.SIGINT, signal.SIGTERM) if main else ()
    before = [signal.signal(kind, lambda *_: interrupted.set()) for kind in kinds]
    try:
        yield interrupted
    finally:
        for kind, handler in zip(kinds, before, strict=True):
            signal.signal(kind, handler)

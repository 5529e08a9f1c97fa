"""Runs the scheduler's trials on Ray Tune, through Tune's searcher and callback classes."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.exceptions import OutOfMemoryError
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from search.execution.capacity import Capacity, Vacancies, free_this_jobs_slots
from search.execution.cluster import RUNNING
from search.execution.environment import variables
from search.execution.executor import last_line
from search.execution.trainable import REPORT, ModelTrainable
from search.execution.tune_callbacks import TuneCallbacks
from search.tuning.messages import TrialSpec
from search.tuning.scheduler import Scheduler
from trainables.errors import SearchError, reason_for
from trainables.log import log

# With so many actors dead on arrival, and none at work, the workers lack something.
_FALSE_STARTS = 5
# A trial whose own actor has not started by then takes the next one that is free.
_OVERDUE_SECONDS = 60.0
_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new reporter prints a banner whatever the verbosity
    "RAY_TRAIN_COUNT_PREEMPTION_AS_FAILURE": "1",  # the scheduler restarts trials, not Tune
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": str(10**6),  # our searcher sets the limit
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),  # the journal is the state, not Tune's snapshots
}
# Tune copies these to its actors when it asks for the first one. Trials have no use for them.
_CREDENTIALS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SECURITY_TOKEN",
    "AWS_SESSION_TOKEN",
)


class _OverError(Exception):
    """Ends `tune.run`, which then frees its actors and skips its analysis of the results."""


class _Abandon(BaseException):
    """Ends `tune.run` with no further call to Ray."""


def tune_trials(
    scheduler: Scheduler,
    capacity: Capacity,
    scratch: str,
    between: Callable[[], None],
    callbacks: Sequence[tune.Callback] = (),
    trainable: type[ModelTrainable] = ModelTrainable,
) -> object:
    """Run trials until the scheduler says that it is over, calling `between` all the while.

    Keep the result until Ray is shut down. It holds Tune's objects, which call Ray when they are
    freed, and would wait for a cluster that a signal has ended.
    """
    while True:
        users = TuneCallbacks(callbacks, scheduler.folder.tune_logs)
        bridge = _Bridge(scheduler, capacity, between, users)
        try:
            with variables(_SETTINGS), bridge.first_step:
                tune.run(
                    tune.with_parameters(trainable, data=scheduler.config.dataset.training),
                    resources_per_trial={"cpu": capacity.slot.cpus, "gpu": capacity.slot.gpus},
                    search_alg=_Searcher(bridge),
                    scheduler=_TrialScheduler(bridge),
                    callbacks=[bridge, users],
                    num_samples=-1,
                    reuse_actors=True,
                    storage_path=scratch,
                    trial_name_creator=_name_of,
                    trial_dirname_creator=_name_of,
                    verbose=0,
                )
        except (_OverError, _Abandon) as ending:
            if error := bridge.error or users.error:
                raise error from None
            scheduler.halt()
            return ending
        except Exception as error:
            bridge.vacancies.ask(0)
            # Tune gives up when Ray kills an actor to save a node's memory.
            if not isinstance(error.__cause__, OutOfMemoryError):
                raise
            bridge.note_lack_of_memory(error.__cause__)


@dataclass
class _Live:
    """A trial that Tune has and that has not ended."""

    number: int
    asked_at: float
    # Until the trial has an actor.
    spec: TrialSpec | None
    trial: TuneTrial | None = None
    actor: Any = None


class _Bridge(tune.Callback):
    """Between Tune's hooks and the scheduler.

    A trial is handed to Tune only when there is room for it: an actor has just become free, or
    `Vacancies` has found a free slot. So none waits for a node that may never come.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        capacity: Capacity,
        between: Callable[[], None],
        users: TuneCallbacks,
    ) -> None:
        self.scheduler, self.capacity = scheduler, capacity
        self.between, self.users = between, users
        self.vacancies, self.first_step = Vacancies(capacity.slot), ExitStack()
        # By Tune's id.
        self.live: dict[str, _Live] = {}
        self.actors: set[Any] = set()
        self.free = self.false_starts = 0
        self.overdue_seconds, self.warned_of_cpu = _OVERDUE_SECONDS, False
        # An error of the driver's own, such as a full disk. It is no trial's failure.
        self.error: Exception | None = None

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        config = None if self.error else self._guarded(self._next_config, trial_id)
        if not self.live:  # Tune would ask again and again, and call no other hook
            raise self._ending()
        if config and not self.actors:
            self.first_step.enter_context(variables(dict.fromkeys(_CREDENTIALS)))
        return config

    def add(self, trial: TuneTrial) -> None:
        self.live[trial.trial_id].trial = trial

    def goes_on(self, trial: TuneTrial, result: dict[str, Any]) -> bool:
        report, self.false_starts = result[REPORT], 0
        if report.gpus and report.device == "cpu" and not self.warned_of_cpu:
            log.warning("A worker has a GPU that its PyTorch cannot use, and trains on its CPU")
            self.warned_of_cpu = True
        if self._guarded(self.scheduler.report, self.live[trial.trial_id].number, report):
            return True
        del self.live[trial.trial_id]
        self.free += 1
        return False

    def on_trial_start(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **_: Any
    ) -> None:
        """The spec goes straight to the actor, since Tune copies and logs what is in `config`."""
        live = self.live[trial.trial_id]
        live.actor = trial.temporary_state.ray_actor
        live.actor.assign.remote(live.spec)
        live.spec = None
        self.actors.add(live.actor)
        self.scheduler.note_alive(live.number)

    def on_trial_result(
        self,
        iteration: int,
        trials: list[TuneTrial],
        trial: TuneTrial,
        result: dict[str, Any],
        **_: Any,
    ) -> None:
        del result[REPORT]

    def on_step_end(self, iteration: int, trials: list[TuneTrial], **_: Any) -> None:
        self.first_step.close()
        if self.error or self.users.error or self._guarded(self._is_over) is not False:
            raise self._ending()

    def note_lack_of_memory(self, error: OutOfMemoryError) -> None:
        """Tune has stopped every trial. Ray's message names the actors that it killed."""
        ids = re.findall(r"(?:Selected to kill: \(Actor\(|actor ID: )(\w+)", str(error))
        started = [live for live in self.live.values() if live.actor]
        killed = [live for live in started if any(one in repr(live.actor) for one in ids)]
        for live in self.live.values():
            if live in killed:
                self.scheduler.fail(live.number, reason_for(error))
            elif live.actor and not killed:
                self.scheduler.lose(live.number)
            else:
                self.scheduler.put_back(live.number)
        if not started:
            raise SearchError("no worker could start: the machine ran out of memory")

    def _next_config(self, trial_id: str) -> dict[str, Any] | None:
        if self.scheduler.why_not_more():  # asked first, since a signal may have ended Ray
            return None
        slots, now = self.capacity.count(), time.monotonic()
        waits = (now - live.asked_at for live in self.live.values() if not live.actor)
        if self.free and max(waits, default=0) > self.overdue_seconds:
            # That cancels its own actor, which may only be slow: so wait longer next time.
            self.free, self.overdue_seconds = 0, 2 * self.overdue_seconds
        if len(self.live) >= slots:
            self.free = 0
        if self.live and (not self.free or self.scheduler.must_wait()):
            return None
        slot, machines = self.capacity.slot, self.capacity.machines
        poolable = not (machines.address or machines.cpus_per_trial or slot.gpus)
        number, spec = self.scheduler.start(slot.cpus, slots, poolable=poolable)
        self.live[trial_id], self.free = _Live(number, now, spec), max(0, self.free - 1)
        return spec.recipe.params | {"model": spec.recipe.model, "trial_number": number}

    def _is_over(self) -> bool:
        if self.scheduler.interrupted.is_set():  # workers that the same signal ended are not lost
            return True
        for trial_id, live in list(self.live.items()):
            if live.trial and live.trial.status == TuneTrial.ERROR:
                del self.live[trial_id]
                self._note_loss(live, live.trial.error_file)
        self.between()
        if found := self.vacancies.take():
            self.free += found
            self.capacity.recount()
        elif self.scheduler.why_not_more():
            self.vacancies.ask(0)
        elif not self.free:
            unfilled = self.capacity.wanted() - len(self.live)
            self.vacancies.ask(int(min(unfilled, self.scheduler.trials_left())))
        return self.scheduler.is_over() or self.capacity.is_stranded()

    def _note_loss(self, live: _Live, error_file: str | None) -> None:
        if live.actor:
            if self.scheduler.lose(live.number):
                log.info(f"The worker of trial {live.number} was lost; the trial will run again")
            return
        self.scheduler.put_back(live.number)
        self.false_starts += 1
        at_work = any(other.actor for other in self.live.values())
        if self.false_starts >= _FALSE_STARTS and not at_work:
            # Tune gives no callback the error itself.
            error = Path(error_file).read_text() if error_file else "Ray gave no reason"
            raise SearchError(f"no worker could start: {last_line(error)}")

    def _guarded(self, call: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return call(*arguments)
        except Exception as error:
            self.error = error
            return None

    def _ending(self) -> BaseException:
        self.users.end_running_trials()
        own_job = self.capacity.machines.address != RUNNING
        if own_job and self.scheduler.interrupted.is_set():
            # Ray frees all when the job ends. Under Slurm, the same signal ends the cluster.
            return _Abandon()
        self.vacancies.ask(0)
        # Tune would wait for each trial's next report, and for actors that are starting.
        for actor in self.actors:
            ray.kill(actor)
        if own_job and not all(live.actor for live in self.live.values()):
            free_this_jobs_slots()
        return _OverError()


def _name_of(trial: TuneTrial) -> str:
    return f"trial-{trial.config['trial_number']}"


class _Searcher(Searcher):
    """Tune's own Optuna adapter records a trial's last score, and pruned trials as complete."""

    def __init__(self, bridge: _Bridge) -> None:
        super().__init__()
        self.bridge = bridge

    def suggest(self, trial_id: str) -> Any:
        return self.bridge.suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has closed the trial by now."""


class _TrialScheduler(FIFOScheduler):
    def __init__(self, bridge: _Bridge) -> None:
        super().__init__()
        self.bridge = bridge

    def on_trial_add(self, tune_controller: Any, trial: TuneTrial) -> None:
        self.bridge.add(trial)

    def on_trial_result(
        self, tune_controller: Any, trial: TuneTrial, result: dict[str, Any]
    ) -> str:
        return self.CONTINUE if self.bridge.goes_on(trial, result) else self.STOP

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """A free actor then goes to the newest trial. The oldest would cancel one that starts."""

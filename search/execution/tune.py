"""Runs the scheduler's trials on Ray Tune, through Tune's searcher and callback classes."""

import shutil
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from search.execution.capacity import Capacity, Vacancies
from search.execution.cluster import RUNNING
from search.execution.environment import variables
from search.execution.executor import last_line
from search.execution.trainable import REPORT, SPEC, ModelTrainable
from search.tuning.scheduler import Scheduler
from trainables.errors import InputError, SearchError
from trainables.log import log

# With so many actors dead on arrival, and none at work, the workers lack something.
_FALSE_STARTS = 5
# A trial whose own actor has not started by then takes the next one that is free.
_OVERDUE_SECONDS = 60.0
_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new reporter prints a banner whatever the verbosity
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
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


def require_tune_callbacks(callbacks: Iterable[object]) -> None:
    for one in callbacks:
        if not isinstance(one, tune.Callback):
            raise InputError(f"{one!r} is neither a search.api.Callback nor a ray.tune.Callback")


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
    freed, and would wait for a Ray that a signal has ended.
    """
    slot, copier = capacity.slot, _LogCopier(scheduler.folder.tune_logs)
    with variables(_SETTINGS), ExitStack() as until_first_step:
        until_first_step.enter_context(variables(dict.fromkeys(_CREDENTIALS)))

        def after_each_step() -> None:
            until_first_step.close()
            between()

        bridge = _Bridge(scheduler, capacity, after_each_step)
        try:
            tune.run(
                tune.with_parameters(trainable, data=scheduler.config.dataset.training),
                resources_per_trial={"cpu": slot.cpus, "gpu": slot.gpus},
                search_alg=_Searcher(bridge),
                scheduler=_TrialScheduler(bridge),
                callbacks=[bridge, *callbacks, *([copier] if callbacks else [])],
                num_samples=-1,
                reuse_actors=True,
                storage_path=scratch,
                trial_name_creator=_name_of,
                trial_dirname_creator=_name_of,
                verbose=0,
            )
        except (_OverError, _Abandon) as ending:
            if bridge.error:
                raise bridge.error from None
            scheduler.halt()
            copier.copy_unfinished()
            return ending
    raise SearchError("Ray Tune stopped before the search was over")


@dataclass
class _Live:
    """A trial that Tune has and that has not ended."""

    number: int
    asked_at: float
    trial: TuneTrial | None = None
    started: bool = False


class _Bridge(tune.Callback):
    """Between Tune's hooks and the scheduler.

    A trial is handed to Tune only when there is room for it: an actor has just become free, or
    `Vacancies` has found a free slot. So none waits for a node that may never come.
    """

    def __init__(
        self, scheduler: Scheduler, capacity: Capacity, between: Callable[[], None]
    ) -> None:
        self.scheduler, self.capacity, self.between = scheduler, capacity, between
        self.vacancies = Vacancies(capacity.slot)
        # By Tune's id.
        self.live: dict[str, _Live] = {}
        self.actors: set[Any] = set()
        self.free = self.false_starts = 0
        self.warned_of_cpu = False
        # An error of the driver's own, such as a full disk. It is no trial's failure.
        self.error: Exception | None = None

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        config = None if self.error else self._guarded(self._next_config, trial_id)
        if not self.live:  # Tune would ask again and again, and call no other hook
            raise self._ending()
        return config

    def add(self, trial: TuneTrial) -> None:
        self.live[trial.trial_id].trial = trial

    def goes_on(self, trial: TuneTrial, result: dict[str, Any]) -> bool:
        report = result[REPORT]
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
        del trial.config[SPEC], trial.evaluated_params[SPEC]
        self.actors.add(trial.temporary_state.ray_actor)
        self.live[trial.trial_id].started, self.false_starts = True, 0
        self.scheduler.note_alive(self.live[trial.trial_id].number)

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
        if self.error or self._guarded(self._is_over) is not False:
            raise self._ending()

    def _next_config(self, trial_id: str) -> dict[str, Any] | None:
        if self.scheduler.why_not_more():  # asked first, since a signal may have ended Ray
            return None
        slots, now = self.capacity.count(), time.monotonic()
        waits = (now - live.asked_at for live in self.live.values() if not live.started)
        if len(self.live) >= slots or max(waits, default=0) > _OVERDUE_SECONDS:
            self.free = 0
        if self.live and not self.free:
            return None
        number, spec = self.scheduler.start(self.capacity.slot.cpus, slots)
        self.live[trial_id], self.free = _Live(number, now), max(0, self.free - 1)
        return {"model": spec.recipe.model, **spec.recipe.params, SPEC: spec}

    def _is_over(self) -> bool:
        if self.scheduler.interrupted.is_set():  # workers that the same signal ended are not lost
            return True
        for trial_id, live in list(self.live.items()):
            if live.trial and live.trial.status == TuneTrial.ERROR:
                del self.live[trial_id]
                self._note_loss(live, _error_of(live.trial))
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

    def _note_loss(self, live: _Live, error: str) -> None:
        if not live.started:
            self.scheduler.put_back(live.number)
            self.false_starts += 1
            if self.false_starts >= _FALSE_STARTS and not any(
                other.started for other in self.live.values()
            ):
                raise SearchError(f"no worker could start: {last_line(error)}")
        elif "running low on memory" in error:
            self.scheduler.fail(live.number, "it ran out of memory")
        elif self.scheduler.lose(live.number):
            log.info(f"The worker of trial {live.number} was lost; the trial will run again")

    def _guarded(self, call: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return call(*arguments)
        except Exception as error:
            self.error = error
            return None

    def _ending(self) -> BaseException:
        joined = self.capacity.machines.address not in (None, RUNNING)
        if joined and self.scheduler.interrupted.is_set():
            return _Abandon()  # under Slurm, the same signal ends the cluster
        self.vacancies.ask(0)
        for actor in self.actors:  # Tune would wait for each trial's next report
            ray.kill(actor)
        return _OverError()


def _name_of(trial: TuneTrial) -> str:
    return trial.config[SPEC].name


def _error_of(trial: TuneTrial) -> str:
    """Tune gives no callback the error, and appends each one to a file."""
    errors = Path(trial.error_file).read_text() if trial.error_file else ""
    return errors.rpartition("Failure # ")[2]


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


class _LogCopier(tune.Callback):
    """Tune's loggers write to Ray's scratch folder, which does not outlast the command."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.unfinished: set[TuneTrial] = set()

    def on_trial_start(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **_: Any
    ) -> None:
        self.unfinished.add(trial)

    def on_trial_complete(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **_: Any
    ) -> None:
        self.unfinished.remove(trial)
        self._copy(trial)

    def copy_unfinished(self) -> None:
        for trial in self.unfinished:
            self._copy(trial)

    def _copy(self, trial: TuneTrial) -> None:
        if trial.local_path and any(Path(trial.local_path).iterdir()):
            shutil.copytree(trial.local_path, self.folder / str(trial), dirs_exist_ok=True)

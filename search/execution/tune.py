"""Runs the study's trials on Ray Tune."""

from collections.abc import Callable
from typing import Any
from unittest import mock

from ray import tune
from ray.exceptions import OutOfMemoryError
from ray.tune.execution import class_cache
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from search.cli.parser import say
from search.execution.capacity import Capacity
from search.execution.executor import last_line
from search.execution.trainable import ASSIGNMENT, PROGRESS, ModelTrainable
from search.tuning.scheduler import Scheduler
from trainables.errors import SearchError, reason_for

# With so many actors dead on arrival, and none at work, the workers lack something.
_FALSE_STARTS = 5


class _Halt(BaseException):
    """Leaves Tune at once. For an `Exception` it would wait for each trial's current slice."""


def tune_trials(
    scheduler: Scheduler,
    capacity: Capacity,
    scratch: str,
    between: Callable[[], None] = lambda: None,
    runner: type[ModelTrainable] = ModelTrainable,
) -> None:
    """Run trials until the scheduler says that it is over, calling `between` all the while."""
    bridge, slot = _Bridge(scheduler, capacity, between), capacity.slot
    with (
        # Tune would hand its actors variables, cloud credentials among them. With any of them, Ray
        # also passes over the workers that it has warmed up, and starts new ones.
        mock.patch.multiple(class_cache, DEFAULT_ENV_VARS={}, ENV_VARS_TO_PROPAGATE=()),
        # Tune shows no callback the error itself, and would write two files for each.
        mock.patch.object(Trial, "handle_error", lambda *call: bridge.note_error(*call)),
    ):
        try:
            tune.run(
                tune.with_parameters(runner, data=scheduler.config.dataset.training),
                resources_per_trial={"cpu": slot.cpus, "gpu": slot.gpus},
                search_alg=_Searcher(bridge),
                scheduler=_Scheduler(bridge),
                callbacks=[_Watcher(bridge)],
                num_samples=-1,
                reuse_actors=True,
                storage_path=scratch,
                trial_dirname_creator=lambda trial: "trial",  # nothing is written there
                verbose=0,
            )
        except _Halt as halt:
            if halt.__cause__:
                raise halt.__cause__ from None
            scheduler.halt()
        finally:
            # Frees the cores for what follows. After a signal, a Ray of our own may be dead.
            if bridge.controller and (
                capacity.machines.address or not scheduler.interrupted.is_set()
            ):
                bridge.controller._actor_manager.cleanup()


class _Bridge:
    """Between Tune's hooks and the scheduler.

    A trial is begun only for an actor that stands idle. Actors are asked for by trials of Tune's
    that have no assignment and end at once. So no real trial waits for a node that never comes,
    and none takes over a free actor at the cost of cancelling one that is starting.
    """

    def __init__(
        self, scheduler: Scheduler, capacity: Capacity, between: Callable[[], None]
    ) -> None:
        self.scheduler, self.capacity, self.between = scheduler, capacity, between
        self.controller: Any = None
        # By Tune's id, for the trials under way. Only real ones have a number.
        self.numbers: dict[str, int] = {}
        self.trials: dict[str, Trial] = {}
        self.errors: dict[str, Exception | None] = {}
        self.false_starts = 0

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        scheduler = self.scheduler
        if scheduler.why_not_more():
            if not self.trials:  # Tune would ask again and again, and call no other hook
                raise _Halt
            return None
        idle = self.controller and self.controller._actor_cache.num_cached_objects
        if idle and not self.unplaced():
            scheduler.costs.slots = self.capacity.count()
            self.numbers[trial_id], assignment = scheduler.start(self.capacity.slot.cpus)
            return {ASSIGNMENT: assignment}
        left = scheduler.budget.trials - len(scheduler.leaderboard.finished)
        return {ASSIGNMENT: None} if len(self.trials) < min(self.capacity.wanted(), left) else None

    def unplaced(self) -> Trial | None:
        """The real trial that has yet to be given the idle actor."""
        trials = (self.trials[trial_id] for trial_id in self.numbers)
        placed = self.controller._trial_to_actor if self.controller else ()
        return next((t for t in trials if t.status == Trial.PENDING and t not in placed), None)

    def report(self, trial: Trial, result: dict[str, Any]) -> bool:
        number, self.false_starts = self.numbers.get(trial.trial_id), 0
        going_on = number is not None and self.scheduler.report(number, result[PROGRESS])
        if not going_on:
            self._forget(trial)
        return going_on

    def note_error(self, trial: Trial, error: Exception | None = None) -> None:
        trial.run_metadata.num_failures += 1
        self.errors[trial.trial_id] = error

    def look(self) -> None:
        if self.scheduler.interrupted.is_set():  # workers that the same signal ended are not lost
            raise _Halt
        for trial in [trial for trial in self.trials.values() if trial.status == Trial.ERROR]:
            number, error = self._forget(trial), self.errors.pop(trial.trial_id, None)
            if number is None:
                self.false_starts += 1
                if self.false_starts >= _FALSE_STARTS and not self.scheduler.running:
                    raise SearchError(f"no worker could start: {last_line(error)}")
            elif isinstance(error, OutOfMemoryError):
                self.scheduler.fail(number, reason_for(error))
            elif self.scheduler.lose(number):
                say(f"The worker of trial {number} was lost; the trial will run again")
        self.between()
        if self.scheduler.is_over() or self.capacity.is_stranded():
            raise _Halt

    def _forget(self, trial: Trial) -> int | None:
        # Tune keeps its trials to the end, and an assignment may hold a checkpoint.
        trial.config.clear()
        trial.evaluated_params.clear()
        del self.trials[trial.trial_id]
        return self.numbers.pop(trial.trial_id, None)


def _guarded(hook: Callable[..., Any], *arguments: Any) -> Any:
    """An error of the driver's own, such as a full disk, is no trial's failure."""
    try:
        return hook(*arguments)
    except Exception as error:
        raise _Halt from error


class _Searcher(Searcher):
    """Tune's own Optuna adapter trials a trial's last score, and pruned trials as complete."""

    def __init__(self, bridge: _Bridge) -> None:
        super().__init__()
        self.bridge = bridge

    def suggest(self, trial_id: str) -> Any:
        return _guarded(self.bridge.suggest, trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has closed the trial by now."""


class _Scheduler(FIFOScheduler):
    def __init__(self, bridge: _Bridge) -> None:
        super().__init__()
        self.bridge = bridge

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self.bridge.trials[trial.trial_id] = trial
        self.bridge.controller = tune_controller._tune_controller

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        going_on = _guarded(self.bridge.report, trial, result)
        return TrialScheduler.CONTINUE if going_on else TrialScheduler.STOP

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        return self.bridge.unplaced()


class _Watcher(tune.Callback):
    def __init__(self, bridge: _Bridge) -> None:
        self.bridge = bridge

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **_: Any
    ) -> None:
        del result[PROGRESS]  # or Tune would keep each trial's weights to the end

    def on_step_end(self, iteration: int, trials: list[Trial], **_: Any) -> None:
        _guarded(self.bridge.look)

"""Runs the study's trials on Ray Tune."""

import math
import time
from contextlib import nullcontext
from typing import Any
from unittest import mock

from ray import tune
from ray.tune.execution import class_cache
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from search.cluster import Slot, live_nodes
from search.director import Director
from search.trial import PROGRESS, TrialRunner

_RECOUNT_SECONDS = 2.0


class _Halt(BaseException):
    """Leaves Tune at once. For an `Exception` it would wait for each trial's current slice."""


def tune_trials(
    director: Director, slot: Slot, scratch: str, *, most: float, elastic: bool
) -> None:
    """As many run at once as fit, up to `most`. An `elastic` cluster may change its size."""
    numbers: dict[str, int] = {}
    trainable = tune.with_parameters(TrialRunner, data=director.plan.dataset.training)
    # Tune gives its actors variables that local workers inherit anyway. With any of them, Ray
    # passes over the workers that it has warmed up, and starts new ones.
    bare_actors = mock.patch.multiple(class_cache, DEFAULT_ENV_VARS={}, ENV_VARS_TO_PROPAGATE=())
    with nullcontext() if elastic else bare_actors:
        try:
            tune.run(
                trainable,
                resources_per_trial={"cpu": slot.cpus, "gpu": slot.gpus},
                search_alg=_Searcher(director, slot, most, elastic, numbers),
                scheduler=_Scheduler(director, numbers),
                callbacks=[_Watcher(director, numbers)],
                num_samples=-1,
                reuse_actors=True,
                storage_path=scratch,
                trial_dirname_creator=lambda trial: "trial",  # nothing is written there
                raise_on_failed_trial=False,
                verbose=0,
            )
        except _Halt:
            director.halt()


class _Searcher(Searcher):
    """Tune's own Optuna adapter records a trial's last score, and pruned trials as complete."""

    def __init__(
        self, director: Director, slot: Slot, most: float, elastic: bool, numbers: dict[str, int]
    ) -> None:
        super().__init__()
        self.director, self.slot, self.elastic, self.numbers = director, slot, elastic, numbers
        self.most = most
        self.slots, self.counted_at = 0, -math.inf

    def suggest(self, trial_id: str) -> Any:
        if self.director.why_not_more():
            return Searcher.FINISHED
        if time.monotonic() - self.counted_at > _RECOUNT_SECONDS:
            self.slots = int(min(self.slot.count(live_nodes()), self.most))
            self.counted_at = time.monotonic()
        # On a cluster, one trial left waiting is the autoscaler's reason to add a node.
        if len(self.director.running) >= self.slots + self.elastic:
            return None
        self.numbers[trial_id], assignment = self.director.start(self.slot.cpus, max(self.slots, 1))
        return {"assignment": assignment}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The director has closed the trial by now."""


class _Scheduler(FIFOScheduler):
    def __init__(self, director: Director, numbers: dict[str, int]) -> None:
        super().__init__()
        self.director, self.numbers = director, numbers

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        going_on = self.director.report(self.numbers[trial.trial_id], result[PROGRESS])
        return TrialScheduler.CONTINUE if going_on else TrialScheduler.STOP


class _Watcher(tune.Callback):
    def __init__(self, director: Director, numbers: dict[str, int]) -> None:
        self.director, self.numbers = director, numbers

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **_: Any
    ) -> None:
        del result[PROGRESS]  # or Tune would keep each trial's weights to the end

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        lines = str(trial.get_error() or "").strip().splitlines() or ["no reason given"]
        self.director.fail(self.numbers[trial.trial_id], f"its worker was lost: {lines[-1]}")

    def on_step_end(self, iteration: int, trials: list[Trial], **_: Any) -> None:
        if self.director.is_over():
            raise _Halt

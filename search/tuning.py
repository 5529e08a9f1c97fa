"""Runs the study's trials on Ray Tune."""

import tempfile
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from search.cluster import Slots
from search.director import Director
from search.trial import PROGRESS, TrialRunner


class _Halt(BaseException):
    """Leaves Tune at once. For an `Exception` it would wait for each trial's current slice."""


def tune_trials(director: Director, slots: Slots) -> None:
    numbers: dict[str, int] = {}
    trainable = tune.with_parameters(TrialRunner, data=director.plan.dataset.training)
    with tempfile.TemporaryDirectory(prefix="graphtune-", ignore_cleanup_errors=True) as scratch:
        try:
            tune.run(
                trainable,
                resources_per_trial={"cpu": slots.cpus, "gpu": slots.gpus},
                search_alg=_Searcher(director, slots, numbers),
                scheduler=_Scheduler(director, numbers),
                callbacks=[_Watcher(director, numbers)],
                num_samples=-1,
                max_concurrent_trials=slots.count,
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

    def __init__(self, director: Director, slots: Slots, numbers: dict[str, int]) -> None:
        super().__init__()
        self.director, self.slots, self.numbers = director, slots, numbers

    def suggest(self, trial_id: str) -> Any:
        if self.director.why_not_more():
            return Searcher.FINISHED
        self.numbers[trial_id], assignment = self.director.start(self.slots)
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

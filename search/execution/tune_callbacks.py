"""A user's Ray Tune callbacks."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.callback import CallbackList
from ray.tune.experiment import Trial as TuneTrial

from trainables.errors import InputError


def require_tune_callbacks(callbacks: Iterable[object]) -> None:
    for one in callbacks:
        if not isinstance(one, tune.Callback):
            raise InputError(f"{one!r} is neither a search.api.Callback nor a ray.tune.Callback")


class TuneCallbacks(CallbackList):
    """Each trial that they see start, they see end. Its logs are then copied to `folder`.

    Tune's loggers write to Ray's scratch folder, which does not outlast the command.
    """

    def __init__(self, callbacks: Iterable[tune.Callback], folder: Path) -> None:
        super().__init__(list(callbacks))
        self.folder = folder
        # Tune would swallow an error at a trial's end, and replace the actor.
        self.error: Exception | None = None
        self._started: dict[TuneTrial, dict[str, Any]] = {}

    def on_trial_start(self, **info: Any) -> None:  # type: ignore[override]
        self._started[info["trial"]] = info
        super().on_trial_start(**info)

    def on_trial_error(self, **info: Any) -> None:  # type: ignore[override]
        if self._started.pop(info["trial"], None):
            super().on_trial_error(**info)

    def on_trial_complete(self, **info: Any) -> None:  # type: ignore[override]
        del self._started[trial := info["trial"]]
        try:
            super().on_trial_complete(**info)
            if any(Path(trial.local_path).iterdir()):
                shutil.copytree(trial.local_path, self.folder / str(trial), dirs_exist_ok=True)
        except Exception as error:
            self.error = error

    def end_running_trials(self) -> None:
        for info in list(self._started.values()):
            self.on_trial_complete(**info)

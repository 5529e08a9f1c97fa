"""The callback that feeds a tracker from a thread, so that no store can slow or end a search."""

import importlib
import re
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from search.config.search_config import SearchConfig
from search.execution.environment import variables
from search.results.tracking.writer import Tracked, Writer
from search.storage.store import Store
from search.storage.study import STATES
from search.storage.trial import Trial
from search.tuning.callbacks import Callback
from trainables.errors import reason_for
from trainables.log import log

# At the end, a store is given up when one write has taken so long; or after Ctrl-C, all of them.
_PATIENCE_SECONDS, _INTERRUPTED_SECONDS = 30.0, 2.0
# MLflow would report its use to its makers, from the moment it is imported.
_SILENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


@contextmanager
def tracking(
    config: SearchConfig, store: Store, interrupted: threading.Event
) -> Iterator[Callback]:
    """The tracker that the search asks for, if any. It gets the folder's earlier trials too."""
    if not (asked := config.tracking):
        yield Callback()
        return
    study = store.study
    study.note("tracked_as", study.notes.get("tracked_as") or uuid.uuid4().hex)
    search = Tracked(
        name=f"{'+'.join(config.models)} on {config.source.name}",
        id=study.notes["tracked_as"],
        metric=config.metric,
        folder=store.folder.path,
    )
    place = asked.store if isinstance(asked.store, Path) else _without_passwords(asked.store)
    log.info(f"Tracking with {asked.tracker} in {place}")
    with variables(_SILENT):
        try:
            module = importlib.import_module(f"{__package__}.to_{asked.tracker}")
        except Exception as error:
            _warn(asked.tracker, reason_for(error))
            module = None
        if not module:
            yield Callback()
            return
        tracker = Tracker(asked.tracker, partial(module.WRITER, asked.store, search))
        for trial in study.trials:
            if trial.state in STATES:
                tracker.on_trial_end(trial)
        try:
            yield tracker
        finally:
            tracker.finish(interrupted)


class Tracker(Callback):
    """Only a trial's latest state waits to be written, so a slow store gets fewer writes."""

    def __init__(self, name: str, open_writer: Callable[[], Writer]) -> None:
        self._name, self._changed = name, threading.Condition()
        self._trials: dict[int, Trial] = {}
        self._summary: Mapping[str, Any] | None = None
        self._finishing, self._writes = False, 0
        self._thread = threading.Thread(target=self._work, args=[open_writer], daemon=True)
        self._thread.start()

    def on_validation(self, trial: Trial, epoch: int, score: float) -> None:
        self.on_trial_end(trial)

    def on_trial_end(self, trial: Trial) -> None:
        with self._changed:
            self._trials[trial.number] = replace(trial, curve=list(trial.curve))
            self._changed.notify()

    def on_search_end(self, summary: Mapping[str, Any]) -> None:
        self._summary = summary

    def finish(self, interrupted: threading.Event) -> None:
        with self._changed:
            self._finishing = True
            self._changed.notify()
        waited, writes = 0.0, self._writes
        while self._thread.is_alive():
            if self._writes > writes and not interrupted.is_set():
                waited, writes = 0.0, self._writes
            if waited >= (_INTERRUPTED_SECONDS if interrupted.is_set() else _PATIENCE_SECONDS):
                _warn(self._name, "it did not finish in time")
                return
            self._thread.join(0.1)
            waited += 0.1

    def _work(self, open_writer: Callable[[], Writer]) -> None:
        try:
            with closing(open_writer()) as writer:
                while trial := self._next():
                    if not writer.has_ended(trial.number):
                        writer.write_trial(trial)
                    self._writes += 1
                if self._summary:
                    writer.write_export(self._summary)
        except Exception as error:
            _warn(self._name, reason_for(error))

    def _next(self) -> Trial | None:
        with self._changed:
            self._changed.wait_for(lambda: self._trials or self._finishing)
            return self._trials.pop(next(iter(self._trials))) if self._trials else None


def _warn(name: str, reason: str) -> None:
    log.warning(
        f"Tracking with {name} failed, which does the search no harm: "
        f"{_without_passwords(reason)}. Run the same command again to send what is missing."
    )


def _without_passwords(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)

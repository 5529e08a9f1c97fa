"""The Optuna study. Its journal is the search's only state."""

import os
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from search.record import Record
from search.space import Space
from trainables.params import Choice, Domain
from trainables.trainer import Validation

STUDY_NAME = "graphtune"
STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}
# A search of minutes has tens of trials, so TPE cannot wait for Optuna's usual ten.
_RANDOM_TRIALS = 5


class Study:
    def __init__(self, journal: Path, space: Space, seed: int) -> None:
        """The caller holds the output folder's lock."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        _mend(journal)
        self.space, self.seed = space, seed
        storage = JournalStorage(JournalFileBackend(str(journal)))
        if not storage.get_all_studies():
            optuna.create_study(storage=storage, study_name=STUDY_NAME, direction="maximize")
        self.study = optuna.load_study(storage=storage, study_name=STUDY_NAME)
        self.finished: list[Record] = []
        self.leader: Record | None = None
        self._open: dict[int, optuna.Trial] = {}
        self._orphans: list[optuna.Trial] = []
        for frozen in self.study.get_trials(deepcopy=False):
            if frozen.state.is_finished():
                self._add(_restore(frozen.user_attrs["record"]))
            elif frozen.state == TrialState.RUNNING:
                self._orphans.append(optuna.Trial(self.study, frozen._trial_id))

    @property
    def spent(self) -> float:
        """Seconds that commands have spent on this folder."""
        return self.study.user_attrs.get("seconds", 0.0)

    @spent.setter
    def spent(self, seconds: float) -> None:
        self.study.set_user_attr("seconds", seconds)

    def counts(self) -> dict[str, int]:
        counts = Counter(record.state for record in self.finished)
        return {state: counts[state] for state in STATES}

    def ask(self) -> Record:
        """The next trial: one that an earlier command left unfinished, or else a new one."""
        space, number = self.space, len(self.finished) + len(self._open)
        # Seeded for each trial, so that a search that was resumed draws as one that was not.
        self.study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, seed=(self.seed * 1_000_003 + number) % 2**32
        )
        if number < len(space.starts) and not self._orphans:
            # A default may lie outside its range; Optuna is told the nearest value inside.
            start = space.starts[number]
            inside = {name: domain.nearest(start[name]) for name, domain in space.domains.items()}
            if not self.study.get_trials(deepcopy=False, states=[TrialState.WAITING]):
                self.study.enqueue_trial(inside)
        trial = self._orphans.pop(0) if self._orphans else self.study.ask()
        drawn = {name: _suggest(trial, name, domain) for name, domain in space.domains.items()}
        self._open[trial.number] = trial
        return Record(number=trial.number, params=space.starts[0] | (drawn if trial.number else {}))

    def tell(self, record: Record) -> None:
        trial = self._open.pop(record.number)
        trial.set_user_attr("record", asdict(record))
        if record.score is not None:
            trial.report(record.score, len(record.curve))  # by which TPE ranks pruned trials
        value = record.score if record.state == "complete" else None
        self.study.tell(trial, value, state=STATES[record.state])
        self._add(record)

    def _add(self, record: Record) -> None:
        self.finished.append(record)
        if record.beats(self.leader):
            self.leader = record


def _suggest(trial: optuna.Trial, name: str, domain: Domain) -> Any:
    if isinstance(domain, Choice):
        return trial.suggest_categorical(name, domain.values)
    if isinstance(domain.low, int) and isinstance(domain.high, int):
        return trial.suggest_int(name, domain.low, domain.high, log=domain.log)
    return trial.suggest_float(name, domain.low, domain.high, log=domain.log)


def _restore(stored: dict[str, Any]) -> Record:
    record = Record(**stored)
    record.best = stored["best"] and Validation(**stored["best"])
    record.curve = [(epoch, score) for epoch, score in stored["curve"]]
    return record


def _mend(journal: Path) -> None:
    """Undo what a kill leaves: Optuna's lock, good for a 30 s wait, and half a last line."""
    Path(f"{journal}.lock").unlink(missing_ok=True)
    if journal.exists():
        os.truncate(journal, journal.read_bytes().rfind(b"\n") + 1)

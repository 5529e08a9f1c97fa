"""The Optuna study. Its journal is the search's state."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.storages.journal import JournalStorage
from optuna.trial import FrozenTrial, TrialState

from search.storage.files import FORMAT_VERSION, mend, read_json
from search.storage.folder import Folder
from search.storage.journal import JournalFile
from search.storage.trial import Trial
from trainables.errors import InputError

STUDY_NAME = "graphtune"
STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}
# Optuna gets about so many points of a learning curve. The trial's `record` has them all.
_CURVE_POINTS = 100


class Study:
    """For the one command that holds the output folder's lock."""

    def __init__(self, journal: Path) -> None:
        mend(journal)
        self._file = JournalFile(journal)
        self.storage = JournalStorage(self._file)
        if not self.storage.get_all_studies():
            optuna.create_study(storage=self.storage, study_name=STUDY_NAME, direction="maximize")
        self.id = self.storage.get_study_id_from_name(STUDY_NAME)
        self.notes = dict(self.storage.get_study_user_attrs(self.id))
        self.note("format_version", FORMAT_VERSION)
        self.trials: list[Trial] = []
        self._ids: list[int] = []
        for stored in self.storage.get_all_trials(self.id, deepcopy=False):
            self.trials.append(trial := Trial.restore(stored.user_attrs["record"]))
            self._ids.append(stored._trial_id)
            if trial.state in STATES and not stored.state.is_finished():
                self._close(trial)  # the write of `tell` was cut short

    @property
    def spent(self) -> float:
        """Seconds that commands have spent on this folder."""
        return self.notes.get("seconds", 0.0)

    @property
    def exported_at(self) -> float:
        """What they had spent at the last export."""
        return self.notes.get("exported_at", 0.0)

    def note_spent(self, seconds: float, *, exported: bool = False) -> None:
        self.note("seconds", seconds)
        if exported:
            self.note("exported_at", seconds)

    def trials_used_up(self, time_limit: float) -> bool:
        """Whether trials have had all of this limit that selection left them."""
        return self.notes.get("timed_out", 0) >= time_limit

    def note_trials_used_up(self, time_limit: float) -> None:
        self.note("timed_out", time_limit)

    def note(self, name: str, value: Any) -> None:
        if self.notes.get(name) != value:
            self.storage.set_study_user_attr(self.id, name, value)
            self.notes[name] = value

    def begin(
        self, trial: Trial, params: Mapping[str, Any], domains: Mapping[str, BaseDistribution]
    ) -> None:
        """One write, so that a trial is there with all of its parameters or not at all."""
        stored = optuna.trial.create_trial(
            state=TrialState.RUNNING,
            params=dict(params),
            distributions=dict(domains),
            user_attrs={"record": asdict(trial)},
        )
        self._ids.append(self.storage.create_new_trial(self.id, stored))
        self.trials.append(trial)

    def tell(
        self, trial: Trial, params: Mapping[str, Any], domains: Mapping[str, BaseDistribution]
    ) -> None:
        """Of `params`, those that were tuned on the trained model have changed since it began."""
        before = self.storage.get_trial(self._ids[trial.number]).params
        with self._file.one_write():
            for name in (name for name in params if params[name] != before.get(name)):
                value = domains[name].to_internal_repr(params[name])
                self.storage.set_trial_param(self._ids[trial.number], name, value, domains[name])
            for epoch, score in curve_points(trial).items():
                self.storage.set_trial_intermediate_value(self._ids[trial.number], epoch, score)
            self.storage.set_trial_user_attr(self._ids[trial.number], "record", asdict(trial))
            self._close(trial)

    def _close(self, trial: Trial) -> None:
        values = None if trial.score is None else [trial.score]
        self.storage.set_trial_state_values(self._ids[trial.number], STATES[trial.state], values)


def curve_points(trial: Trial) -> dict[int, float]:
    """Scores by epoch: evenly spaced ones, the last and the best."""
    if not (curve := trial.curve):
        return {}
    stride = -(-len(curve) // _CURVE_POINTS)
    points = [*curve[::stride], curve[-1], max(curve, key=lambda point: point[1])]
    return dict(sorted({epoch: score for epoch, score, _ in points}.items()))


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Optuna announces every study and trial, and its verbosity is the whole process's."""
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)


def read_journal(journal: Path) -> list[Trial]:
    """The finished trials. This writes nothing, so a search may be running."""
    trials = (Trial.restore(stored.user_attrs["record"]) for stored in stored_study(journal)[0])
    return [trial for trial in trials if trial.state in STATES]


def require_whole_journal(folder: Folder) -> None:
    """With trials missing from the journal, a worse export would replace the folder's own."""
    listed = 0
    with suppress(OSError):
        listed = (folder.path / "trials.csv").read_bytes().count(b"\n") - 1
    with suppress(InputError):
        listed = max(listed, sum(read_json(folder.summary)["trials"].values()))
    if (found := len(read_journal(folder.journal))) < listed:
        problem = f"has only {found} of" if folder.journal.exists() else "is missing, and with it"
        raise InputError(
            f"{folder.journal} {problem} this search's {listed} trials. Nothing was changed: "
            "restore that file, or search anew with another --out."
        )


def stored_study(journal: Path) -> tuple[list[FrozenTrial], dict[str, Any]]:
    """All trials, and the study's notes."""
    if not journal.is_file():
        return [], {}
    try:
        storage = JournalStorage(JournalFile(journal))
        for study in storage.get_all_studies():
            return storage.get_all_trials(study._study_id, deepcopy=False), study.user_attrs
    except (ValueError, KeyError, TypeError, AssertionError):
        raise InputError(f"{journal} is damaged; restore it, or search anew with --out") from None
    return [], {}

"""The Optuna study. Its journal is the search's state."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from search.storage.files import FORMAT_VERSION, mend, read_json
from search.storage.folder import Folder
from search.storage.trial import Trial
from trainables.errors import InputError

STUDY_NAME = "graphtune"
STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class Study:
    """For the one command that holds the output folder's lock."""

    def __init__(self, journal: Path) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        mend(journal)
        self.storage = JournalStorage(JournalFileBackend(str(journal)))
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
                self._close(trial)  # killed between the two writes of `tell`

    @property
    def spent(self) -> float:
        """Seconds that commands have spent on this folder."""
        return self.notes.get("seconds", 0.0)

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

    def tell(self, trial: Trial) -> None:
        self.storage.set_trial_user_attr(self._ids[trial.number], "record", asdict(trial))
        self._close(trial)

    def _close(self, trial: Trial) -> None:
        values = None if trial.score is None else [trial.score]
        self.storage.set_trial_state_values(self._ids[trial.number], STATES[trial.state], values)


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
        storage = JournalStorage(JournalFileBackend(str(journal)))
        for study in storage.get_all_studies():
            return storage.get_all_trials(study._study_id, deepcopy=False), study.user_attrs
    except (ValueError, KeyError, TypeError, AssertionError):
        raise InputError(f"{journal} is damaged; restore it, or search anew with --out") from None
    return [], {}

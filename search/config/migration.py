"""Bringing a journal of format 1 up to date."""

import os
from copy import copy
from dataclasses import asdict, replace
from pathlib import Path

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from search.config.search_config import Plan
from search.storage.files import FORMAT_VERSION
from search.storage.study import STUDY_NAME, stored_study
from search.storage.trial import Record
from trainables.evaluation.chance import has_cold_validation


def migrate(journal: Path, plan: Plan) -> None:
    """It is written anew and then swapped in, so a crash leaves the old one or the new one.

    Format 1 ranked items that had no training pair. Where the data has any, its trials are marked
    as outdated. To Optuna they are then pruned, so that its tools do not name one as the best.
    """
    trials, notes = stored_study(journal)
    if notes.get("format_version") != 1:
        return
    outdated = has_cold_validation(plan.dataset.training)
    fresh = journal.with_name(f".{journal.name}.{os.getpid()}.partial")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = JournalStorage(JournalFileBackend(str(fresh)))
    study = optuna.create_study(storage=storage, study_name=STUDY_NAME, direction="maximize")
    for trial in map(copy, trials):
        record = Record.restore(trial.user_attrs["record"])
        entrant = plan.entrants[record.model]
        # What a model file makes of each value cannot be known, so it must get them all again.
        params = record.params if entrant.code else entrant.space.point(record.params)
        record = replace(record, params=params, outdated=outdated)
        trial.user_attrs = {"record": asdict(record)}
        trial.params, trial.distributions = plan.for_optuna(record)
        if outdated and trial.state == TrialState.COMPLETE:
            trial.state = TrialState.PRUNED
        study.add_trial(trial)
    notes.pop("baselines", None)  # they are cheap to tune again
    if "exported_at" in notes:
        notes["looks"] = ["format 1"]
    for name, value in (notes | {"format_version": FORMAT_VERSION}).items():
        study.set_user_attr(name, value)
    fresh.replace(journal)

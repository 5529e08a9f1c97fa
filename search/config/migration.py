"""Bringing a journal of format 1 up to date."""

import os
from copy import copy
from dataclasses import asdict, replace
from pathlib import Path

import optuna
from optuna.storages.journal import JournalStorage
from optuna.trial import TrialState

from search.config.search_config import SearchConfig
from search.storage.files import FORMAT_VERSION
from search.storage.journal import JournalFile
from search.storage.study import STUDY_NAME, curve_points, stored_study
from search.storage.trial import Trial
from trainables.evaluation.chance import has_cold_validation


def migrate(journal: Path, config: SearchConfig) -> None:
    """It is written anew and then swapped in, so a crash leaves the old one or the new one.

    Format 1 ranked items that had no training pair. Where the data has any, its trials are marked
    as outdated. To Optuna they are then pruned, so that its tools do not name one as the best.
    """
    trials, notes = stored_study(journal)
    if notes.get("format_version") != 1:
        return
    outdated = has_cold_validation(config.dataset.training)
    fresh = journal.with_name(f".{journal.name}.{os.getpid()}.partial")
    storage = JournalStorage(JournalFile(fresh))
    study = optuna.create_study(storage=storage, study_name=STUDY_NAME, direction="maximize")
    for stored in map(copy, trials):
        trial = Trial.restore(stored.user_attrs["record"])
        spec = config.models[trial.model]
        # What a model file makes of each value cannot be known, so it must get them all again.
        params = trial.params if spec.code else spec.space.point(trial.params)
        trial = replace(trial, params=params, outdated=outdated)
        stored.user_attrs = {"record": asdict(trial)}
        stored.params, stored.distributions = config.for_optuna(trial)
        stored.intermediate_values = curve_points(trial)
        if outdated and stored.state == TrialState.COMPLETE:
            stored.state = TrialState.PRUNED
        study.add_trial(stored)
    notes.pop("baselines", None)  # they are cheap to tune again
    if "exported_at" in notes:
        notes["looks"] = ["format 1"]
    for name, value in (notes | {"format_version": FORMAT_VERSION}).items():
        study.set_user_attr(name, value)
    fresh.replace(journal)

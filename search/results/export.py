"""The winner's files in the output folder."""

from collections.abc import Iterable
from pathlib import Path

from search.config.search_config import SearchConfig
from search.selection.outcome import Export
from search.storage.best import Best
from search.storage.folder import Folder
from search.storage.saving import write_model
from search.storage.trial import NO_TRIAL, Trial


def write_winner(
    path: Path, config: SearchConfig, winner: Trial, refitted: bool, export: Export
) -> dict[str, str]:
    """Into an empty folder. Returns each file's checksum."""
    best = describe(config, winner, refitted)
    return write_model(path, best, config.dataset, export.tested, export.served)


def write_leaders(folder: Folder, config: SearchConfig, leaders: Iterable[Trial]) -> None:
    """Where several models were searched, the best configuration of each."""
    if len(config.models) > 1:
        for trial in leaders:
            describe(config, trial, config.refit).write(folder.path / f"best-{trial.model}.yaml")


def describe(config: SearchConfig, trial: Trial, refit: bool) -> Best:
    return Best.of(
        config.recipe(trial),
        config.dataset,
        config.source,
        valid=trial.result.scores,
        trial=None if trial.number == NO_TRIAL else trial.number,
        best_epoch=trial.result.epoch,
        best_step=trial.result.step,
        steps_per_epoch=trial.result.steps_per_epoch,
        validate_every=trial.validate_every,
        refit=refit,
        threads=trial.threads,
        device=trial.device,
    )

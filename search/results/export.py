"""The winner's files in the output folder."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import safetensors.torch

from search.config.search_config import SearchConfig
from search.selection.outcome import Export
from search.storage import export_files as files
from search.storage.arrays import store_data
from search.storage.best import Best
from search.storage.files import FORMAT_VERSION, checksum, write, write_arrays, write_json
from search.storage.folder import Folder
from search.storage.trial import NO_TRIAL, Trial
from trainables.models import BLEND, digest

_LIBRARIES = ("graphtune", "torch", "numpy", "pandas", "ray", "optuna")


@contextmanager
def staged(folder: Folder) -> Iterator[Path]:
    """Yields a folder for a whole export and its summary, which then replace the last ones.

    Until then the last export stands. Renaming needs no room, so a full disk cannot spoil it.
    """
    folder.staging.mkdir(exist_ok=True)
    try:
        yield folder.staging
        folder.summary.unlink(missing_ok=True)
        for name in (files.EMBEDDINGS, files.TESTED_WEIGHTS):
            (folder.path / name).unlink(missing_ok=True)
        for file in sorted(folder.staging.iterdir(), key=lambda f: f.name == folder.summary.name):
            file.replace(folder.path / file.name)
    finally:
        shutil.rmtree(folder.staging, ignore_errors=True)


def write_winner(
    path: Path, config: SearchConfig, winner: Trial, refitted: bool, export: Export
) -> dict[str, str]:
    """Into an empty folder. Returns each file's checksum."""
    served = export.served or export.tested
    ids = config.dataset.all_ids if export.served else config.dataset.ids
    metadata = {"format_version": str(FORMAT_VERSION)}
    write(path / files.WEIGHTS, safetensors.torch.save(served.weights, metadata))
    if export.served:
        write(path / files.TESTED_WEIGHTS, safetensors.torch.save(export.tested.weights, metadata))
    write_json(path / files.IDS, dict(ids))
    store_data(path / files.DATA, config.dataset)
    if served.vectors is not None:
        # A graph's nodes are on both of the scorer's sides.
        sides = dict(zip(ids, served.vectors, strict=False))
        names = {f"{side.removesuffix('s')}_ids": ids[side] for side in sides}
        left = getattr(config.dataset.training, "left", 0)
        write_arrays(path / files.EMBEDDINGS, names | sides | ({"left": left} if left else {}))
    describe(config, winner, refitted).write(path / files.BEST)
    return {file.name: checksum(file) for file in sorted(path.iterdir())}


def write_leaders(folder: Folder, config: SearchConfig, leaders: Iterable[Trial]) -> None:
    """Where several models were searched, the best configuration of each."""
    if len(config.models) > 1:
        for trial in leaders:
            describe(config, trial, config.refit).write(folder.path / f"best-{trial.model}.yaml")


def describe(config: SearchConfig, trial: Trial, refit: bool) -> Best:
    recipe = config.recipe(trial)
    parts = (
        [one["params"] for one in trial.params["members"]]
        if trial.model == BLEND
        else [trial.params]
    )
    low = any(part.get("precision") == "bfloat16" for part in parts)
    return Best(
        model=trial.model,
        model_digest=None if recipe.code is None else digest(recipe.code),
        params=recipe.params,
        metric=config.metric,
        valid=trial.result.scores,
        trial=None if trial.number == NO_TRIAL else trial.number,
        valid_users=recipe.valid_users,
        test_users=recipe.test_users,
        best_epoch=trial.result.epoch,
        best_step=trial.result.step,
        validate_every=trial.validate_every,
        refit=refit,
        seed=config.seed,
        threads=trial.threads,
        device=trial.device,
        precision="bfloat16" if low else "float32",
        data=config.source,
        synthetic=config.source.synthetic,
        fingerprint=config.dataset.fingerprint,
        versions={name: _version(name) for name in _LIBRARIES},
    )


def _version(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:  # run from a folder, as `ray job submit` does
        return "not installed"

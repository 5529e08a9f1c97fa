"""The winner's files in the output folder."""

from collections.abc import Iterable
from importlib.metadata import PackageNotFoundError, version

import safetensors.torch

from search.best import Best
from search.files import FORMAT_VERSION, write, write_arrays, write_json
from search.folder import Folder
from search.plan import Plan
from search.record import NO_TRIAL, Record
from search.stored_data import store_data
from trainables.final import Final
from trainables.models import digest

_LIBRARIES = ("graphtune", "torch", "numpy", "pandas", "ray", "optuna")


def write_winner(folder: Folder, plan: Plan, winner: Record, final: Final) -> None:
    """Until summary.json follows, the export is not whole."""
    path, ids = folder.path, plan.dataset.ids
    folder.summary.unlink(missing_ok=True)
    metadata = {"format_version": str(FORMAT_VERSION)}
    write(path / "weights.safetensors", safetensors.torch.save(final.weights, metadata))
    write_json(path / "ids.json", dict(ids))
    store_data(path / "data.npz", plan.dataset)
    if final.vectors is None:
        (path / "embeddings.npz").unlink(missing_ok=True)
    else:
        # A graph has one side, and its nodes are on both of the scorer's.
        sides = dict(zip(ids, final.vectors, strict=False))
        names = {f"{side.removesuffix('s')}_ids": ids[side] for side in sides}
        write_arrays(path / "embeddings.npz", names | sides)
    describe(plan, winner, final.refitted).write(path / "best.yaml")


def write_leaders(folder: Folder, plan: Plan, leaders: Iterable[Record]) -> None:
    """Where several models were searched, the best configuration of each."""
    if len(plan.entrants) > 1:
        for record in leaders:
            describe(plan, record, plan.refit).write(folder.path / f"best-{record.model}.yaml")


def describe(plan: Plan, record: Record, refit: bool) -> Best:
    code = plan.recipe(record).code
    return Best(
        model=record.model,
        model_digest=None if code is None else digest(code),
        params=record.params,
        metric=plan.metric,
        valid=record.result.scores,
        trial=None if record.number == NO_TRIAL else record.number,
        best_epoch=record.result.epoch,
        best_step=record.result.step,
        validate_every=record.validate_every,
        refit=refit,
        seed=plan.seed,
        threads=record.threads,
        device=record.device,
        data=plan.source,
        synthetic=plan.source.synthetic,
        fingerprint=plan.dataset.fingerprint,
        versions={name: _version(name) for name in _LIBRARIES},
    )


def _version(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:  # run from a folder, as `ray job submit` does
        return "not installed"

"""What is to be trained: an export's configuration, or a model with given values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import torch

from search.config.inherited import refuse_ignored
from search.config.inputs import make_source, read_data, read_memory
from search.storage.best import Best, configurations
from trainables import runtime
from trainables.data.dataset import Dataset, Interactions, Task
from trainables.data.load import load
from trainables.data.readers.in_memory import as_files
from trainables.data.summary import short_form
from trainables.errors import InputError
from trainables.evaluation.chance import has_cold_validation
from trainables.evaluation.metrics import Metric
from trainables.gpus import find_gpus
from trainables.log import log
from trainables.model import Learner
from trainables.models import find_model, read_model
from trainables.training.trainer import Recipe


@dataclass(frozen=True, kw_only=True)
class Job:
    recipe: Recipe
    dataset: Dataset
    refit: bool
    threads: int
    device: str
    # From an export: where to stop, and how often to validate.
    steps: int | None = None
    validate_every: int | None = None
    # How long to train on every row. Without it, validation must show that first.
    epochs: Fraction | int | None = None
    # Those that the test reports beside the recipe's.
    metrics: tuple[str, ...] = ()

    @property
    def task(self) -> Task:
        return "recommend" if isinstance(self.dataset.training, Interactions) else "link"


def from_model(
    asked: str,
    data: str | None,
    reading: Mapping[str, Any],
    given: Mapping[str, Any],
    metric_name: str | None,
    seed: int,
    every_row: bool,
) -> Job:
    name, code = read_model(asked)
    model = find_model(name, code)
    metric = Metric.parse(model.task, metric_name)
    parsed = model.Params.parse(given)  # so that a wrong value is refused before the data is read
    if code:
        refuse_ignored(name, model, given)
    epochs = getattr(parsed, "epochs", 1) if "epochs" in given else None
    epochs = epochs if issubclass(model, Learner) else 1
    dataset = read_data(data, reading, model.task, held_out=not (every_row and epochs))
    settings = model.settings_on(dataset.training, metric, once=True)
    params = model.Params.parse(settings | dict(given)).model_dump()
    for note in find_gpus().notes:
        log.info(note)
    return Job(
        recipe=Recipe(model=name, code=code, params=params, metric=metric.name, seed=seed),
        dataset=dataset,
        refit=dataset.carved,
        threads=torch.get_num_threads(),
        device=runtime.device_like("cuda"),
        epochs=epochs,
    )


def from_export(
    export: Path, data: Any, reading: Mapping[str, Any], seed: int | None, every_row: bool
) -> Job:
    """Only with `every_row` may `data` be other data than the export's, or be in memory."""
    file = export / "best.yaml" if export.is_dir() else export
    best = Best.read(file)
    recipe = best.recipe(file.parent)
    task = find_model(configurations(recipe.model, recipe.params)[0][0], recipe.code).task
    given = {name: value for name, value in reading.items() if value is not None}
    stored = _for_every_row(best, task) if every_row else best.data.model_dump(exclude={"location"})
    reading = stored | given
    data = best.data.location if data is None else data
    if not every_row:
        dataset = _same_data(best, data, reading, task)
    elif isinstance(data, str | Path):
        dataset = read_data(data, reading, task, held_out=False)
    else:
        dataset = read_memory(as_files(data, task), reading, task, held_out=False)
    return Job(
        recipe=recipe if seed is None else replace(recipe, seed=seed),
        dataset=dataset,
        refit=best.refit,
        threads=best.threads,
        device=runtime.device_like(best.device),
        steps=best.best_step,
        validate_every=best.validate_every,
        epochs=best.exact_epochs,
    )


def _for_every_row(best: Best, task: Task) -> dict[str, Any]:
    """The export's reading without its split, which new data need not suit."""
    reading = best.data.model_dump(exclude={"location", "ratios", "holdout", "valid_edges"})
    if best.data.non_edges == "given":
        reading["non_edges"] = "uniform"
    parts = configurations(best.model, best.params)
    timed = best.data.split not in ("random", "user") or any(
        params.get("half_life_days") for _, params in parts
    )
    # Only a random split leaves a file's times unread.
    return reading | {"split": None if timed and task == "recommend" else "random"}


def _same_data(best: Best, data: str, reading: Mapping[str, Any], task: Task) -> Dataset:
    """The file may have moved, or been saved in another way: the fingerprint decides."""
    if best.all_rows:
        raise InputError("this export was trained on every row, and has no split; pass --all")
    dataset = load(source := make_source(data, reading), task)
    if dataset.fingerprint != best.fingerprint or best.details not in (
        None,
        dataset.details_digest,
    ):
        raise InputError(
            f"{source.location} is not the data that this export was tuned on, "
            "or is read otherwise; to train on other data, pass --all and --out"
        )
    log.info(short_form(source, dataset))
    if best.format_version == 1 and has_cold_validation(dataset.training):
        log.info(
            "This export was scored with items that have no training pair among the candidates. "
            "They are now left out, so the same weights score a little differently."
        )
    return dataset

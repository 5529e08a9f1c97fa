"""Running a `Job`: on its split, to be scored; or on every row, to be served."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from search.results.text import scores_text
from search.single.job import Job
from search.storage.best import configurations
from trainables.data.dataset import Dataset, Interactions, TrainingData
from trainables.log import log
from trainables.memory import require_memory
from trainables.model import Learner
from trainables.models import find_model
from trainables.training.final import finalise
from trainables.training.served import Served
from trainables.training.trainer import Trainer, Validation
from trainables.weighting import idle_weighting


@dataclass(frozen=True, kw_only=True)
class Trained:
    # What `search.train --json` prints.
    facts: dict[str, Any]
    dataset: Dataset
    steps: int
    steps_per_epoch: int
    validate_every: int
    # None if it was not asked for.
    model: Served | None


def on_the_split(job: Job, keep_model: bool) -> Trained:
    trainer, best, weights = _validated(job)
    if job.refit:
        log.info("Refitting on train and validation")
    final = finalise(
        job.recipe,
        job.dataset,
        weights=weights,
        steps=best.step,
        refit=job.refit,
        device=job.device,
        keep_model=keep_model,
        metrics=job.metrics,
    )
    facts = {"valid": best.scores, "test": final.test, "best_epoch": best.epoch, "refit": job.refit}
    if isinstance(job.dataset.training, Interactions):
        facts |= {"cold_users": job.dataset.source.cold_users, "breakdown": final.breakdown}
    return _trained(job, trainer, facts, job.dataset, best.step, final.model)


def on_every_row(job: Job) -> Trained:
    """For as many epochs as before, so the steps grow with the data."""
    epochs = job.epochs or _validated(job)[1].epoch
    dataset = job.dataset.unsplit()
    _note_missing_details(job, dataset.training)
    trainer = _trainer(job, dataset.training)
    model = trainer.model
    # Any other model has one epoch; that of a blend holds those of its members.
    steps, length = trainer.last_step, ""
    if isinstance(model, Learner):
        steps = max(1, int(epochs * model.steps_per_epoch))
        length = f", for {float(epochs):.4g} epochs"
    log.info(f"Training {job.recipe.model} on all {len(dataset.training.train):,} pairs{length}")
    trainer.train(steps)
    facts = {"valid": {}, "test": {}, "best_epoch": trainer.epoch, "refit": False}
    return _trained(job, trainer, facts, dataset, steps, Served.of(model, model.deployed()))


def _trained(
    job: Job,
    trainer: Trainer,
    facts: dict[str, Any],
    dataset: Dataset,
    steps: int,
    model: Served | None,
) -> Trained:
    facts = {"model": job.recipe.model, "params": job.recipe.params, **facts}
    facts |= {"epochs": trainer.epoch, "train_seconds": trainer.train_seconds}
    return Trained(
        facts=facts,
        dataset=dataset,
        steps=steps,
        steps_per_epoch=trainer.model.steps_per_epoch,
        validate_every=trainer.validate_every,
        model=model,
    )


def _trainer(job: Job, data: TrainingData) -> Trainer:
    model = find_model(job.recipe.model, job.recipe.code)
    needed = model.memory(model.Params.parse(job.recipe.params), data)
    if job.device == "cpu":
        require_memory(needed, "this training", "lower embedding_dim or layers")
    return Trainer(job.recipe, data, job.device, validate_every=job.validate_every)


def _validated(job: Job) -> tuple[Trainer, Validation, dict[str, Tensor]]:
    """With the chosen validation, and its weights."""
    trainer = _trainer(job, job.dataset.training)
    for result in trainer.run(lambda: trainer.step == job.steps):
        if result is trainer.best:
            log.info(f"epoch {result.epoch:>4}  {scores_text(result.scores)}")
    if job.steps:  # an export has chosen its step already
        return trainer, result, trainer.model.weights_copy()
    assert trainer.best is not None
    return trainer, trainer.best, trainer.best_weights


def _note_missing_details(job: Job, data: TrainingData) -> None:
    if not isinstance(data, Interactions):
        return
    parts = [params for _, params in configurations(job.recipe.model, job.recipe.params)]
    if lost := sorted({name for name in idle_weighting(data) for part in parts if part.get(name)}):
        log.warning(f"This data lacks the times or weights that {' and '.join(lost)} acted on")

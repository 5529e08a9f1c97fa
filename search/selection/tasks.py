"""What selection asks of a worker. Each takes the data and the device last."""

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import safetensors.torch
from torch import Tensor

from search.storage.trial import NO_TRIAL, Trial
from trainables.data.dataset import Dataset, TrainingData
from trainables.evaluation.metrics import Metric
from trainables.model import Model
from trainables.models import BLEND
from trainables.training.blend import Blend, Member
from trainables.training.blend_weights import choose_weights
from trainables.training.final import Final, finalise
from trainables.training.served import Served, give_back
from trainables.training.trainer import Recipe, Trainer

SCORE = "score"


def rerun(recipe: Recipe, steps: int, data: TrainingData, device: str) -> bytes:
    """The weights after so many steps, with their validation score among the file's notes."""
    trainer = Trainer(recipe, data, device)
    trainer.train(steps)
    score = trainer.validate().score
    return safetensors.torch.save(trainer.best_weights, {SCORE: repr(score)})


def final(
    recipe: Recipe,
    weights: bytes | None,
    steps: int,
    dataset: Dataset,
    device: str,
    **options: Any,
) -> Final:
    return finalise(recipe, dataset, weights=_load(weights), steps=steps, device=device, **options)


def point(
    recipe: Recipe,
    weights: bytes | None,
    steps: int,
    dataset: Dataset,
    device: str,
    *,
    retrain: bool,
    **options: Any,
) -> Final:
    """The test of a grid's point. With `retrain`, its weights are gone."""
    weights = rerun(recipe, steps, dataset.training, device) if retrain else weights
    return final(recipe, weights, steps, dataset, device, **options)


def serve(
    recipe: Recipe,
    weights: bytes | None,
    steps: int,
    dataset: Dataset,
    device: str,
    **options: Any,
) -> Served:
    return give_back(recipe, dataset, weights=_load(weights), steps=steps, device=device, **options)


def blend(
    members: Sequence[tuple[Trial, Recipe, bytes | None]], data: TrainingData, device: str
) -> tuple[Trial, bytes] | None:
    """The blend of these trials and its weights, unless the first does best alone."""
    started, (_, first, _) = time.perf_counter(), members[0]
    threads = max(trial.threads for trial, _, _ in members)
    models: list[Model] = []
    for _, recipe, weights in members:
        models.append(recipe.build(data, device))
        models[-1].load_state_dict(_load(weights))
    metric = Metric.parse(models[0].task, first.metric)
    scorers = [model.scorer() for model in models]
    shares = choose_weights(scorers, data, metric, models[0].device)
    trials = (trial for trial, _, _ in members)
    chosen = [one for one in zip(trials, models, shares, strict=True) if one[2]]
    if len(chosen) < 2:
        return None
    parts = [
        Member(
            model=r.model,
            weight=share,
            epochs=r.result.step / m.steps_per_epoch,
            params=r.params,
            threads=r.threads if r.seeded and r.threads != threads else None,
        )
        for r, m, share in chosen
    ]
    params = {"members": [part.model_dump() for part in parts]}
    trainer = Trainer(replace(first, model=BLEND, params=params), data, device)
    assert isinstance(trainer.model, Blend)
    for member, (_, model, _) in zip(trainer.model.models, chosen, strict=True):
        member.load_state_dict(model.state_dict())
    seconds = sum(trial.result.train_seconds for trial, _, _ in chosen)
    trainer.adopt(trainer.model.state_dict(), trainer.last_step, seconds)
    # A training-free member's scorer is its whole fit, and so is not made again.
    best = trainer.validate(trainer.model.mix(list(compress(scorers, shares))))
    fitting = sum(trial.closing_seconds for trial, _, _ in chosen if not trial.seeded)
    trial = Trial(
        number=NO_TRIAL,
        model=BLEND,
        params=params,
        origin=BLEND,
        seeded=any(trial.seeded for trial, _, _ in chosen),
        state="complete",
        reason="epochs",
        best=best,
        seconds=time.perf_counter() - started,
        closing_seconds=trainer.closing_seconds() + fitting,
        threads=threads,
        device=device,
    )
    return trial, safetensors.torch.save(trainer.best_weights)


def _load(weights: bytes | None) -> dict[str, Tensor]:
    return safetensors.torch.load(weights) if weights else {}

"""A trial's work, as a series of reports."""

import time
from collections.abc import Iterator

import safetensors.torch
import torch

from search.config.budget import MARGIN
from search.execution.watchdog import patience_for, watched
from search.tuning.messages import TrialReport, TrialSpec
from trainables import runtime
from trainables.data.dataset import TrainingData
from trainables.training.trainer import Trainer

# A report costs milliseconds, so quick validations are sent together.
_SLICE_SECONDS = 1.0
# A checkpoint holds five copies of the weights, and is sent and written at about 200 MB a second.
_SAVE_SECONDS_A_BYTE = 5 / 200e6
# Under `--time` a leader may be stopped at any moment, so it gives this share to checkpoints.
_SAVING_SHARE, _SOONEST_SECONDS = 0.03, 2.0


def train_in_slices(job: TrialSpec, data: TrainingData, device: str) -> Iterator[TrialReport]:
    """A report's `seconds` are those that a checkpoint had already cost."""
    runtime.configure(job.threads)
    # The random state of one kind of device means nothing to another.
    place, patience = f"device/{device}", patience_for(job.recipe, data, job.budget)
    with watched(patience):
        trainer = _prepared(job, data, device, place)
    earlier = trainer.curve[-1][2] if trainer.curve else 0.0
    latest = min(job.deadline, time.time() + job.allowance - earlier)
    sent, sent_step = 0, 0
    sent_at = saved_at = time.time()
    save_seconds = _SAVE_SECONDS_A_BYTE * sum(w.nbytes for w in trainer.model.parameters())
    soon = max(_SOONEST_SECONDS, save_seconds / _SAVING_SHARE)

    def out_of_time() -> bool:
        export = job.budget.export_seconds(trainer.train_seconds, trainer.closing_seconds())
        own = job.budget.end - MARGIN * export
        return time.time() + trainer.validation_seconds() + save_seconds >= min(latest, own)

    def checkpoint_due() -> bool:
        leads = job.budget.timed and trainer.best and trainer.best.score >= job.to_lead
        waited = time.time() - saved_at
        return waited >= job.budget.checkpoint_every or bool(leads and waited >= soon)

    def report_due() -> bool:
        return time.time() - sent_at > _SLICE_SECONDS or checkpoint_due()

    ended = None
    while not ended:
        with watched(patience):
            validated = trainer.advance(out_of_time, report_due)
        if validated:
            ended = trainer.ended
            if job.pruner and not ended:
                ended = job.pruner.why_stop(trainer.curve)
        if not (ended or report_due()):
            continue
        checkpoint = None
        # One that time cuts short goes on from here if the search is extended.
        if trainer.optimizer and (ended == "cut" or (not ended and checkpoint_due())):
            checkpoint = safetensors.torch.save(trainer.checkpoint() | {place: torch.zeros(1)})
        best = trainer.best
        wanted = best and best.step > sent_step and best.score >= job.to_keep
        yield TrialReport(
            curve=trainer.curve[sent:],
            offset=sent,
            best=best,
            weights=safetensors.torch.save(trainer.best_weights) if wanted else None,
            checkpoint=checkpoint,
            seconds=earlier,
            closing_seconds=trainer.closing_seconds(),
            validate_every=trainer.validate_every,
            ended=ended,
        )
        sent, sent_step, sent_at = len(trainer.curve), best.step if best else 0, time.time()
        if checkpoint:
            saved_at = sent_at


def _prepared(job: TrialSpec, data: TrainingData, device: str, place: str) -> Trainer:
    trainer = Trainer(job.recipe, data, device)
    saved = safetensors.torch.load(job.checkpoint) if job.checkpoint else {}
    if place in saved:
        trainer.restore(saved)
        if job.outdated:
            trainer.forget_validations()
    elif job.trained:
        weights, result = job.trained
        trainer.adopt(safetensors.torch.load(weights), result.step, result.train_seconds)
    return trainer

"""A trial's work, as a series of reports."""

import time
from collections.abc import Iterator

import safetensors.torch
import torch

from search.budget import MARGIN
from search.messages import Assignment, Progress
from trainables import runtime
from trainables.data.parts import TrainingData
from trainables.trainer import Trainer

# A report costs milliseconds, so quick validations are sent together.
_SLICE_SECONDS = 1.0


def train_in_slices(job: Assignment, data: TrainingData, device: str) -> Iterator[Progress]:
    """A report's `seconds` are those that a checkpoint had already cost."""
    runtime.configure(job.threads)
    trainer = Trainer(job.recipe, data, device)
    saved = safetensors.torch.load(job.checkpoint) if job.checkpoint else {}
    # The random state of one kind of device means nothing to another.
    if (place := f"device/{device}") in saved:
        trainer.restore(saved)
    del saved
    earlier = trainer.curve[-1][2] if trainer.curve else 0.0
    latest = min(job.deadline, time.time() + job.allowance - earlier)
    sent, sent_step, sent_at = 0, 0, time.time()
    checkpoint_at = sent_at + job.budget.checkpoint_every

    def out_of_time() -> bool:
        final = job.budget.final_seconds(trainer.train_seconds, trainer.closing_seconds())
        own = job.budget.end - MARGIN * final
        return time.time() + trainer.validation_seconds() >= min(latest, own)

    def checkpoint_due() -> bool:
        return time.time() >= checkpoint_at

    ended = None
    while not ended:
        if trainer.advance(out_of_time, checkpoint_due):
            ended = trainer.ended
            if job.yardstick and not ended:
                ended = job.yardstick.why_stop(trainer.curve)
        checkpoint = None
        if not ended and checkpoint_due():
            checkpoint = safetensors.torch.save(trainer.checkpoint() | {place: torch.zeros(1)})
        if not (ended or checkpoint or time.time() - sent_at > _SLICE_SECONDS):
            continue
        best = trainer.best
        wanted = best and best.step > sent_step and best.score >= job.to_keep
        yield Progress(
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
            checkpoint_at = sent_at + job.budget.checkpoint_every

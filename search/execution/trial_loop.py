"""A trial's work, as a series of reports. It needs no Ray."""

from collections.abc import Iterator
from dataclasses import replace

import safetensors.torch
import torch

from search.config import policy
from search.execution.watchdog import failure_of, watched
from search.tuning.messages import TrialReport, TrialSpec
from trainables.data.dataset import TrainingData
from trainables.training.trainer import Trainer

# A report costs milliseconds, so quick validations are sent together.
_REPORT_SECONDS = 1.0
# A checkpoint holds five copies of the weights, and is sent and written at about 200 MB a second.
_SAVE_SECONDS_A_BYTE = 5 / 200e6
# Not even a leading trial is saved more often than this.
_SOONEST_SAVE_SECONDS = 2.0


def run_trial(spec: TrialSpec, data: TrainingData, device: str) -> Iterator[TrialReport]:
    """A failure is a report too: raised, it would cost the worker."""
    clock, seconds = spec.time_limit.budget.clock, 0.0
    reports = _train(spec, data, device)
    while True:
        resumed = clock()
        try:
            report = next(reports)
        except (Exception, SystemExit) as error:
            report = TrialReport(seconds=0, error=failure_of(error))
        seconds += clock() - resumed
        yield replace(report, seconds=report.seconds + seconds, device=device)
        if report.ended or report.error:
            return


def _train(spec: TrialSpec, data: TrainingData, device: str) -> Iterator[TrialReport]:
    """A report's `seconds` are those that a checkpoint had already cost."""
    budget = spec.time_limit.budget
    clock = budget.clock
    # The random state of one kind of device means nothing to another.
    device_key = f"device/{device}"
    with watched(spec.longest_call):
        trainer = _prepared(spec, data, device, device_key)
    earlier = trainer.curve[-1][2] if trainer.curve else 0.0
    sent, sent_step = 0, 0
    sent_at = saved_at = clock()
    began = sent_at - earlier
    save_seconds = _SAVE_SECONDS_A_BYTE * sum(w.nbytes for w in trainer.model.parameters())
    soon = max(_SOONEST_SAVE_SECONDS, save_seconds / policy.CHECKPOINT_SHARE)

    def out_of_time() -> bool:
        return spec.time_limit.is_reached(trainer, began, save_seconds)

    def checkpoint_due() -> bool:
        leads = budget.timed and trainer.best and trainer.best.score >= spec.to_lead
        waited = clock() - saved_at
        return waited >= budget.checkpoint_every or bool(leads and waited >= soon)

    def report_due() -> bool:
        return clock() - sent_at > _REPORT_SECONDS or checkpoint_due()

    ended = None
    while not ended:
        with watched(spec.longest_call):
            if trainer.advance(out_of_time, report_due):
                ended = trainer.ended or spec.pruner.why_stop(trainer.curve)
        if not (ended or report_due()):
            continue
        checkpoint = None
        # One that time cuts short goes on from here if the search is extended.
        if trainer.optimizer and (ended == "cut" or (not ended and checkpoint_due())):
            checkpoint = safetensors.torch.save(trainer.checkpoint() | {device_key: torch.zeros(1)})
        best = trainer.best
        wanted = best and best.step > sent_step and best.score >= spec.to_keep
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
        sent, sent_step, sent_at = len(trainer.curve), best.step if best else 0, clock()
        if checkpoint:
            saved_at = sent_at


def _prepared(spec: TrialSpec, data: TrainingData, device: str, device_key: str) -> Trainer:
    trainer = Trainer(spec.recipe, data, device, clock=spec.time_limit.budget.clock)
    saved = safetensors.torch.load(spec.checkpoint) if spec.checkpoint else {}
    if device_key in saved:
        trainer.restore(saved)
        if spec.outdated:
            trainer.forget_validations()
    elif spec.trained:
        weights, result = spec.trained
        trainer.adopt(safetensors.torch.load(weights), result.step, result.train_seconds)
    return trainer

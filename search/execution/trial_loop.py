"""A trial's work, as a series of reports. It needs no Ray."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pickle import PickleBuffer

import safetensors.torch
import torch

from search.config import policy
from search.execution.watchdog import failure_of, watched
from search.tuning.messages import TrialReport, TrialSpec
from trainables import runtime
from trainables.data.dataset import TrainingData
from trainables.training.scorer_tuning import climb
from trainables.training.trainer import Trainer, Validation

# A report costs milliseconds, so quick validations are sent together.
_REPORT_SECONDS = 1.0
# A checkpoint holds five copies of the weights, and is sent and written at about 200 MB a second.
_COPIES, _SAVED_BYTES_A_SECOND = 5, 200e6
# A dozen stopped runs are kept. With larger checkpoints, only the best of each level is.
_LARGE_BYTES = 400e6
# Not even a leading trial is saved more often than this.
_SOONEST_SAVE_SECONDS = 2.0
# Validations that are paced by their cost lie at least so many steps apart, if a model's own do.
_LEAST_STEPS = 16


def run_trial(spec: TrialSpec, data: TrainingData, device: str) -> Iterator[TrialReport]:
    """A failure is a report too: raised, it would cost the worker."""
    clock, seconds = spec.time_limit.budget.clock, 0.0
    reports = _train(spec, data, device)
    del spec  # it may hold a checkpoint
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
    limit, budget = spec.time_limit, spec.time_limit.budget
    clock = budget.clock
    # The random state of one kind of device means nothing to another.
    device_key = f"device/{device}"
    with watched(spec.longest_call):
        trainer = _prepared(spec, data, device, device_key)
    spec = replace(spec, checkpoint=None)
    earlier = trainer.curve[-1][2] if trainer.curve else trainer.train_seconds
    sent, sent_step = 0, 0
    sent_at = saved_at = clock()
    size = _COPIES * sum(weight.nbytes for weight in trainer.model.parameters())
    save_seconds = size / _SAVED_BYTES_A_SECOND
    if large := size > _LARGE_BYTES:  # building it left gaps in the heap, of several times its size
        runtime.release_memory()
    soon = max(_SOONEST_SAVE_SECONDS, save_seconds / policy.CHECKPOINT_SHARE)

    def out_of_time() -> bool:
        return limit.is_used_up(trainer) or limit.is_reached(trainer, save_seconds)

    def checkpoint_due() -> bool:
        leads = budget.timed and trainer.best and trainer.best.score >= spec.to_lead
        waited = clock() - saved_at
        # Saving a large model as often as a small one would take much of a timed search.
        usual = max(budget.checkpoint_every, soon * (large and budget.timed))
        return waited >= usual or bool(leads and waited >= soon)

    def report_due() -> bool:
        return clock() - sent_at > _REPORT_SECONDS or checkpoint_due()

    due, ended = partial(_validation_is_due, trainer, limit.allowance) if spec.paced else None, None
    while not ended:
        with watched(spec.longest_call):
            if trainer.advance(out_of_time, report_due, due):
                ended = trainer.ended or spec.pruner.why_stop(trainer.curve)
        if not (ended or report_due()):
            continue
        checkpoint, best, tuned, level_score = None, trainer.best, dict[str, float](), None
        if ended == "cut":
            ended = "paused" if limit.is_used_up(trainer) else "time"
        least = max(spec.to_resume, spec.to_confirm) if large else spec.to_resume
        resumable = ended in ("time", "paused") and best and best.score >= least
        if trainer.optimizer and (resumable or (not ended and checkpoint_due())):
            if large:  # its copies would come on top of a step's arrays
                runtime.release_memory()
            checkpoint = safetensors.torch.save(trainer.checkpoint() | {device_key: torch.zeros(1)})
        if ended:
            best, tuned, level_score = _settled(trainer, spec)
        weights = None
        if best and not best.few_users and best.step > sent_step and best.score >= spec.to_keep:
            weights, sent_step = safetensors.torch.save(trainer.best_weights), best.step
        yield TrialReport(
            curve=trainer.curve[sent:],
            offset=sent,
            best=best,
            level_score=level_score,
            tuned=tuned,
            weights=weights,
            checkpoint=PickleBuffer(checkpoint) if checkpoint else None,
            seconds=earlier,
            closing_seconds=trainer.closing_seconds(),
            step_seconds=trainer.step_seconds(),
            validate_every=trainer.validate_every,
            ended=ended,
        )
        sent, sent_at = len(trainer.curve), clock()
        if checkpoint:
            saved_at, checkpoint = sent_at, None


def _validation_is_due(trainer: Trainer, allowance: float) -> bool:
    """Often enough to take its share of the time, and at least half-way through."""
    steps, seconds = trainer.since_validation()
    cost = trainer.validator.seconds(trainer.few_users or trainer.recipe.valid_users)
    halfway = trainer.train_seconds >= allowance / 2 > trainer.train_seconds - seconds
    least = min(trainer.validate_every * trainer.model.steps_per_epoch, _LEAST_STEPS)
    return halfway or (steps >= least and seconds * policy.VALIDATION_SHARE >= cost)


def _settled(trainer: Trainer, spec: TrialSpec) -> tuple[Validation, dict[str, float], float]:
    """Its best validation, the scorer's values that gave it, and its score at its level."""
    best = trainer.best
    assert best is not None
    values = {name: getattr(trainer.model.params, name) for name in spec.in_scorer}
    if values and best.score >= spec.to_tune and (tuned := _tuned(trainer, spec, values)) != values:
        found = trainer.rescore(tuned, best.few_users)
        best, values = (found, tuned) if found.score > best.score else (best, values)
    if best.few_users and best.score > spec.to_confirm:
        with watched(spec.longest_call):
            return trainer.rescore(values), values, best.score
    return best, values, best.score


def _tuned(trainer: Trainer, spec: TrialSpec, start: dict[str, float]) -> dict[str, float]:
    """It tries several values, and so scores each on fewer users than the run's level has."""
    users = trainer.validator.fewer_than(trainer.few_users or trainer.recipe.valid_users)

    def score_at(values: dict[str, float]) -> float:
        return trainer.rescore(values, users).score

    def stop() -> bool:
        return spec.time_limit.is_reached(trainer, trainer.validator.seconds(users))

    return start if stop() else climb(start, score_at(start), spec.in_scorer, score_at, stop)


def _prepared(spec: TrialSpec, data: TrainingData, device: str, device_key: str) -> Trainer:
    clock = spec.time_limit.budget.clock
    trainer = Trainer(spec.recipe, data, device, clock=clock, few_users=spec.few_users)
    saved = safetensors.torch.load(spec.checkpoint) if spec.checkpoint else {}
    if device_key in saved:
        trainer.restore(saved)
        if spec.outdated:
            trainer.forget_validations()
    elif spec.trained:
        weights, result = spec.trained
        trainer.adopt(safetensors.torch.load(weights), result.step, result.train_seconds)
    return trainer

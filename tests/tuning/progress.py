"""Made-up progress for a scheduler."""

from search.selection.cost import CostModel
from search.tuning.messages import TrialReport
from trainables.training.trainer import Validation


def costs(config, store, budget, slots=1):
    return CostModel(
        config=config, budget=budget, store=store, time_to_share=budget.seconds, slots=slots
    )


def curve_of(scores, pace=1.0):
    return [(epoch, score, pace * epoch) for epoch, score in enumerate(scores, start=1)]


def progress(scores, ended=None, train_seconds=0.0, **fields):
    epoch = scores.index(max(scores)) + 1
    best = Validation(
        epoch=epoch, step=epoch, score=max(scores), scores={}, train_seconds=train_seconds
    )
    return TrialReport(
        curve=curve_of(scores), best=best, weights=b"w", seconds=1, ended=ended, **fields
    )


def run(scheduler, scores, ended=None, **fields):
    number, _ = scheduler.start(1)
    record = scheduler.running[number]
    scheduler.report(number, progress(scores, ended, **fields))
    return record


def stored(folder):
    return sorted(file.name.removesuffix(".safetensors") for file in folder.glob("state/*"))

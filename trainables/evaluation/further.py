"""Metrics that are reported beside the objective, each at its own cut-off."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from trainables.data.dataset import Task
from trainables.errors import InputError
from trainables.evaluation.evaluator import Outcome, Scores
from trainables.evaluation.metrics import Metric

# It is a property of all lists together: no user has a value of it, and it is no objective.
_COVERAGE = "coverage@"


def metric_names(task: Task, text: str | None) -> tuple[str, ...]:
    """Those of a list with commas, in their usual spelling."""
    if text is None:
        return ()
    words = [word.strip().lower() for word in text.split(",") if word.strip()]
    if not words:
        raise InputError("--metrics names no metric")
    metrics = ((word, _ranked_by(task, word)) for word in words)
    names = (one.name if is_objective(word) else f"{_COVERAGE}{one.k}" for word, one in metrics)
    return tuple(dict.fromkeys(names))


def is_objective(name: str) -> bool:
    return not name.startswith(_COVERAGE)


def further_scores(
    task: Task, names: Iterable[str], test: Callable[[Metric], Outcome]
) -> tuple[Scores, dict[str, NDArray[np.float64]]]:
    """Each metric's score and, where it has them, its `Outcome.samples`."""
    scores, samples = {}, {}
    for name in names:
        outcome = test(_ranked_by(task, name))
        scores[name] = outcome.scores[name]
        if is_objective(name):
            samples[name] = outcome.samples()
    return scores, samples


def _ranked_by(task: Task, name: str) -> Metric:
    return Metric.parse(task, name.replace(_COVERAGE, "recall@"))

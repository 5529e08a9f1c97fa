"""Scoring held-out users who have no training pair on the list that they would be served."""

import numpy as np
import torch

from trainables.data.dataset import HeldOut, Interactions, Network, Pairs, TrainingData
from trainables.evaluation.evaluator import Evaluator, Outcome, RankingEvaluator, evaluator
from trainables.evaluation.link_lists import link_evaluator
from trainables.evaluation.metrics import Metric
from trainables.scoring import Dot, Scorer
from trainables.trends import fallback_order


def fallback_outcome(
    data: Interactions, held: Pairs, metric: Metric, seen: Pairs
) -> Outcome | None:
    """What the cold users add to any model's scores. None if they are misses, or there are none."""
    if not data.serves_cold_users:
        return None
    users, items = data.trained()
    cold = ~np.pad(users, (0, max(0, int(held[:, 0].max(initial=0)) + 1 - len(users))))
    if not cold[held[:, 0]].any():
        return None
    places = torch.tensor(np.argsort(fallback_order(data))[:, None], dtype=torch.float32)
    evaluate = RankingEvaluator(seen, held, (cold, items), metric, torch.device("cpu"))
    return evaluate(Dot(torch.ones(len(cold), 1), -places))


def served_evaluator(
    data: TrainingData, held: HeldOut, metric: Metric, device: torch.device, seen: Pairs
) -> Evaluator:
    """`evaluator`, with cold users counted as the data asks. Coverage is the model's alone."""
    if isinstance(data, Network):
        return link_evaluator(data, held, metric, device, seen)
    assert isinstance(data, Interactions)
    evaluate = evaluator(data, held, metric, device, seen)
    if (cold := fallback_outcome(data, held.pairs, metric, seen)) is None:
        return evaluate

    def both(scorer: Scorer) -> Outcome:
        # Each is a mean over all held-out users, with 0 for the other's.
        own = evaluate(scorer)
        scores = {
            name: score + (0 if name.startswith("coverage") else cold.scores[name])
            for name, score in own.scores.items()
        }
        return Outcome(
            scores, lambda: own.samples() + cold.samples(), lambda: own.found() + cold.found()
        )

    return both

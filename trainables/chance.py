"""What a test score is worth: what guessing would score, and how much no model could find."""

import numpy as np
import torch
from numpy.typing import NDArray

from trainables.data.parts import HeldOut, Interactions, Network, TrainingData
from trainables.evaluation import JACKKNIFE_GROUPS, findable
from trainables.metrics import Metric

# Random lists are drawn until they hold so many places in all, or each user has had so many.
_PLACES, _LISTS = 5_000_000, 200


def chance(data: TrainingData, held: HeldOut, metric: Metric) -> NDArray[np.float64]:
    """The objective under random scores, as `Outcome.samples` has it. `data` was trained on."""
    formula = metric.formulas()[metric.name]
    if not isinstance(data, Interactions):
        sizes = len(held.pairs), len(held.negatives)
        edges, non_edges = ((torch.arange(size) + 0.5) / size for size in sizes)
        level = formula(edges, non_edges, metric.k).mean().item()
        return np.full(min(JACKKNIFE_GROUPS, *sizes), level)

    users, place, counts = np.unique(held.pairs[:, 0], return_inverse=True, return_counts=True)
    known = data.trained()
    answers = np.bincount(place, findable(held.pairs, known))
    seen = data.merged().train
    had = np.bincount(seen[known[1][seen[:, 1]], 0], minlength=users.max() + 1)
    candidates = torch.tensor(known[1].sum() - had[users])[:, None]
    odds = torch.tensor(answers)[:, None] / candidates.clamp(min=1)
    odds = odds * (torch.arange(metric.k) < candidates)
    rng, lists = torch.Generator().manual_seed(0), min(_LISTS, 1 + _PLACES // odds.numel())
    draws = (torch.bernoulli(odds, generator=rng) for _ in range(lists))
    values = [formula(hits, torch.tensor(counts), metric.k) for hits in draws]
    return torch.stack(values).mean(0).numpy()


def coldness(data: TrainingData, held: HeldOut) -> dict[str, float]:
    """The shares of held-out pairs, and of their users, that `data` gave no way to know."""
    if isinstance(data, Interactions):
        known = data.trained()
        users = np.isin(np.unique(held.pairs[:, 0]), np.flatnonzero(known[0]))
        return {"pairs": 1 - findable(held.pairs, known).mean(), "users": 1 - users.mean()}
    assert isinstance(data, Network)
    linked = np.bincount(data.merged().train.ravel(), minlength=data.nodes) > 0
    if not data.featureless:
        linked |= np.diff(data.features.indptr) > 0
    return {
        "pairs": 1 - linked[held.pairs].all(axis=1).mean(),
        "users": 1 - linked[np.unique(held.pairs)].mean(),
    }


def has_cold_validation(data: TrainingData) -> bool:
    """Whether some user or item has validation pairs and no training pair."""
    return isinstance(data, Interactions) and not all(known.all() for known in data.trained())

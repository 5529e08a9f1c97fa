"""What a test score is worth: what guessing would score, and how much no model could find."""

import numpy as np
import torch
from numpy.typing import NDArray

from trainables.data.dataset import HeldOut, Interactions, Network, Pairs, TrainingData
from trainables.evaluation.cold_users import fallback_outcome
from trainables.evaluation.evaluator import Known, LinkEvaluator, findable
from trainables.evaluation.link_lists import audiences, judged, not_new
from trainables.evaluation.metrics import Metric
from trainables.scoring import Dot
from trainables.training.final import Final

# Random lists are drawn until they hold so many places in all, or each user has had so many.
_PLACES, _LISTS = 5_000_000, 200


def chance(data: TrainingData, held: HeldOut, metric: Metric) -> Final:
    """The test of a model that was trained on `data` and learnt nothing."""
    seen = data.merged().train
    if isinstance(data, Interactions):
        samples = _random_lists(held.pairs, data.trained(), seen, metric)
        if cold := fallback_outcome(data, held.pairs, metric, seen):  # every model gets that much
            samples += cold.samples()
    else:
        assert isinstance(data, Network)
        if not metric.of_lists:
            return _among_links(data, held, metric)
        wanted, seen = judged(data, held.pairs), not_new(seen, data.nodes)
        samples = _random_lists(wanted, audiences(data)[0], seen, metric)
    return Final({metric.name: float(samples.mean())}, samples)


def _random_lists(held: Pairs, known: Known, seen: Pairs, metric: Metric) -> NDArray[np.float64]:
    users, place, counts = np.unique(held[:, 0], return_inverse=True, return_counts=True)
    answers = np.bincount(place, findable(held, known))
    had = np.bincount(seen[known[1][seen[:, 1]], 0], minlength=users.max() + 1)
    candidates = torch.tensor(known[1].sum() - had[users])[:, None]
    odds = torch.tensor(answers)[:, None] / candidates.clamp(min=1)
    odds = odds * (torch.arange(metric.k) < candidates)
    rng, lists = torch.Generator().manual_seed(0), min(_LISTS, 1 + _PLACES // odds.numel())
    draws = (torch.bernoulli(odds, generator=rng) for _ in range(lists))
    formula, wanted = metric.formulas()[metric.name], torch.tensor(counts)
    return torch.stack([formula(hits, wanted, metric.k) for hits in draws]).mean(0).numpy()


def _among_links(data: Network, held: HeldOut, metric: Metric) -> Final:
    """Random scores or, if that does better, a liking for the nodes that have no edge yet.

    Such a node is in the data for its held-out edge, which uniform non-edges give away.
    """
    sizes = len(held.pairs), len(held.negatives)
    edges, non_edges = ((torch.arange(size) + 0.5) / size for size in sizes)
    if held.each:  # every rank among an edge's own non-edges is as likely
        edges, non_edges = torch.arange(held.each + 1.0) - 0.5, torch.arange(held.each + 0.0)
    level = metric.formulas()[metric.name](edges, non_edges, metric.k).mean().item()
    if held.each and metric.name == "ap":
        level = 1 / (1 + held.each)
    cold = data.at_test().isolated()
    vectors = torch.tensor(np.stack([cold, np.ones(data.nodes)], 1))
    liking = LinkEvaluator(held, metric, torch.device("cpu"))(Dot(vectors, vectors.flip(1)))
    if liking.scores["auc"] > 0.5 + 1e-3 and liking.scores[metric.name] > level:
        return Final(liking.scores, liking.samples())
    return Final({metric.name: level}, np.full(len(liking.samples()), level))


def coldness(data: TrainingData, held: HeldOut) -> dict[str, float]:
    """The shares of held-out pairs, and of their users, that `data` gave no way to know."""
    if isinstance(data, Interactions):
        known = data.trained()
        users = np.isin(np.unique(held.pairs[:, 0]), np.flatnonzero(known[0]))
        return {"pairs": 1 - findable(held.pairs, known).mean(), "users": 1 - users.mean()}
    assert isinstance(data, Network)
    linked = ~data.at_test().isolated()
    if not data.featureless:
        linked |= np.diff(data.features.indptr) > 0
    return {
        "pairs": 1 - linked[held.pairs].all(axis=1).mean(),
        "users": 1 - linked[np.unique(held.pairs)].mean(),
    }


def has_cold_validation(data: TrainingData) -> bool:
    """Whether some user or item has validation pairs and no training pair."""
    return isinstance(data, Interactions) and not all(known.all() for known in data.trained())

"""Each node's best new links: which it may be offered, and how good those lists are."""

import numpy as np
import torch

from trainables.data.dataset import HeldOut, Network, Pairs, TrainingData
from trainables.evaluation.evaluator import (
    Evaluator,
    Known,
    LinkEvaluator,
    Outcome,
    RankingEvaluator,
)
from trainables.evaluation.metrics import Metric
from trainables.scoring import Scorer

# Lists of the length that `search.recommend` gives by default.
LIST_METRIC = Metric.parse("link", "recall@10")
# Each ranks all nodes, so on a large graph only so many are judged; or, for an objective, as many
# as make so many pairs, if those are more.
_JUDGED_NODES, _JUDGED_PAIRS = 2000, 4 * 10**8
_SECONDS_A_PAIR = 3e-9


def not_new(edges: Pairs, nodes: int) -> Pairs:
    """The edges in both directions, and each node with itself."""
    loops = np.arange(nodes, dtype=np.int32).repeat(2).reshape(-1, 2)
    return np.concatenate([edges, edges[:, ::-1], loops])


def audiences(data: Network) -> list[Known]:
    """Groups of nodes, each with the nodes that it may be linked to."""
    first = np.arange(data.nodes) < data.left
    return [(first, ~first), (~first, first)] if data.left else [(~first, ~first)]


def judged(data: Network, held: Pairs, *, objective: bool = True) -> Pairs:
    """The nodes whose lists are judged, each with its held-out links. Of two sides, the first."""
    held = np.concatenate([held, held[:, ::-1]])
    nodes = np.unique(held[audiences(data)[0][0][held[:, 0]], 0])
    count = max(_JUDGED_NODES, objective * _JUDGED_PAIRS // data.nodes)
    return held[np.isin(held[:, 0], np.random.default_rng(0).permutation(nodes)[:count])]


def list_evaluator(
    data: Network, wanted: Pairs, metric: Metric, device: torch.device, seen: Pairs
) -> Evaluator:
    """`wanted` is what `judged` gives. No node is offered its edges in `seen`."""
    return RankingEvaluator(not_new(seen, data.nodes), wanted, audiences(data)[0], metric, device)


def link_evaluator(
    data: Network, held: HeldOut, metric: Metric, device: torch.device, seen: Pairs
) -> Evaluator:
    """Lists cost far more than pairs, and so are made only for an objective that needs them."""
    if not metric.of_lists:
        return LinkEvaluator(held, metric, device)
    of_pairs = LinkEvaluator(held, Metric("link", "auc", metric.k), device)
    of_lists = list_evaluator(data, judged(data, held.pairs), metric, device, seen)

    def both(scorer: Scorer) -> Outcome:
        lists = of_lists(scorer)
        return Outcome(lists.scores | of_pairs(scorer).scores, lists.samples)

    return both


def list_seconds(data: TrainingData) -> float:
    """About the least that `tested_lists` takes."""
    nodes = data.nodes if isinstance(data, Network) else 0
    return _SECONDS_A_PAIR * min(nodes, _JUDGED_NODES) * nodes


def tested_lists(scorer: Scorer, data: Network, held: Pairs, device: torch.device) -> Outcome:
    """What every test reports beside its objective. The samples are each node's recall."""
    wanted = judged(data, held, objective=False)
    found = list_evaluator(data, wanted, LIST_METRIC, device, data.merged().train)(scorer)
    names = (f"{name}@{LIST_METRIC.k}" for name in ("recall", "ndcg", "coverage"))
    return Outcome({name: found.scores[name] for name in names}, found.samples)

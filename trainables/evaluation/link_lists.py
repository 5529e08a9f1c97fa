"""Each node's best new links: which it may be offered, and how good those lists are."""

import numpy as np
import torch
from numpy.typing import NDArray

from trainables.data.dataset import Network, Pairs
from trainables.evaluation.evaluator import Known, RankingEvaluator
from trainables.evaluation.metrics import Metric
from trainables.scoring import Scorer

# Lists of the length that `search.recommend` gives by default.
LIST_METRIC = Metric.parse("recommend", "recall@10")
# Each ranks all nodes, so on a large graph only so many are judged.
_JUDGED_NODES = 2000


def not_new(edges: Pairs, nodes: int) -> Pairs:
    """The edges in both directions, and each node with itself."""
    loops = np.arange(nodes, dtype=np.int32).repeat(2).reshape(-1, 2)
    return np.concatenate([edges, edges[:, ::-1], loops])


def audiences(data: Network) -> list[Known]:
    """Groups of nodes, each with the nodes that it may be linked to."""
    first = np.arange(data.nodes) < data.left
    return [(first, ~first), (~first, first)] if data.left else [(~first, ~first)]


def list_recalls(
    scorer: Scorer, data: Network, held: Pairs, device: torch.device
) -> NDArray[np.float64]:
    """For each node with held-out edges, the share in its list. Of two sides, for the first."""
    known = audiences(data)[0]
    held = np.concatenate([held, held[:, ::-1]])
    nodes = np.unique(held[known[0][held[:, 0]], 0])
    judged = np.random.default_rng(0).permutation(nodes)[:_JUDGED_NODES]
    seen = not_new(data.merged().train, data.nodes)
    held = held[np.isin(held[:, 0], judged)]
    return RankingEvaluator(seen, held, known, LIST_METRIC, device)(scorer).samples()

"""Metric names and their formulas."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from trainables.data.dataset import Task
from trainables.errors import InputError, unknown

MAX_K = 10_000

# Ranking metrics give a value a user, from the 0/1 `hits` down their list of k items and the number
# of items `held` out for them.


def recall(hits: Tensor, held: Tensor, k: int) -> Tensor:
    return hits.sum(1) / held


def precision(hits: Tensor, held: Tensor, k: int) -> Tensor:
    return hits.mean(1)


def hit_rate(hits: Tensor, held: Tensor, k: int) -> Tensor:
    return hits.amax(1)


def ndcg(hits: Tensor, held: Tensor, k: int) -> Tensor:
    discount = 1 / (_ranks(hits) + 1).log2()
    return hits @ discount / discount.cumsum(0)[held.clamp(max=k) - 1]


def mean_precision(hits: Tensor, held: Tensor, k: int) -> Tensor:
    return (hits * hits.cumsum(1) / _ranks(hits)).sum(1) / held.clamp(max=k)


def reciprocal_rank(hits: Tensor, held: Tensor, k: int) -> Tensor:
    return (hits / _ranks(hits)).amax(1)


def _ranks(hits: Tensor) -> Tensor:
    return torch.arange(1, hits.shape[1] + 1, dtype=hits.dtype, device=hits.device)


# Link metrics give a value an edge, from the raw scores of edges and of non-edges, both ascending.
# Where each edge has non-edges of its own, both have a row for each edge.


def auc(positive: Tensor, negative: Tensor, k: int) -> Tensor:
    """The share of non-edges that an edge outscores, a tie counting half."""
    return 1 - _above(positive, negative) / negative.shape[-1]


def average_precision(positive: Tensor, negative: Tensor, k: int) -> Tensor:
    """Against the non-edges of all edges."""
    edges, non_edges = (side.flatten().sort().values for side in (positive, negative))
    found = _at_least(positive, edges)
    return found / (found + _at_least(positive, non_edges))


def hits(positive: Tensor, negative: Tensor, k: int) -> Tensor:
    """Whether an edge outscores the k-th best non-edge, as in the Open Graph Benchmark.

    Among non-edges of its own, a tie counts half, as in HeaRT.
    """
    if negative.ndim > 1:
        return (_above(positive, negative) + 1 <= k).double()
    return (_at_least(positive, negative) < k).double()


def link_reciprocal_rank(positive: Tensor, negative: Tensor, k: int) -> Tensor:
    return 1 / (1 + _above(positive, negative))


def _at_least(scores: Tensor, others: Tensor) -> Tensor:
    return (others.shape[-1] - torch.searchsorted(others, scores)).double()


def _above(scores: Tensor, others: Tensor) -> Tensor:
    strictly = others.shape[-1] - torch.searchsorted(others, scores, right=True)
    return (strictly + _at_least(scores, others)) / 2


Formula = Callable[[Tensor, Tensor, int], Tensor]
FORMULAS: dict[Task, dict[str, Formula]] = {
    "recommend": {
        "recall@k": recall,
        "ndcg@k": ndcg,
        "precision@k": precision,
        "hit@k": hit_rate,
        "map@k": mean_precision,
        "mrr@k": reciprocal_rank,
    },
    "link": {"auc": auc, "ap": average_precision, "hits@k": hits, "mrr": link_reciprocal_rank},
}
# A link model's lists are scored as a recommender's are, but for it `hit@k` means `hits@k`.
_NODE_LISTS = {name: f for name, f in FORMULAS["recommend"].items() if name != "hit@k"}
DEFAULTS: dict[Task, str] = {"recommend": "recall@20", "link": "auc"}
_OTHER_NAMES: dict[Task, dict[str, str]] = {
    "recommend": dict.fromkeys(["hr", "hits", "hitrate", "hit_rate", "hit-rate"], "hit"),
    "link": {"hit": "hits", "average_precision": "ap"},
}


@dataclass(frozen=True)
class Metric:
    """The objective. The task's other metrics are reported beside it, at the same k or at 20."""

    task: Task
    name: str
    k: int

    @classmethod
    def parse(cls, task: Task, text: str | None = None) -> "Metric":
        text = DEFAULTS[task] if text is None else text
        family, at, k = text.strip().lower().partition("@")
        family = _OTHER_NAMES[task].get(family, family)
        if at and not (k.isdecimal() and len(k) < 10 and 1 <= int(k) <= MAX_K):
            raise InputError(f"in metric {text!r}, k must be a whole number from 1 to {MAX_K:,}")
        metric = cls(task, f"{family}@{int(k)}" if at else family, int(k) if at else 20)
        if metric.name not in (known := metric._named(FORMULAS[task] | _NODE_LISTS)):
            raise unknown("metric", text, known)
        return metric

    @property
    def of_lists(self) -> bool:
        """Whether it scores a list for each user or node, and not edges against non-edges."""
        return self.name not in self._named(FORMULAS["link"])

    def formulas(self) -> dict[str, Formula]:
        """Its own, and those of its kind."""
        of_nodes = self.task == "link" and self.of_lists
        return self._named(_NODE_LISTS if of_nodes else FORMULAS[self.task])

    def _named(self, formulas: dict[str, Formula]) -> dict[str, Formula]:
        return {name.replace("@k", f"@{self.k}"): f for name, f in formulas.items()}

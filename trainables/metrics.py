"""Metric names and their formulas."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from trainables.data.parts import Task
from trainables.errors import InputError, unknown

MAX_K = 10_000


def recall(hits: Tensor, held: Tensor) -> Tensor:
    """Per user, from 0/1 `hits` down their list and the number of items `held` out for them."""
    return hits.sum(1) / held


def ndcg(hits: Tensor, held: Tensor) -> Tensor:
    k = hits.shape[1]
    discount = 1 / torch.arange(2, k + 2, dtype=hits.dtype, device=hits.device).log2()
    return hits @ discount / discount.cumsum(0)[held.clamp(max=k) - 1]


def auc(positive: Tensor, negative: Tensor) -> Tensor:
    """The chance that an edge outscores a non-edge, a tie counting half. Takes raw scores."""
    ordered = negative.sort().values
    wins = torch.searchsorted(ordered, positive) + torch.searchsorted(ordered, positive, right=True)
    return wins.double().mean() / (2 * len(negative))


FORMULAS: dict[Task, dict[str, Callable[[Tensor, Tensor], Tensor]]] = {
    "recommend": {"recall@k": recall, "ndcg@k": ndcg},
    "link": {"auc": auc},
}
DEFAULTS: dict[Task, str] = {"recommend": "recall@20", "link": "auc"}


@dataclass(frozen=True)
class Metric:
    """The objective. The task's other metrics are reported beside it, at the same k."""

    task: Task
    name: str
    k: int

    @classmethod
    def parse(cls, task: Task, text: str | None = None) -> "Metric":
        text = DEFAULTS[task] if text is None else text
        family, at, k = text.strip().lower().partition("@")
        if at and not (k.isdecimal() and len(k) < 10 and 1 <= int(k) <= MAX_K):
            raise InputError(f"in metric {text!r}, k must be a whole number from 1 to {MAX_K:,}")
        metric = cls(task, f"{family}@{int(k)}" if at else family, int(k) if at else 20)
        if metric.name not in metric.formulas():
            raise unknown("metric", text, metric.formulas())
        return metric

    def formulas(self) -> dict[str, Callable[[Tensor, Tensor], Tensor]]:
        return {name.replace("@k", f"@{self.k}"): f for name, f in FORMULAS[self.task].items()}

"""What dot-product recommenders share: sampling, the BPR step and full-ranking evaluation."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from trainables.data.parts import HeldOut, Interactions, Pairs, no_pairs
from trainables.graph import adjacency
from trainables.losses import bpr
from trainables.metrics import Metric
from trainables.model import Model, Scores, timed
from trainables.params import Params
from trainables.ranking import RankingEvaluator
from trainables.sampling import TripleSampler

BatchSize = Annotated[int, Field(ge=1, description="samples in a step")]
Sampling = Annotated[
    Literal["users", "pairs"],
    Field(description="draw `users` uniformly and then one of their items, or all `pairs` in turn"),
]


class RecommenderParams(Params):
    batch_size: BatchSize
    sampling: Sampling
    loss: Annotated[Literal["bpr"], Field(description="the training loss")] = "bpr"


class Recommender(Model):
    """Nodes are the users, then the items. A subclass fills `embedding` and writes `blocks`."""

    task = "recommend"
    steps_between_validations = 16
    # The share of nodes in a batch below which computing their rows alone is the faster way.
    few_rows = 0.25
    # Arrays the size of the embedding table that each layer keeps for the backward pass.
    tables_per_layer = 0

    params: RecommenderParams
    data: Interactions

    def __init__(self, params: RecommenderParams, data: Interactions, rng: torch.Generator) -> None:
        super().__init__(params, data, rng)
        nodes = data.users + data.items
        offset = np.array([0, data.users], np.int32)
        self.graph = adjacency(data.train + offset, nodes, params, self.device)
        self.sampler = TripleSampler(data.train, data.users, data.items, rng)
        self.steps_per_epoch = -(-len(data.train) // params.batch_size)
        self.embedding = nn.Parameter(torch.empty(nodes, params.embedding_dim, device=self.device))

    @classmethod
    def dense_values(cls, params: RecommenderParams, data: Interactions) -> int:
        tables = 14 + cls.tables_per_layer * params.layers
        return (data.users + data.items) * params.embedding_dim * tables

    @abstractmethod
    def blocks(self, rows: Tensor | None) -> list[Tensor]:
        """The final vectors of these distinct nodes, or of all, as blocks of columns."""

    def forward(self) -> Tensor:
        return torch.cat(self.blocks(None), dim=1)

    def batches(self) -> Iterator[Tensor]:
        return self.sampler.epoch(self.params.batch_size, self.params.sampling)

    def backward(self, batch: Tensor) -> Tensor:
        table, drawn = self.embedding.detach(), batch.flatten()
        counts = table.new_zeros(len(table)).index_add_(0, drawn, table.new_ones(len(drawn)))
        rows = None
        # On a GPU, counting the rows would stall the step.
        if counts.is_cpu and counts.count_nonzero() < self.few_rows * len(table):
            rows = counts.nonzero()[:, 0]
            batch = counts.bool().cumsum(0).sub_(1)[batch]
        loss = bpr(self.blocks(rows), batch)
        loss.backward()

        # The penalty is l2 / 2 times the batch's squared layer-0 norms, over the batch size.
        grad, strength = self.embedding.grad, self.params.l2 / batch.shape[1]
        assert grad is not None
        if rows is None:
            grad.addcmul_(table, counts[:, None], value=strength)
        else:
            grad.index_add_(
                0, rows, table.index_select(0, rows).mul_(counts[rows, None] * strength)
            )
        return loss.detach()

    def validator(self, metric: Metric) -> Callable[[], Scores]:
        return self._evaluator(self.data.train, self.data.valid, metric)

    def test(self, held: HeldOut, metric: Metric) -> Scores:
        return self._evaluator(self.data.merged().train, held, metric)()

    def time_validation(self, metric: Metric) -> float:
        """Rank for a few hundred users, and scale that up."""
        pairs = self.data.valid.pairs
        users = np.unique(pairs[:, 0])
        few = users[:512]
        evaluate = self._evaluator(no_pairs(), HeldOut(pairs[pairs[:, 0] <= few[-1]]), metric)
        propagating = timed(self.vectors)
        return propagating + max(0, timed(evaluate) - propagating) * len(users) / len(few)

    def _evaluator(self, seen: Pairs, held: HeldOut, metric: Metric) -> Callable[[], Scores]:
        shape = self.data.users, self.data.items
        evaluate = RankingEvaluator(seen, held.pairs, shape, metric, self.device)
        return lambda: evaluate(*self.vectors().split(list(shape)))

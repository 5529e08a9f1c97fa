"""What link predictors share: targets, negatives, the dot-product decoder and its loss."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from trainables.data.dataset import Network, keys_of
from trainables.evaluation.evaluator import as_columns
from trainables.graph import adjacency
from trainables.losses import link_loss
from trainables.model import Learner
from trainables.params import GraphParams, Params, Range
from trainables.sampling import NonEdgeSampler
from trainables.scoring import Dot, Scorer
from trainables.sparse import SparseMatrix


class LinkParams(GraphParams):
    masking: Annotated[
        float,
        Field(
            ge=0,
            lt=1,
            description="share of edges a step hides and predicts; 0 trains on all and hides none",
        ),
        Range(0.1, 0.7),
    ] = 0.0


class LinkPredictor(Learner):
    """An epoch is one step over training edges, and as many fresh non-edges."""

    task = "link"
    Params: ClassVar[type[Params]] = LinkParams
    # a and b in `D^-a A D^-b`.
    powers = (0.5, 0.5)

    params: LinkParams
    data: Network

    def __init__(self, params: LinkParams, data: Network, rng: torch.Generator) -> None:
        super().__init__(params, data, rng)
        self.graph = adjacency(data.train, data.nodes, params, self.device, self.powers)
        self.edges = as_columns(data.train, self.device)
        # Only training edges are ruled out: sparing the held-out ones would leak them.
        self.sampler = NonEdgeSampler(data.train, data.nodes, rng, data.left)

    @classmethod
    def idle_on(cls, data: Network) -> set[str]:
        # Where each node has one feature of its own, all are equally rare.
        return {"idf"} if data.featureless else set()

    @abstractmethod
    def encode(self, graph: SparseMatrix) -> Tensor:
        """Every node's final vector, by propagating over `graph`."""

    def forward(self) -> Tensor:
        return self.encode(self.graph)

    def scorer(self) -> Scorer:
        vectors = self.vectors()
        return Dot(vectors, vectors)

    def batches(self) -> Iterator[Tensor]:
        yield self.non_edges(self._targets)

    def non_edges(self, count: int) -> Tensor:
        """A step predicts as many edges as this gives, which may be fewer than `count`."""
        return self.sampler.draw(count)

    def loss(self, vectors: Tensor, edges: Tensor, non_edges: Tensor) -> Tensor:
        return link_loss(vectors, edges, non_edges)

    def backward(self, batch: Tensor) -> Tensor:
        graph, edges = self.graph, self.edges
        if self.params.masking or batch.shape[1] < edges.shape[1]:
            order = torch.randperm(edges.shape[1], generator=self.rng, device=self.device)
            edges = edges[:, order[: batch.shape[1]]]
            graph = self._without(order[: self._targets]) if self.params.masking else graph
        vectors = self.encode(graph.thinned(self.params.edge_dropout, self.rng))
        loss = self.loss(vectors, edges, batch)
        loss.backward()
        if self.params.l2:
            for weight in self.parameters():
                if weight.grad is not None:
                    weight.grad.add_(weight.detach(), alpha=self.params.l2)
        return loss.detach()

    @property
    def _targets(self) -> int:
        return max(1, round(self.edges.shape[1] * (self.params.masking or 1)))

    def _without(self, targets: Tensor) -> SparseMatrix:
        """The graph as it would be had these edges never been in it."""
        graph, (rows, edge) = self.graph, self._entries
        kept = graph.values.new_ones(self.edges.shape[1] + 1).index_fill_(0, targets, 0)[edge]
        degrees = kept.new_zeros(self.data.nodes).index_add_(0, rows, kept).clamp_(min=1)
        left, right = (degrees**-power for power in self.powers)
        values = kept * left[rows] * right[graph.pattern.columns]
        return SparseMatrix(graph.pattern, values, graph.backend, graph.symmetric)

    @cached_property
    def _entries(self) -> tuple[Tensor, Tensor]:
        """For each entry of the graph its row, and its edge: one past the last for a self-loop."""
        rows, columns = self.graph.pattern.rows, self.graph.pattern.columns
        ends = np.sort(torch.stack([rows, columns], 1).cpu().numpy(), axis=1)
        edge = np.searchsorted(keys_of(self.data.train), keys_of(ends))
        edge[ends[:, 0] == ends[:, 1]] = len(self.data.train)
        return rows.long(), torch.from_numpy(edge).to(self.device)

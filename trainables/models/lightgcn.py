"""LightGCN: He et al. 2020, arXiv 2002.02126."""

from typing import Annotated, Any

import torch
from torch import Tensor, nn

from trainables import params as p
from trainables.data.parts import Interactions
from trainables.dropout import dropout
from trainables.params import Choice, Range
from trainables.recommender import BatchSize, Recommender, RecommenderParams, Sampling
from trainables.sparse import SparseMatrix, pick


class LightGCNParams(RecommenderParams):
    embedding_dim: Annotated[p.EmbeddingDim, Choice((32, 64, 128, 256))] = 64
    layers: Annotated[p.Layers, Range(1, 4)] = 3
    l2: Annotated[p.L2, Range(1e-5, 1e-2, log=True)] = 1e-4
    dropout: Annotated[p.Dropout, Range(0, 0.5)] = 0.0
    edge_dropout: Annotated[p.EdgeDropout, Range(0, 0.5)] = 0.0
    self_loops: Annotated[p.SelfLoops, Choice((False, True))] = False
    lr: Annotated[p.LearningRate, Range(5e-3, 5e-2, log=True)] = 1e-3
    batch_size: Annotated[BatchSize, Choice((4096, 8192, 16384, 32768))] = 2048
    sampling: Annotated[Sampling, Choice(("users", "pairs"))] = "users"
    epochs: p.Epochs = 1000
    patience: p.Patience = 30

    starts = (
        {
            "embedding_dim": 128,
            "layers": 2,
            "l2": 1e-3,
            "dropout": 0.2,
            "lr": 0.02,
            "batch_size": 16384,
        },
        {
            "embedding_dim": 128,
            "layers": 4,
            "l2": 3e-4,
            "lr": 0.03,
            "batch_size": 16384,
            "sampling": "pairs",
        },
    )


class LightGCN(Recommender):
    """`E(k+1) = L E(k)`; the output is the mean of `E(0)` to `E(K)`."""

    Params = LightGCNParams

    def __init__(self, params: LightGCNParams, data: Interactions, rng: torch.Generator) -> None:
        super().__init__(params, data, rng)
        nn.init.normal_(self.embedding, std=0.1, generator=rng)

    def blocks(self, rows: Tensor | None) -> list[Tensor]:
        graph = self.graph.thinned(self.rate(self.params.edge_dropout), self.rng)
        start = dropout(self.embedding, self.rate(self.params.dropout), self.rng)
        if self.params.layers == 0:
            return [pick(start, rows)]
        return [_MeanOfLayers.apply(start, graph, self.params.layers, rows)]


class _MeanOfLayers(torch.autograd.Function):
    """One linear map, by Horner's rule. Its backward is its transpose, so nothing is saved."""

    @staticmethod
    def forward(
        ctx: Any, start: Tensor, graph: SparseMatrix, layers: int, rows: Tensor | None
    ) -> Tensor:
        ctx.graph, ctx.last, ctx.layers, ctx.rows = graph, graph.take(rows), layers, rows
        total = start
        for _ in range(layers - 1):
            total = graph.multiply(total).add_(start)
        return ctx.last.multiply(total).add_(pick(start, rows)).div_(layers + 1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        rows = ctx.rows
        total = grad = grad / (ctx.layers + 1)
        for graph in [ctx.last, *[ctx.graph] * (ctx.layers - 1)]:
            total = graph.transpose().multiply(total)
            total = total.add_(grad) if rows is None else total.index_add_(0, rows, grad)
        return total, None, None, None


MODEL = LightGCN

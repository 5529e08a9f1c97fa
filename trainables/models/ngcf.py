"""NGCF: Wang et al. 2019, arXiv 1905.08108."""

from typing import Annotated, Any

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu_

from trainables import params as p
from trainables.data.parts import Interactions
from trainables.dropout import dropout
from trainables.params import Choice, Range
from trainables.recommender import BatchSize, Recommender, RecommenderParams, Sampling
from trainables.sparse import pick


class NGCFParams(RecommenderParams):
    embedding_dim: Annotated[p.EmbeddingDim, Choice((32, 64, 128))] = 64
    layers: Annotated[p.Layers, Range(1, 3)] = 3
    l2: Annotated[p.L2, Range(1e-5, 5e-2, log=True)] = 1e-5
    dropout: Annotated[p.Dropout, Range(0, 0.6)] = 0.1
    edge_dropout: Annotated[p.EdgeDropout, Range(0, 0.6)] = 0.0
    self_loops: Annotated[p.SelfLoops, Choice((False, True))] = False
    lr: Annotated[p.LearningRate, Range(2e-3, 2e-2, log=True)] = 1e-4
    batch_size: Annotated[BatchSize, Choice((4096, 8192, 16384, 32768))] = 1024
    sampling: Annotated[Sampling, Choice(("users", "pairs"))] = "users"
    epochs: p.Epochs = 400
    patience: p.Patience = 30

    starts = (
        {
            "layers": 1,
            "l2": 1e-2,
            "dropout": 0.3,
            "edge_dropout": 0.3,
            "lr": 5e-3,
            "batch_size": 8192,
        },
        {
            "layers": 2,
            "l2": 1e-3,
            "dropout": 0.2,
            "edge_dropout": 0.3,
            "lr": 1e-2,
            "batch_size": 16384,
        },
    )


class NGCF(Recommender):
    """With `S = L E`, a layer is `LeakyReLU((S + E) W1 + (S * E) W2 + b)`, then dropout.

    The output joins `E(0)` and each layer's result, scaled to unit rows.
    """

    Params = NGCFParams
    few_rows = 0.7

    def __init__(self, params: NGCFParams, data: Interactions, rng: torch.Generator) -> None:
        super().__init__(params, data, rng)
        for side in self.embedding.detach().split([data.users, data.items]):
            nn.init.xavier_uniform_(side, generator=rng)
        self.layers = nn.ModuleList(_Layer(params.embedding_dim, rng) for _ in range(params.layers))

    def blocks(self, rows: Tensor | None) -> list[Tensor]:
        graph = self.graph.thinned(self.rate(self.params.edge_dropout), self.rng)
        state: Tensor = self.embedding
        own = pick(state, rows)
        blocks = [own]
        for depth, layer in enumerate(self.layers, start=1):
            # No layer reads the last one, so only the wanted rows of it are computed.
            last = depth == len(self.layers)
            state = layer(graph.take(rows) @ state, own) if last else layer(graph @ state, state)
            state = dropout(state, self.rate(self.params.dropout), self.rng)
            own = state if last else pick(state, rows)
            blocks.append(_UnitRows.apply(own))
        return blocks


class _Layer(nn.Module):
    def __init__(self, width: int, rng: torch.Generator) -> None:
        super().__init__()
        self.w1 = nn.Parameter(torch.empty(width, width, device=rng.device))
        self.w2 = nn.Parameter(torch.empty(width, width, device=rng.device))
        self.bias = nn.Parameter(torch.zeros(width, device=rng.device))
        for weight in (self.w1, self.w2):
            nn.init.xavier_uniform_(weight, generator=rng)

    def forward(self, neighbours: Tensor, own: Tensor) -> Tensor:
        mixed = torch.addmm(self.bias, neighbours + own, self.w1).addmm_(neighbours * own, self.w2)
        return leaky_relu_(mixed, 0.2)


class _UnitRows(torch.autograd.Function):
    """`torch.nn.functional.normalize`, in a third of the passes over memory."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        scale = torch.linalg.vector_norm(x, dim=1, keepdim=True).clamp_(min=1e-12).reciprocal_()
        unit = x * scale
        ctx.save_for_backward(unit, scale)
        return unit

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        unit, scale = ctx.saved_tensors
        along = torch.linalg.vecdot(grad, unit)[:, None]
        return torch.addcmul(grad, unit, along, value=-1).mul_(scale)


MODEL = NGCF

"""LightGCN: He et al. 2020, arXiv 2002.02126."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from trainables import params as p
from trainables.data.dataset import Interactions
from trainables.graph import adjacency
from trainables.params import Choice, GraphParams, Range
from trainables.recommender import Negatives, Recommender, RecommenderParams

Power = Annotated[float, Field(ge=-2, le=2)]

# What the presets share.
_SOFTMAX: dict[str, p.Value] = {
    "embedding_dim": 128,
    "l2": 1e-5,
    "lr": 0.06,
    "lr_halving": 400,
    "adam_beta1": 0.6,
    "batch_size": 32768,
    "sampling": "pairs",
    "loss": "softmax",
    "negatives": 128,
    "negative_groups": 64,
    "receiver_power": 0.6,
    "sender_power": 0.3,
    "own_weight": 0.0,
    "averaging": True,
}
_SPARSE = _SOFTMAX | {"batch_size": 4096, "temperature": 0.2}


class LightGCNParams(RecommenderParams, GraphParams):
    embedding_dim: Annotated[p.EmbeddingDim, Choice((32, 64, 128, 256))] = 64
    layers: Annotated[p.Layers, Range(1, 4)] = 3
    l2: Annotated[p.L2, Range(1e-6, 1e-2, log=True)] = 1e-4
    dropout: Annotated[p.Dropout, Range(0, 0.5)] = 0.0
    edge_dropout: Annotated[p.EdgeDropout, p.PROPAGATING] = 0.0
    self_loops: Annotated[p.SelfLoops, p.PROPAGATING] = False
    negatives: Annotated[Negatives, Choice((128, 512))] = 512
    lr: Annotated[p.LearningRate, Range(5e-3, 0.1, log=True)] = 1e-3
    # At the published rate it stays level for dozens of epochs, more than once.
    patience: p.Patience = 100
    receiver_power: Annotated[
        Power, Field(description="`a` in `D^-a A D^-b`"), Range(0.3, 0.8), p.PROPAGATING
    ] = 0.5
    sender_power: Annotated[
        Power, Field(description="`b` in `D^-a A D^-b`"), Range(0, 0.7), p.PROPAGATING
    ] = 0.5
    own_weight: Annotated[
        float,
        Field(ge=0, description="weight of `E(0)`, each other layer's being 1"),
        Range(0, 2),
        p.Unless("last_layer", True),
    ] = 1.0
    last_layer: Annotated[
        bool, Field(description="the output is `E(K)` alone: LightGCN-single"), p.PROPAGATING
    ] = False

    presets = (
        _SOFTMAX | {"layers": 2, "dropout": 0.15, "temperature": 0.13},
        _SOFTMAX
        | {"l2": 4e-6, "lr": 0.074, "receiver_power": 0.74}
        | {"norm_power": 0.07, "popularity_power": 0.04},
        _SPARSE
        | {"l2": 1.5e-6, "dropout": 0.3, "lr": 0.087, "sender_power": 0.16, "own_weight": 0.14}
        | {"negative_weight": 1.13, "top_focus": 1.4, "norm_power": 0.83, "popularity_power": 0.08},
        _SOFTMAX | {"negatives": 512, "own_weight": 0.14, "top_focus": 0.3, "norm_power": 0.07},
        _SPARSE
        | {"dropout": 0.35, "lr": 0.1, "lr_halving": 100, "receiver_power": 0.55}
        | {"top_focus": 0.9, "norm_power": 0.5, "popularity_power": 0.16},
        # None of those suits a search that is held to `loss=bpr`.
        {
            "embedding_dim": 128,
            "layers": 2,
            "l2": 1e-3,
            "dropout": 0.2,
            "lr": 0.035,
            "batch_size": 16384,
            "averaging": True,
        },
    )


class LightGCN(Recommender):
    """`E(k+1) = L E(k)`; the output is a weighted mean of `E(0)` to `E(K)`, or `E(K)` alone."""

    Params = LightGCNParams
    params: LightGCNParams

    def __init__(self, params: LightGCNParams, data: Interactions, rng: torch.Generator) -> None:
        super().__init__(params, data, rng)
        powers = params.receiver_power, params.sender_power
        self.graph = adjacency(self.edges, self.nodes, params, self.device, powers)
        nn.init.normal_(self.embedding, std=0.1, generator=rng)

    def blocks(self, rows: Tensor | None) -> list[Tensor]:
        graph = self.for_step(self.graph, self.params.edge_dropout)
        start = self.with_dropout(self.embedding, self.params.dropout)
        layers = self.params.layers
        weights = [self.params.own_weight if layers else 1, *[1] * layers]
        if self.params.last_layer:
            weights = [*[0] * layers, 1]
        return [graph.polynomial([weight / sum(weights) for weight in weights], start, rows)]


MODEL = LightGCN

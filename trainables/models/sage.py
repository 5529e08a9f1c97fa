"""GraphSAGE with the mean aggregator: Hamilton et al. 2017, arXiv 1706.02216."""

from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from trainables import params as p
from trainables.data.dataset import Network
from trainables.features import IDF, scaled_features
from trainables.link_predictor import LinkParams, LinkPredictor
from trainables.losses import link_loss
from trainables.ops.dropout import dropout
from trainables.ops.normalize import unit_rows
from trainables.params import Choice, Range
from trainables.sparse import SparseMatrix


class SAGEParams(LinkParams):
    embedding_dim: Annotated[p.EmbeddingDim, Choice((64, 128, 256))] = 128
    layers: Annotated[p.Layers, Field(ge=1), Range(1, 3)] = 2
    l2: Annotated[p.L2, Range(1e-8, 1e-4, log=True)] = 0.0
    dropout: Annotated[p.Dropout, Range(0, 0.85)] = 0.0
    lr: Annotated[p.LearningRate, Range(1e-3, 3e-2, log=True)] = 0.01
    epochs: p.Epochs = 100
    patience: p.Patience = 50
    idf: Annotated[IDF, Choice((False, True))] = False
    scale: Annotated[
        float, Field(gt=0, description="multiplies the scores"), Range(2, 20, log=True)
    ] = 5.0

    presets = (
        {
            "layers": 1,
            "l2": 1e-8,
            "dropout": 0.6,
            "masking": 0.3,
            "lr": 3e-3,
            "idf": True,
        },
    )


class SAGE(LinkPredictor):
    """Each layer is `H W1 + mean(neighbours' H) W2` in unit rows, with ReLU between layers."""

    Params = SAGEParams
    powers = (1.0, 0.0)
    params: SAGEParams

    def __init__(self, params: SAGEParams, data: Network, rng: torch.Generator) -> None:
        super().__init__(params, data, rng)
        features = scaled_features(data.features, idf=params.idf, norm=2)
        self.features = SparseMatrix.from_scipy(features, self.device, params.backend)
        widths = [features.shape[1], *[params.embedding_dim] * params.layers]
        self.weights = nn.ParameterList(
            nn.init.xavier_uniform_(torch.empty(a, 2 * b, device=self.device), generator=rng)
            for a, b in pairwise(widths)
        )

    @classmethod
    def dense_values(cls, params: SAGEParams, data: Network) -> int:
        rows = 14 * data.features.shape[1] + (4 + 8 * params.layers) * data.nodes
        return int(params.embedding_dim * rows + 8 * data.features.nnz)

    def encode(self, graph: SparseMatrix) -> Tensor:
        def joined(both: Tensor) -> Tensor:
            own, others = both.chunk(2, dim=1)
            return own + graph @ others

        rate, (first, *deeper) = self.rate(self.params.dropout), self.weights
        state = joined(self.features.thinned(rate, self.rng) @ first)
        for weight in deeper:
            state = joined(dropout(unit_rows(state.relu_()), rate, self.rng) @ weight)
        return unit_rows(state) * self.params.scale**0.5

    def loss(self, vectors: Tensor, edges: Tensor, non_edges: Tensor) -> Tensor:
        return link_loss(vectors, edges, non_edges, centred=True)


MODEL = SAGE

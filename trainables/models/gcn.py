"""GCN encoder with a dot-product decoder: Kipf and Welling 2016, arXiv 1611.07308."""

from itertools import pairwise
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import diags_array
from torch import Tensor, nn

from trainables import params as p
from trainables.data.parts import Network
from trainables.dropout import dropout
from trainables.link_predictor import LinkPredictor
from trainables.params import Choice, Params, Range
from trainables.sparse import SparseMatrix


class GCNParams(Params):
    embedding_dim: Annotated[p.EmbeddingDim, Choice((32, 64, 128, 256))] = 64
    layers: Annotated[p.Layers, Field(ge=1), Range(1, 3)] = 2
    l2: Annotated[p.L2, Range(1e-8, 1e-4, log=True)] = 0.0
    dropout: Annotated[p.Dropout, Range(0, 0.8)] = 0.0
    edge_dropout: Annotated[p.EdgeDropout, Range(0, 0.8)] = 0.0
    self_loops: Annotated[p.SelfLoops, Choice((False, True))] = True
    lr: Annotated[p.LearningRate, Range(3e-3, 1e-1, log=True)] = 0.01
    epochs: p.Epochs = 100
    patience: p.Patience = 50

    starts = (
        {
            "embedding_dim": 128,
            "layers": 1,
            "l2": 1e-7,
            "dropout": 0.5,
            "edge_dropout": 0.3,
            "lr": 0.02,
        },
    )


class GCN(LinkPredictor):
    """Each layer is `L (dropout(X) W) + b`, with ReLU between; hidden layers are twice as wide."""

    Params = GCNParams

    def __init__(self, params: GCNParams, data: Network, rng: torch.Generator) -> None:
        super().__init__(params, data, rng)
        totals = abs(data.features).sum(axis=1, dtype=np.float64)
        features = diags_array(1 / np.where(totals > 0, totals, 1)) @ data.features
        self.features = SparseMatrix.from_scipy(
            features.sorted_indices(), self.device, params.backend
        )
        size = params.embedding_dim
        widths = [features.shape[1], *[2 * size] * (params.layers - 1), size]
        self.weights = nn.ParameterList(
            nn.init.xavier_uniform_(torch.empty(shape, device=self.device), generator=rng)
            for shape in pairwise(widths)
        )
        self.biases = nn.ParameterList(torch.zeros(n, device=self.device) for n in widths[1:])

    @classmethod
    def dense_values(cls, params: GCNParams, data: Network) -> int:
        rows = 7 * data.features.shape[1] + (2 + 4 * params.layers) * data.nodes
        return int(2 * params.embedding_dim * rows + 8 * data.features.nnz)

    def forward(self) -> Tensor:
        graph = self.graph.thinned(self.rate(self.params.edge_dropout), self.rng)
        rate = self.rate(self.params.dropout)
        (weight, bias), *deeper = zip(self.weights, self.biases, strict=True)
        state = (graph @ (self.features.thinned(rate, self.rng) @ weight)).add_(bias)
        for weight, bias in deeper:
            state = (graph @ (dropout(state.relu_(), rate, self.rng) @ weight)).add_(bias)
        return state


MODEL = GCN

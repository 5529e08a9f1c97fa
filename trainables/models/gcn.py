"""A GCN encoder, by default with a dot product: Kipf and Welling 2016, arXiv 1611.07308."""

import math
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from trainables import params as p
from trainables.data.dataset import Network
from trainables.evaluation.metrics import Metric
from trainables.features import IDF, scaled_features
from trainables.link_predictor import LinkParams, LinkPredictor
from trainables.losses import edge_loss, link_loss, pair_scores
from trainables.ops.decoder import Decoder, Surroundings
from trainables.ops.dropout import dropout
from trainables.ops.normalize import unit_rows
from trainables.ops.paths import path_scorer
from trainables.params import Choice, Only, Range, Value
from trainables.scoring import SHORTLIST, Dot, Scorer, Shortlisted
from trainables.sparse import SparseMatrix

_LINEAR = Only("propagation", "linear")
_SMALLEST_BATCH, _EDGES_A_NODE = 2**14, 4
# With more nodes, lists from a shortlist would take hours, and a search keeps to the dot product.
_MOST_SHORTLISTED = 100_000
_NEAR: dict[str, Value] = {
    "embedding_dim": 128,
    "l2": 3e-6,
    "dropout": 0.4,
    "lr": 0.045,
    "epochs": 300,
    "masking": 0.25,
    "hop_decay": 0.7,
    "propagation": "linear",
    "norm_power": 0.7,
    "scale": 10.0,
}
_FAR = _NEAR | {"layers": 6, "dropout": 0.1, "lr": 0.02, "masking": 0.15, "hop_decay": 1.4}


class GCNParams(LinkParams):
    embedding_dim: Annotated[p.EmbeddingDim, Choice((64, 128, 256, 512))] = 64
    layers: Annotated[p.Layers, Field(ge=1), Range(1, 6)] = 2
    l2: Annotated[p.L2, Range(1e-8, 1e-4, log=True)] = 0.0
    dropout: Annotated[p.Dropout, Range(0, 0.85)] = 0.0
    self_loops: Annotated[p.SelfLoops, Choice((False, True))] = True
    lr: Annotated[p.LearningRate, Range(3e-3, 5e-2, log=True)] = 0.01
    epochs: Annotated[p.Epochs, Choice((100, 300))] = 100
    patience: p.Patience = 50
    idf: Annotated[IDF, Choice((False, True))] = False
    propagation: Annotated[
        Literal["convolve", "linear"],
        Field(description="`convolve` has weights in each layer, `linear` in the first alone"),
        Choice(("convolve", "linear")),
    ] = "convolve"
    row_norm: Annotated[
        bool, Field(description="scale the projected features to unit rows"), _LINEAR
    ] = True
    hop_decay: Annotated[
        float, Field(gt=0, description="each hop's weight over the last"), Range(0.4, 1.5), _LINEAR
    ] = 1.0
    norm_power: Annotated[
        float,
        Field(
            ge=0, le=1, description="the decoder, from 0 for the cosine to 1 for the dot product"
        ),
        Range(0, 1),
        _LINEAR,
    ] = 1.0
    scale: Annotated[
        float, Field(gt=0, description="multiplies the scores"), Range(4, 40, log=True), _LINEAR
    ] = 16.0
    decoder_layers: Annotated[
        int,
        Field(ge=0, le=8, description="hidden layers of an MLP that is added to the dot product"),
        Choice((0, 1)),
    ] = 0
    shared_neighbours: Annotated[
        bool,
        Field(description="add learnt terms for the neighbours that two nodes share"),
        Choice((False, True)),
    ] = False
    hard_share: Annotated[
        float,
        Field(ge=0, le=1, description="share of the non-edges that are the ends of short walks"),
        Choice((0.0, 0.2, 0.5)),
    ] = 0.0
    batch_size: Annotated[
        int, Field(ge=0, description="the most edges that a step predicts; 0 sets no limit")
    ] = 0

    # From benchmarks/link_presets.py.
    presets = (
        _NEAR | {"shared_neighbours": True},
        _FAR | {"shared_neighbours": True},
        _FAR | {"embedding_dim": 64, "decoder_layers": 1},
        {
            "embedding_dim": 256,
            "layers": 5,
            "l2": 1e-8,
            "dropout": 0.75,
            "epochs": 300,
            "masking": 0.5,
            "hop_decay": 0.7,
            "idf": True,
            "propagation": "linear",
        },
        {"l2": 1e-6, "dropout": 0.5, "epochs": 300, "masking": 0.25, "decoder_layers": 1},
    )


class GCN(LinkPredictor):
    """`convolve`: each layer is `L (dropout(X) W) + b`, with ReLU between; hidden layers are twice
    as wide. `linear`: a weighted mean of `H = dropout(X) W`, `L H`, `L^2 H` and so on.
    """

    Params = GCNParams
    params: GCNParams

    def __init__(self, params: GCNParams, data: Network, rng: torch.Generator) -> None:
        super().__init__(params, data, rng)
        self.linear = params.propagation == "linear"
        features = scaled_features(data.features, idf=params.idf, norm=2 if self.linear else 1)
        self.features = SparseMatrix.from_scipy(features, self.device, params.backend)
        size = params.embedding_dim
        widths = [features.shape[1], *[2 * size] * (0 if self.linear else params.layers - 1), size]
        self.weights = nn.ParameterList(
            torch.empty(shape, device=self.device) for shape in pairwise(widths)
        )
        for weight in self.weights:
            if self.linear:  # a random projection: cosines start as those of the features
                nn.init.normal_(weight, std=0.1, generator=rng)
            else:
                nn.init.xavier_uniform_(weight, generator=rng)
        biased = [] if self.linear else widths[1:]
        self.biases = nn.ParameterList(torch.zeros(n, device=self.device) for n in biased)
        self.decoder = Decoder(size, params.decoder_layers, params.shared_neighbours, rng)
        self.is_dot = not (params.decoder_layers or params.shared_neighbours)

    @classmethod
    def dense_values(cls, params: GCNParams, data: Network) -> int:
        rows = 7 * data.features.shape[1] + (2 + 4 * params.layers) * data.nodes
        if params.decoder_layers:  # each pair's rows are copied
            rows += (5 + 2 * params.decoder_layers) * min(
                (params.masking or 1) * len(data.train), params.batch_size or math.inf
            )
        return int(2 * params.embedding_dim * rows + 8 * data.features.nnz)

    @classmethod
    def settings_on(cls, data: Network, metric: Metric, *, once: bool = False) -> dict[str, Value]:
        settings: dict[str, Value] = {}
        # In a dense graph, predicting every edge would cost far more than propagating.
        if len(data.train) > 2 * (most := max(_SMALLEST_BATCH, _EDGES_A_NODE * data.nodes)):
            settings["batch_size"] = most
        if data.nodes > _MOST_SHORTLISTED:
            settings |= {"decoder_layers": 0, "shared_neighbours": False}
        return {} if once else settings

    def encode(self, graph: SparseMatrix) -> Tensor:
        params, rate = self.params, self.rate(self.params.dropout)
        state = self.features.thinned(rate, self.rng) @ self.weights[0]
        if not self.linear:
            state = (graph @ state).add_(self.biases[0])
            for weight, bias in list(zip(self.weights, self.biases, strict=True))[1:]:
                state = (graph @ (dropout(state.relu_(), rate, self.rng) @ weight)).add_(bias)
            return state
        hops = [params.hop_decay**hop for hop in range(params.layers + 1)]
        start = unit_rows(state) if params.row_norm else state
        state = graph.polynomial([hop / sum(hops) for hop in hops], start)
        if params.norm_power == 1:
            return state * params.scale**0.5
        norms = torch.linalg.vector_norm(state, dim=1, keepdim=True).clamp(min=1e-6)
        return state * (params.scale**0.5 * norms ** (params.norm_power - 1))

    def loss(self, vectors: Tensor, edges: Tensor, non_edges: Tensor) -> Tensor:
        if self.is_dot:
            return link_loss(vectors, edges, non_edges, centred=self.linear)
        a, b = torch.cat([edges, non_edges], 1)
        terms = self._surroundings.pooled_terms(a, b) if self.params.shared_neighbours else None
        return edge_loss(
            pair_scores([vectors], a, b) + self.decoder(vectors, a, b, terms), self.linear
        )

    def non_edges(self, count: int) -> Tensor:
        count = min(count, self.params.batch_size or count)
        if not (self.params.hard_share or self.params.shared_neighbours):
            return super().non_edges(count)
        return self._surroundings.draw(count, self.params.hard_share, self.rng)

    def scorer(self) -> Scorer:
        dot = super().scorer()
        if self.is_dot:
            return dot
        assert isinstance(dot, Dot)
        around = self._surroundings

        @torch.no_grad()
        def score(users: Tensor, items: Tensor) -> Tensor:
            terms = around.terms(users, items) if self.params.shared_neighbours else None
            return dot.pairs(users, items) + self.decoder(dot.users, users, items, terms)

        guides, links = [dot, self._by_paths], around.neighbours.links
        return Shortlisted(score, guides, SHORTLIST, links, self.data.left, dot)

    @cached_property
    def _surroundings(self) -> Surroundings:
        return Surroundings(self.data, self.rng.initial_seed(), self.device)

    @cached_property
    def _by_paths(self) -> Scorer:
        return path_scorer(self.data, 1 / np.maximum(self.data.degrees(), 1), self.device)


MODEL = GCN

"""XSimGCL: Yu et al. 2023, arXiv 2209.02544."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from trainables import params as p
from trainables.data.dataset import Interactions
from trainables.graph import adjacency
from trainables.losses import info_nce, without_repeats
from trainables.ops.dropout import dropout, noise_like
from trainables.params import Choice, GraphParams, Range, Unless
from trainables.recommender import Recommender, RecommenderParams
from trainables.sparse import pick

# The contrast is quadratic in the rows that it takes, so it takes no more than the paper's batch.
_CONTRASTED = 2048


class XSimGCLParams(RecommenderParams, GraphParams):
    embedding_dim: Annotated[p.EmbeddingDim, Choice((32, 64, 128))] = 64
    layers: Annotated[p.Layers, Field(ge=1), Range(2, 4)] = 3
    l2: Annotated[p.L2, Range(1e-5, 1e-2, log=True)] = 1e-4
    dropout: Annotated[p.Dropout, Range(0, 0.5)] = 0.0
    lr: Annotated[p.LearningRate, Range(5e-3, 5e-2, log=True)] = 1e-3
    contrast: Annotated[
        float, Field(ge=0, description="weight of the contrastive loss"), Range(2e-3, 0.5, log=True)
    ] = 0.2
    contrast_temperature: Annotated[
        float,
        Field(gt=0, description="its temperature"),
        Range(0.1, 0.5, log=True),
        Unless("contrast", 0),
    ] = 0.15
    noise: Annotated[
        float, Field(ge=0, description="length of the noise in each layer"), Range(0, 0.3)
    ] = 0.2

    presets = (
        {
            "layers": 2,
            "lr": 0.02,
            "batch_size": 16384,
            "contrast": 0.05,
            "noise": 0.1,
            "averaging": True,
        },
    )


class XSimGCL(Recommender):
    """The mean of `E(1)` to `E(K)`, each with noise in training; it is contrasted with `E(1)`."""

    Params = XSimGCLParams
    params: XSimGCLParams

    def __init__(self, params: XSimGCLParams, data: Interactions, rng: torch.Generator) -> None:
        super().__init__(params, data, rng)
        for side in self.embedding.detach().split([data.users, data.items]):
            nn.init.xavier_uniform_(side, generator=rng)
        self.graph = adjacency(self.edges, self.nodes, params, self.device)

    @classmethod
    def dense_values(cls, params: RecommenderParams, data: Interactions) -> int:
        return 3 * super().dense_values(params, data) // 2

    def blocks(self, rows: Tensor | None) -> list[Tensor]:
        return [self._views(rows)[0]]

    def objective(self, rows: Tensor | None, batch: Tensor, shared: Tensor) -> Tensor:
        params, (final, first) = self.params, self._views(rows)
        loss = self.ranking_loss([final], batch, shared)
        pairs = batch[:2]
        if not pairs.is_cpu:  # only a CPU's batches come sorted
            pairs = pairs.index_select(1, (pairs[0] * self.nodes + pairs[1]).argsort())
        spread = pairs[:, :: -(-pairs.shape[1] // _CONTRASTED)]
        sides, places = zip(
            *map(without_repeats, spread, (self.data.users, self.data.items)), strict=True
        )
        views = (view.index_select(0, torch.cat(sides)) for view in (final, first))
        parts = (view.split(list(map(len, sides))) for view in views)
        for one, other, place in zip(*parts, places, strict=True):
            # Only a GPU's list of nodes is padded.
            counted = (
                None if one.is_cpu else torch.arange(len(one), device=one.device) <= place.max()
            )
            contrast = info_nce(
                one, other, params.contrast_temperature, counted, self.product_dtype
            )
            loss = loss + params.contrast * contrast
        return loss

    def _views(self, rows: Tensor | None) -> tuple[Tensor, Tensor]:
        params, layers = self.params, []
        graph = self.for_step(self.graph, params.edge_dropout)
        state = dropout(self.embedding, self.rate(params.dropout), self.rng)
        for _ in range(params.layers):
            state = graph @ state
            if self.rate(params.noise):
                noise = nn.functional.normalize(noise_like(state, self.rng).to(state.dtype))
                state = state.add_(noise.mul_(state.detach().sign()), alpha=params.noise)
            layers.append(pick(state, rows))
        return sum(layers[1:], layers[0]) / params.layers, layers[0]


MODEL = XSimGCL

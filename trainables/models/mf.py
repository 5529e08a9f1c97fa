"""Matrix factorisation: Rendle et al. 2009, arXiv 1205.2618."""

from typing import Annotated

import torch
from torch import Tensor, nn

from trainables import params as p
from trainables.data.dataset import Interactions
from trainables.params import Choice, Range
from trainables.recommender import Recommender, RecommenderParams
from trainables.sparse import pick


class MFParams(RecommenderParams):
    embedding_dim: Annotated[p.EmbeddingDim, Choice((32, 64, 128, 256))] = 64
    l2: Annotated[p.L2, Range(1e-5, 5e-2, log=True)] = 1e-4
    dropout: Annotated[p.Dropout, Range(0, 0.5)] = 0.0
    lr: Annotated[p.LearningRate, Range(3e-3, 5e-2, log=True)] = 1e-3

    presets = (
        {"embedding_dim": 128, "l2": 1e-2, "lr": 0.01, "batch_size": 8192, "averaging": True},
    )


class MF(Recommender):
    """The embeddings are the final vectors."""

    Params = MFParams
    few_rows = 0.7

    def __init__(self, params: MFParams, data: Interactions, rng: torch.Generator) -> None:
        super().__init__(params, data, rng)
        nn.init.normal_(self.embedding, std=0.1, generator=rng)

    def blocks(self, rows: Tensor | None) -> list[Tensor]:
        return [self.with_dropout(pick(self.embedding, rows), self.params.dropout)]


MODEL = MF

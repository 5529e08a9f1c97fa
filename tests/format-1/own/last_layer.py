# last_layer.py
from typing import Annotated

import torch
from pydantic import Field

from trainables.graph import adjacency
from trainables.params import GraphParams, Range
from trainables.recommender import Recommender, RecommenderParams
from trainables.sparse import pick


class LastLayerParams(RecommenderParams, GraphParams):
    lr: Annotated[float, Field(gt=0), Range(1e-3, 1e-1, log=True)] = 0.01
    keep: Annotated[float, Field(description="share of E(0) in each layer"), Range(0, 1)] = 0.2


class LastLayer(Recommender):
    Params = LastLayerParams

    def __init__(self, params, data, rng):
        super().__init__(params, data, rng)
        self.graph = adjacency(self.edges, self.nodes, params, self.device)
        torch.nn.init.normal_(self.embedding, std=0.1, generator=rng)

    def blocks(self, rows):
        """The final vectors of these nodes (users, then items), or of all if `rows` is None."""
        state = self.embedding
        for _ in range(self.params.layers):
            state = torch.lerp(self.graph @ state, self.embedding, self.params.keep)
        return [pick(state, rows)]


MODEL = LastLayer

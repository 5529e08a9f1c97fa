"""Personalised PageRank: how often a walk that keeps restarting at one node is at the other."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from trainables.data.dataset import Network
from trainables.graph import by_degrees, undirected
from trainables.model import Model
from trainables.ops.paths import walk_seconds
from trainables.params import Choice, Params
from trainables.scoring import Computed
from trainables.sparse import SparseMatrix


class PageRankParams(Params):
    damping: Annotated[
        float, Field(gt=0, lt=1, description="the odds that the walk goes on"), Choice((0.5, 0.85))
    ] = 0.85
    steps: Annotated[int, Field(ge=1, le=64, description="the longest walk that counts")] = 12

    presets = ({"damping": 0.5},)


class PageRank(Model):
    task = "link"
    uses_device = False
    Params = PageRankParams
    params: PageRankParams

    @classmethod
    def core_seconds(cls, params: PageRankParams, data: Network) -> float:
        held = len(data.valid.pairs) + len(data.valid.negatives)
        return params.steps * walk_seconds(data, held)

    def scorer(self) -> Computed:
        data, damping = self.data, self.params.damping
        links = by_degrees(undirected(data.train, data.nodes), 0.5, 0.5)
        graph = SparseMatrix.from_scipy(links * damping, self.device)
        root = torch.tensor(np.maximum(data.degrees(), 1) ** 0.5).to(graph.values)

        def columns(nodes: Tensor) -> Tensor:
            total = first = graph.take(nodes).dense().T.contiguous()
            for _ in range(self.params.steps - 1):
                total = graph.multiply(total).add_(first)
            # A walk's odds are those of the symmetric matrix, times the root of its ends' degrees.
            ratio = root[:, None] / root[nodes]
            return total * (ratio + 1 / ratio) * (1 - damping)

        return Computed(columns)


MODEL = PageRank

"""What dot-product recommenders share: sampling, the losses and the L2 penalty."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from trainables.data.dataset import Interactions, Pairs
from trainables.losses import Groups, bpr, sampled_softmax
from trainables.model import Learner
from trainables.negatives import GroupedNegatives
from trainables.params import (
    L2,
    AdamBeta1,
    Averaging,
    Choice,
    Dropout,
    EmbeddingDim,
    InScorer,
    LrHalving,
    Only,
    Params,
    Range,
    TrainedParams,
    Value,
)
from trainables.sampling import TripleSampler
from trainables.scoring import Dot
from trainables.sparse import SparseMatrix
from trainables.weighting import WeightingParams, idle_weighting, pair_weights, starting_half_life

BatchSize = Annotated[int, Field(ge=1, description="samples in a step")]
Sampling = Annotated[
    Literal["users", "pairs"],
    Field(description="draw `users` uniformly and then one of their items, or all `pairs` in turn"),
]
Loss = Annotated[Literal["bpr", "softmax"], Field(description="the training loss")]
_SOFTMAX = Only("loss", "softmax")
Negatives = Annotated[int, Field(ge=1, description="items that a pair is set against"), _SOFTMAX]
NegativeGroups = Annotated[
    int,
    Field(ge=1, le=1024, description="groups of similar users, each with its own `negatives`"),
    _SOFTMAX,
]
Temperature = Annotated[float, Field(gt=0, description="divides the cosines"), _SOFTMAX]
NormPower = Annotated[
    float,
    Field(ge=0, le=1, description="an item ranks by cosine times its norm to this power"),
    _SOFTMAX,
    InScorer(),
]
PopularityPower = Annotated[
    float,
    Field(ge=-1, le=1, description="an item's score is multiplied by its count to this power"),
    InScorer(),
]
NegativeWeight = Annotated[
    float, Field(gt=0, description="of the negatives' term, as in BSL"), _SOFTMAX
]
TopFocus = Annotated[
    float,
    Field(ge=0, description="how much more a pair counts near the top of its list, as in SL@K"),
    _SOFTMAX,
]
Precision = Annotated[
    Literal["float32", "bfloat16"],
    Field(description="of a training step's products; weights and scores stay in float32"),
]


class RecommenderParams(WeightingParams, TrainedParams):
    embedding_dim: Annotated[EmbeddingDim, Choice((32, 64, 128, 256))] = 64
    l2: Annotated[L2, Range(1e-6, 1e-2, log=True)] = 0.0
    dropout: Annotated[Dropout, Range(0, 0.5)] = 0.0
    lr_halving: Annotated[LrHalving, Choice((0, 100, 400))] = 0
    adam_beta1: Annotated[AdamBeta1, Choice((0.6, 0.9))] = 0.9
    # The published forms lack it; no search should.
    averaging: Annotated[Averaging, Choice((True,))] = False
    batch_size: Annotated[BatchSize, Choice((4096, 8192, 16384, 32768))] = 2048
    sampling: Annotated[Sampling, Choice(("users", "pairs"))] = "users"
    loss: Annotated[Loss, Choice(("bpr", "softmax"))] = "bpr"
    negatives: Annotated[Negatives, Choice((128, 512, 2048))] = 512
    negative_groups: Annotated[NegativeGroups, Choice((1, 64))] = 1
    temperature: Annotated[Temperature, Range(0.05, 0.3, log=True)] = 0.1
    norm_power: Annotated[NormPower, Range(0, 1)] = 0.4
    negative_weight: Annotated[NegativeWeight, Range(0.8, 1.4)] = 1.0
    top_focus: Annotated[TopFocus, Range(0, 4)] = 0.0
    popularity_power: Annotated[PopularityPower, Range(-0.08, 0.16)] = 0.0
    precision: Precision = "float32"


class Recommender(Learner):
    """Nodes are the users, then the items. A subclass fills `embedding` and writes `blocks`."""

    task = "recommend"
    Params: ClassVar[type[Params]] = RecommenderParams
    # The share of nodes in a batch below which computing their rows alone is the faster way.
    few_rows = 0.25

    params: RecommenderParams
    data: Interactions

    def __init__(self, params: RecommenderParams, data: Interactions, rng: torch.Generator) -> None:
        super().__init__(params, data, rng)
        self.nodes = data.users + data.items
        weights = pair_weights(params, data)
        self.sampler = TripleSampler(data.train, data.users, data.items, rng, weights)
        self._groups: Groups | None = None
        self._grouped_negatives = None
        if params.loss == "softmax" and params.negative_groups > 1:
            self._grouped_negatives = GroupedNegatives(data, params.negative_groups, rng)
        self.steps_per_epoch = -(-len(data.train) // params.batch_size)
        shape = self.nodes, params.embedding_dim
        self.embedding = nn.Parameter(torch.zeros(shape, device=self.device))

    @property
    def edges(self) -> Pairs:
        """The training pairs, as pairs of nodes."""
        return self.data.train + np.array([0, self.data.users], np.int32)

    @property
    def product_dtype(self) -> torch.dtype:
        """What to multiply in. Outside a training step that is the weights' own type."""
        lowered = self.training and self.params.precision == "bfloat16"
        return torch.bfloat16 if lowered else self.embedding.dtype

    def for_step(self, graph: SparseMatrix, edge_dropout: float) -> SparseMatrix:
        """`graph` as this pass multiplies by it: in training, thinned and in `precision`."""
        return graph.thinned(self.rate(edge_dropout), self.rng).to(self.product_dtype)

    @classmethod
    def dense_values(cls, params: RecommenderParams, data: Interactions) -> int:
        return 14 * (data.users + data.items) * params.embedding_dim

    @classmethod
    def idle_on(cls, data: Interactions) -> set[str]:
        return idle_weighting(data)

    @classmethod
    def starts_on(cls, data: Interactions) -> dict[str, Value]:
        # Longer than the trend's, since a pair that is never drawn teaches nothing.
        return starting_half_life(data, 4)

    @abstractmethod
    def blocks(self, rows: Tensor | None) -> list[Tensor]:
        """The final vectors of these distinct nodes, or of all, as blocks of columns."""

    def forward(self) -> Tensor:
        return torch.cat(self.blocks(None), dim=1)

    def scorer(self) -> Dot:
        users, items = self.vectors().split([self.data.users, self.data.items])
        if self.params.loss == "softmax":
            norms = torch.linalg.vector_norm(items, dim=1, keepdim=True).clamp_(min=1e-12)
            users = nn.functional.normalize(users)
            items = items * (norms / norms.mean()) ** self.params.norm_power / norms
        if power := self.params.popularity_power:
            counts = np.bincount(self.data.train[:, 1], minlength=self.data.items) + 1
            items = items * torch.tensor((counts / counts.mean())[:, None] ** power).to(items)
        return Dot(users, items)

    def steps_between_validations(self) -> int:
        # Ranking a cell costs about a hundredth of what a step spends on a training pair.
        return max(16, self.data.users * self.data.items // (30 * len(self.data.train)))

    def batches(self) -> Iterator[Tensor]:
        params = self.params
        return self.sampler.epoch(params.batch_size, params.sampling, params.loss == "bpr")

    def objective(self, rows: Tensor | None, batch: Tensor, shared: Tensor) -> Tensor:
        """The loss. `batch` and the `shared` negatives are places in `rows`."""
        return self.ranking_loss(self.blocks(rows), batch, shared)

    def ranking_loss(self, blocks: list[Tensor], batch: Tensor, shared: Tensor) -> Tensor:
        params = self.params
        if params.loss == "bpr":
            return bpr(blocks, batch)
        return sampled_softmax(
            blocks,
            batch,
            shared,
            params.temperature,
            self._groups,
            self.data.users,
            self.product_dtype,
            params.negative_weight,
            params.top_focus,
        )

    def _draw_negatives(self, batch: Tensor) -> Tensor:
        """Those of the softmax. How the batch's users share them is kept for `ranking_loss`."""
        if self.params.loss != "softmax":
            return self.sampler.any_items(0)
        if (source := self._grouped_negatives) is None:
            return self.sampler.any_items(self.params.negatives)
        shared, weights = source.draw(self.params.negatives)
        self._groups = Groups(source.group.index_select(0, batch[0]), source.largest, weights.log())
        return shared.flatten()

    def backward(self, batch: Tensor) -> Tensor:
        params, shared = self.params, self._draw_negatives(batch)
        table, drawn = self.embedding.detach(), torch.cat([batch.flatten(), shared])
        counts = table.new_zeros(len(table)).index_add_(0, drawn, table.new_ones(len(drawn)))
        rows = None
        # On a GPU, counting the rows would stall the step.
        if counts.is_cpu and counts.count_nonzero() < self.few_rows * len(table):
            rows = counts.nonzero()[:, 0]
            places = counts.bool().cumsum(0).sub_(1)
            batch, shared = places[batch], places[shared]
        loss = self.objective(rows, batch, shared)
        loss.backward()

        # The penalty is l2 / 2 times the batch's squared layer-0 norms, over the batch size.
        grad, strength = self.embedding.grad, params.l2 / batch.shape[1]
        assert grad is not None
        if rows is None:
            grad.addcmul_(table, counts[:, None], value=strength)
        else:
            grad.index_add_(
                0, rows, table.index_select(0, rows).mul_(counts[rows, None] * strength)
            )
        return loss.detach()

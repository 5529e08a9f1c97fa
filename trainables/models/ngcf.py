"""NGCF: Wang et al. 2019, arXiv 1905.08108."""

from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import leaky_relu_

from trainables import params as p
from trainables.data.dataset import Interactions
from trainables.graph import adjacency
from trainables.ops import dropout
from trainables.ops.normalize import unit_rows
from trainables.params import Choice, GraphParams, Range
from trainables.recommender import BatchSize, Recommender, RecommenderParams
from trainables.sparse import pick

_SLOPE = 0.2
_CHUNK_ROWS = 2048
# The root mean square of a smoothed start.
_START_SPREAD = 0.15
# What the presets share.
_SOFTMAX: dict[str, p.Value] = {
    "embedding_dim": 128,
    "layers": 1,
    "l2": 1e-4,
    "dropout": 0.2,
    "lr": 0.02,
    "lr_halving": 400,
    "adam_beta1": 0.6,
    "batch_size": 32768,
    "sampling": "pairs",
    "loss": "softmax",
    "negatives": 128,
    "negative_groups": 64,
    "smoothing": 4,
    "averaging": True,
}


class NGCFParams(RecommenderParams, GraphParams):
    embedding_dim: Annotated[p.EmbeddingDim, Choice((32, 64, 128))] = 64
    layers: Annotated[p.Layers, Range(1, 3)] = 3
    l2: Annotated[p.L2, Range(1e-5, 5e-2, log=True)] = 1e-5
    dropout: Annotated[p.Dropout, Range(0, 0.6), p.PROPAGATING] = 0.1
    edge_dropout: Annotated[p.EdgeDropout, Range(0, 0.6), p.PROPAGATING] = 0.0
    self_loops: Annotated[p.SelfLoops, p.PROPAGATING] = False
    lr: Annotated[p.LearningRate, Range(2e-3, 2e-2, log=True)] = 1e-4
    batch_size: Annotated[BatchSize, Choice((4096, 8192, 16384, 32768))] = 1024
    epochs: p.Epochs = 400
    smoothing: Annotated[
        int,
        Field(
            ge=0,
            le=32,
            description="times that the starting noise is propagated; 0 is Xavier's start",
        ),
        Choice((0, 4)),
    ] = 0
    transforms: Annotated[
        bool, Field(description="a layer has `W1`, `W2` and `b`; NGCF-f does not"), p.PROPAGATING
    ] = True
    activation: Annotated[
        bool, Field(description="a layer has its LeakyReLU; NGCF-n does not"), p.PROPAGATING
    ] = True

    presets = (
        _SOFTMAX,
        _SOFTMAX
        | {"l2": 2.6e-5, "dropout": 0.3, "batch_size": 8192, "temperature": 0.2}
        | {"norm_power": 0.73, "popularity_power": -0.08},
        _SOFTMAX | {"adam_beta1": 0.9, "norm_power": 0.0, "popularity_power": 0.04},
        _SOFTMAX | {"lr_halving": 100, "negatives": 2048, "popularity_power": 0.04},
        # None of those suits a search that is held to `loss=bpr`.
        {
            "layers": 1,
            "l2": 1e-2,
            "dropout": 0.3,
            "edge_dropout": 0.3,
            "lr": 0.015,
            "batch_size": 8192,
            "averaging": True,
        },
    )


class NGCF(Recommender):
    """With `S = L E`, a layer is `LeakyReLU((S + E) W1 + (S * E) W2 + b)`, then dropout.

    The output joins `E(0)` and each layer's result, scaled to unit rows.
    """

    Params = NGCFParams
    few_rows = 0.7
    params: NGCFParams

    def __init__(self, params: NGCFParams, data: Interactions, rng: torch.Generator) -> None:
        super().__init__(params, data, rng)
        self.graph = adjacency(self.edges, self.nodes, params, self.device)
        for side in self.embedding.detach().split([data.users, data.items]):
            nn.init.xavier_uniform_(side, generator=rng)
        if params.smoothing:
            self._smooth_start(params.smoothing)
        weighted = range(params.layers * params.transforms)
        self.layers = nn.ModuleList(_Layer(params.embedding_dim, rng) for _ in weighted)

    @torch.no_grad()
    def _smooth_start(self, rounds: int) -> None:
        """Neighbours start alike, which independent noise takes most of a training to become."""
        # An even power alone would leave the users unrelated to their items.
        start = self.graph.polynomial([0] * rounds + [1, 1], self.embedding)
        self.embedding.copy_(unit_rows(start) * (_START_SPREAD * start.shape[1] ** 0.5))

    @classmethod
    def dense_values(cls, params: Any, data: Interactions) -> int:
        kept = 6 * params.layers * (data.users + data.items) * params.embedding_dim
        return super().dense_values(params, data) + kept

    def blocks(self, rows: Tensor | None) -> list[Tensor]:
        graph = self.for_step(self.graph, self.params.edge_dropout)
        state: Tensor = self.embedding
        own = pick(state, rows)
        blocks = [own]
        for depth in range(self.params.layers):
            # No layer reads the last one, so only the wanted rows of it are computed.
            last = depth == self.params.layers - 1
            sides = (graph.take(rows) @ state, own) if last else (graph @ state, state)
            state = self._layer(depth, *sides).to(state.dtype)
            own = state if last else pick(state, rows)
            blocks.append(unit_rows(own))
        return blocks

    def _layer(self, depth: int, s: Tensor, e: Tensor) -> Tensor:
        rate, slope = self.rate(self.params.dropout), _SLOPE if self.params.activation else 1.0
        if not self.params.transforms:
            return dropout.dropout(leaky_relu_(s + e + s * e, slope), rate, self.rng)
        inputs = [x.to(self.product_dtype) for x in (s, e, *self.layers[depth].parameters())]
        mask = dropout.dropout_mask(inputs[0], rate, self.rng) if rate else None
        return _Transform.apply(*inputs, mask, slope)


class _Layer(nn.Module):
    """Its parameters are in the order that `_Transform` takes them."""

    def __init__(self, width: int, rng: torch.Generator) -> None:
        super().__init__()
        self.w1 = nn.Parameter(torch.empty(width, width, device=rng.device))
        self.w2 = nn.Parameter(torch.empty(width, width, device=rng.device))
        self.bias = nn.Parameter(torch.zeros(width, device=rng.device))
        for weight in (self.w1, self.w2):
            nn.init.xavier_uniform_(weight, generator=rng)


class _Transform(torch.autograd.Function):
    """A layer's dense half. On a CPU it takes a few rows at a time, so that they stay in cache."""

    @staticmethod
    def forward(
        ctx: Any,
        s: Tensor,
        e: Tensor,
        w1: Tensor,
        w2: Tensor,
        bias: Tensor,
        mask: Tensor | None,
        slope: float,
    ) -> Tensor:
        out = torch.empty_like(s)
        for rows in _chunks(s):
            part = torch.addmm(bias, s[rows] + e[rows], w1, out=out[rows])
            leaky_relu_(part.addmm_(s[rows] * e[rows], w2), slope)
            if mask is not None:
                part *= mask[rows]
        ctx.slope = slope
        ctx.save_for_backward(s, e, w1, w2, mask, out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        s, e, w1, w2, mask, out = ctx.saved_tensors
        grad_s, grad_e = torch.empty_like(s), torch.empty_like(e)
        # A sum over many chunks would lose the later ones in bfloat16.
        full = torch.promote_types(s.dtype, torch.float32)
        grad_w1, grad_w2, grad_bias = (torch.zeros_like(x, dtype=full) for x in (w1, w2, w1[0]))
        for rows in _chunks(s):
            inner = torch.ops.aten.leaky_relu_backward(grad[rows], out[rows], ctx.slope, True)
            if mask is not None:
                inner *= mask[rows]
            grad_bias += inner.sum(0)
            _add_product(grad_w1, (s[rows] + e[rows]).T, inner)
            _add_product(grad_w2, (s[rows] * e[rows]).T, inner)
            by_sum, by_product = inner @ w1.T, inner @ w2.T
            torch.addcmul(by_sum, by_product, e[rows], out=grad_s[rows])
            torch.addcmul(by_sum, by_product, s[rows], out=grad_e[rows])
        return grad_s, grad_e, grad_w1, grad_w2, grad_bias, None, None


def _add_product(total: Tensor, left: Tensor, right: Tensor) -> Tensor:
    return total.addmm_(left, right) if total.dtype == left.dtype else total.add_(left @ right)


def _chunks(x: Tensor) -> list[slice]:
    size = _CHUNK_ROWS * torch.get_num_threads() if x.is_cpu else len(x)
    return [slice(start, start + size) for start in range(0, len(x), size)]


MODEL = NGCF

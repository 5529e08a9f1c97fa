"""Losses over pairs of node vectors. A vector may come as several blocks of columns."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from trainables.backends import csr_tensor
from trainables.sparse import Pattern, SparseMatrix, group


def pair_scores(blocks: Sequence[Tensor], a: Tensor, b: Tensor) -> Tensor:
    """The dot product of each node in `a` with its partner in `b`."""
    if a.is_cpu:
        return _PairScores.apply(a, b, *blocks)
    vectors = torch.cat(list(blocks), dim=1)
    return torch.linalg.vecdot(vectors.index_select(0, a), vectors.index_select(0, b))


def bpr(blocks: Sequence[Tensor], triples: Tensor) -> Tensor:
    """The mean of `softplus(negative - positive)` over columns (user, positive, negative)."""
    positive, negative = pair_scores(blocks, triples[0].repeat(2), triples[1:].flatten()).chunk(2)
    return softplus(negative - positive).mean()


def link_loss(vectors: Tensor, edges: Tensor, non_edges: Tensor) -> Tensor:
    """Binary cross-entropy of the dot-product decoder, on as many non-edges as edges."""
    positive, negative = pair_scores([vectors], *torch.cat([edges, non_edges], dim=1)).chunk(2)
    return softplus(torch.cat([-positive, negative])).mean()


class _PairScores(torch.autograd.Function):
    """The pairs as a sparse matrix, so that no row is ever copied.

    The scores are `Z Z^T` at its entries, and the gradient is one sparse product with `Z`.
    """

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, *blocks: Tensor) -> Tensor:
        nodes = len(blocks[0])
        offsets, ctx.order = group(torch.cat([a, b]), nodes)
        columns = torch.cat([b, a]).int().index_select(0, ctx.order)
        ctx.pattern = Pattern(offsets, columns, nodes)
        ctx.save_for_backward(*blocks)
        zeros = blocks[0].new_zeros(len(columns))
        total = csr_tensor(offsets, columns, zeros, nodes)
        for block in blocks:
            torch.sparse.sampled_addmm(total, block, block.T, out=total)
        return torch.empty_like(zeros).scatter_(0, ctx.order.long(), total.values())[: len(a)]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        pairs = SparseMatrix(ctx.pattern, grad.repeat(2).index_select(0, ctx.order))
        return None, None, *map(pairs.multiply, ctx.saved_tensors)

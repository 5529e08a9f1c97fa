"""Losses over pairs of node vectors. A vector may come as several blocks of columns."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from trainables.ops.backends import csr_tensor
from trainables.ops.normalize import unit_rows
from trainables.sparse import Pattern, SparseMatrix, group, pick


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


def sampled_softmax(
    blocks: Sequence[Tensor], pairs: Tensor, negatives: Tensor, temperature: float
) -> Tensor:
    """Cross-entropy of each pair's item against the shared `negatives`, on cosines."""
    unit = unit_rows(torch.cat(list(blocks), dim=1) if len(blocks) > 1 else blocks[0])
    positive = pair_scores([unit], *pairs) / temperature
    # The sum over negatives is the user's alone. On a GPU, finding those would stall the step.
    users, place = pairs[0].unique(return_inverse=True) if unit.is_cpu else (pairs[0], None)
    chosen = unit.index_select(0, torch.cat([users, negatives]))
    left, right = chosen.split([len(users), len(negatives)])
    others = _LogSumExp.apply(left, right / temperature)
    return softplus(pick(others, place) - positive).mean()


def info_nce(one: Tensor, other: Tensor, temperature: float) -> Tensor:
    """Cross-entropy of finding each row of `one` among the rows of `other`, by cosine."""
    one, other = unit_rows(one), unit_rows(other) / temperature
    return (_LogSumExp.apply(one, other) - torch.linalg.vecdot(one, other)).mean()


def link_loss(vectors: Tensor, edges: Tensor, non_edges: Tensor, centred: bool = False) -> Tensor:
    """Binary cross-entropy of the dot-product decoder, on as many non-edges as edges.

    With `centred` scores, non-edges need only score less than edges, not less than nothing.
    """
    scores = pair_scores([vectors], *torch.cat([edges, non_edges], dim=1))
    positive, negative = (scores - scores.mean() if centred else scores).chunk(2)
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


class _LogSumExp(torch.autograd.Function):
    """`logsumexp(left @ right.T)` by rows, with the large array made once and used in place."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        weights = left @ right.T
        top = weights.amax(1, keepdim=True)
        totals = weights.sub_(top).exp_().sum(1, keepdim=True)
        ctx.save_for_backward(left, right, weights, totals)
        return (totals.log() + top)[:, 0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        left, right, weights, totals = ctx.saved_tensors
        scale = grad[:, None] / totals
        return (weights @ right).mul_(scale), weights.T @ (left * scale)

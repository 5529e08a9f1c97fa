"""Losses over pairs of node vectors."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus


def pair_scores(vectors: Tensor, pairs: Tensor) -> Tensor:
    """The dot product for each column (a, b)."""
    return _Dot.apply(vectors, *pairs, None)


def bpr(vectors: Tensor, triples: Tensor) -> Tensor:
    """The mean of `softplus(negative - positive)` over columns (user, positive, negative)."""
    user, positive, negative = triples
    return softplus(_Dot.apply(vectors, user, negative, positive)).mean()


def link_loss(vectors: Tensor, edges: Tensor, non_edges: Tensor) -> Tensor:
    """Binary cross-entropy of the dot-product decoder."""
    scores = pair_scores(vectors, torch.cat([edges, non_edges], dim=1))
    positive, negative = scores.split([edges.shape[1], non_edges.shape[1]])
    return softplus(torch.cat([-positive, negative])).mean()


class _Dot(torch.autograd.Function):
    """`z[a] . (z[b] - z[minus])`. Autograd would fill one gradient the size of z per look-up."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, a: Tensor, b: Tensor, minus: Tensor | None) -> Tensor:
        left, right = z.index_select(0, a), z.index_select(0, b)
        if minus is not None:
            right -= z.index_select(0, minus)
        ctx.save_for_backward(left, right, a, b, minus)
        ctx.shape = z.shape
        return torch.linalg.vecdot(left, right)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        left, right, a, b, minus = ctx.saved_tensors
        left, right = left.mul_(grad[:, None]), right.mul_(grad[:, None])
        total = grad.new_zeros(ctx.shape).index_add_(0, a, right).index_add_(0, b, left)
        if minus is not None:
            total.index_add_(0, minus, left.neg_())
        return total, None, None, None

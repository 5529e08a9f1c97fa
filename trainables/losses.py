"""Losses over pairs of node vectors. A vector may come as several blocks of columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from trainables.ops.backends import csr_tensor
from trainables.ops.normalize import unit_rows
from trainables.sparse import Pattern, SparseMatrix, group

_LIST_LENGTH = 20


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


@dataclass(frozen=True)
class Groups:
    """How a batch's users share out the negatives of a softmax, in equal runs."""

    # The group of each pair's user.
    of_pairs: Tensor
    # The most users that a group has.
    largest: int
    # A row for each group: the logarithm of how many times each of its negatives counts.
    log_weights: Tensor


def sampled_softmax(
    blocks: Sequence[Tensor],
    pairs: Tensor,
    negatives: Tensor,
    temperature: float,
    groups: Groups | None = None,
    user_count: int | None = None,
    dtype: torch.dtype | None = None,
    negative_weight: float = 1.0,
    top_focus: float = 0.0,
) -> Tensor:
    """Cross-entropy of each pair's item against `negatives`, or its group's, on cosines.

    The users are among the first `user_count` rows. `negative_weight` is that of BSL (Wu et al.
    2024, arXiv 2312.12882). `top_focus` weights pairs as SL@K does (Yang et al. 2025), with the
    user's K-th best score estimated from the sum over the negatives.
    """
    unit = unit_rows(torch.cat(list(blocks), dim=1) if len(blocks) > 1 else blocks[0])
    positive = pair_scores([unit], *pairs) / temperature
    # The sum over negatives is the user's alone, however many pairs they have.
    users, place = _users_by_group(pairs[0], groups, user_count or len(unit))
    chosen = unit.index_select(0, torch.cat([users.flatten(), negatives]))
    sides = chosen.split_with_sizes([users.numel(), len(negatives)])
    left, right = (side.unflatten(0, (len(users), -1)) for side in sides)
    bias = groups.log_weights[:, None] if groups else None
    others = _LogSumExp.apply(left, right / temperature, bias, dtype)
    others = others.flatten().index_select(0, place)
    losses = softplus(others - positive)
    if negative_weight != 1:
        losses = losses + (negative_weight - 1) * others
    if top_focus:
        # Were the sum all from a list of equal scores, this would be the pair's lead over them.
        lead = (positive - others).detach() + math.log(_LIST_LENGTH)
        weights = torch.sigmoid(top_focus * temperature * lead)
        losses = losses * weights / weights.mean()
    return losses.mean()


def _users_by_group(users: Tensor, groups: Groups | None, limit: int) -> tuple[Tensor, Tensor]:
    """A row of distinct users for each group, padded with zeros, and where each of `users` is.

    All of `users` are below `limit`.
    """
    if groups is None:
        present, place = without_repeats(users, limit)
        return present[None], place
    count, group = len(groups.log_weights), groups.of_pairs
    _, rank = without_repeats(group * limit + users, len(users))
    first = rank.new_zeros(count).scatter_reduce_(0, group, rank, "amin", include_self=False)
    rank = rank - first.index_select(0, group)
    width = int(rank.max()) + 1 if users.is_cpu else min(groups.largest, len(users))
    place = group * width + rank
    return users.new_zeros(count * width).scatter_(0, place, users).view(count, width), place


def info_nce(
    one: Tensor,
    other: Tensor,
    temperature: float,
    counted: Tensor | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """Cross-entropy of finding each row of `one` among the rows of `other`, by cosine.

    Rows outside the mask `counted` play no part.
    """
    one, other = unit_rows(one), unit_rows(other) / temperature
    bias = None if counted is None else counted.to(one.dtype).log()
    losses = _LogSumExp.apply(one, other, bias, dtype) - torch.linalg.vecdot(one, other)
    return losses.mean() if counted is None else (losses * counted).sum() / counted.sum()


def without_repeats(nodes: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """The distinct nodes in ascending order, and the place there of each of `nodes`.

    Learning how many there are would stall a GPU, so there zeros fill the list up to the `most`
    that there can be.
    """
    return nodes.unique(return_inverse=True) if nodes.is_cpu else _padded_unique(nodes, most)


def _padded_unique(nodes: Tensor, most: int) -> tuple[Tensor, Tensor]:
    ordered, order = nodes.sort()
    ranks = pad((ordered[1:] != ordered[:-1]).cumsum(0), (1, 0))
    present = nodes.new_zeros(min(most, len(nodes))).scatter_(0, ranks, ordered)
    return present, torch.empty_like(ranks).scatter_(0, order, ranks)


def link_loss(vectors: Tensor, edges: Tensor, non_edges: Tensor, centred: bool = False) -> Tensor:
    """Binary cross-entropy of the dot-product decoder, on as many non-edges as edges.

    With `centred` scores, non-edges need only score less than edges, not less than nothing.
    """
    return edge_loss(pair_scores([vectors], *torch.cat([edges, non_edges], dim=1)), centred)


def edge_loss(scores: Tensor, centred: bool) -> Tensor:
    """The same for any decoder's scores: those of the edges, and then of the non-edges."""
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
    """`logsumexp(left @ right.mT + bias)` by rows. The large array is made once, in `dtype`, and
    used in place.
    """

    @staticmethod
    def forward(
        ctx: Any, left: Tensor, right: Tensor, bias: Tensor | None, dtype: torch.dtype | None
    ) -> Tensor:
        full = left.dtype
        left, right = left.to(dtype), right.to(dtype)
        weights = left @ right.mT
        if bias is not None:
            weights += bias.to(dtype)
        top = weights.amax(-1, keepdim=True)
        totals = weights.sub_(top).exp_().sum(-1, keepdim=True).to(full)
        ctx.save_for_backward(left, right, weights, totals)
        return (totals.log() + top)[..., 0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        left, right, weights, totals = ctx.saved_tensors
        scale = (grad[..., None] / totals).to(weights.dtype)
        return (weights @ right).mul_(scale), weights.mT @ (left * scale), None, None

"""A few items for each user, found cheaply on a CPU, and a bound on the scores of all others."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from trainables.evaluation.tiling import Tiling
from trainables.ops.selection import BITS, GROUP, leading, members
from trainables.scoring import Dot, dots

# How many more than k are listed. The coarser the scores, the more can overtake the k-th.
_SPARE = {torch.float32: 0.1, torch.bfloat16: 0.6}


class Shortlist(NamedTuple):
    items: Tensor
    # In float32; minus infinity for what may not be offered.
    scores: Tensor
    # For each user: what no other item scores above, and how close two scores are a tie.
    ceiling: Tensor
    tie: Tensor


def length(k: int, dtype: torch.dtype) -> int:
    return k + 2 + int(k * _SPARE[dtype])


def shortlists(scorer: Dot, tiling: Tiling, k: int, dtype: torch.dtype) -> Iterator[Shortlist]:
    """For each chunk, from products in `dtype`. Items in order of falling norms spare tiles."""
    table = scorer.items.index_select(0, tiling.order)
    table[tiling.items :] = 0
    rough, norms = table.to(dtype), _norms(table).view(tiling.tiles, -1).amax(1)
    longest, blur = norms.max(), _norms(table - rough).max()
    count, grouped = length(k, dtype), tiling.tiles > 1
    for users, hidden in tiling.parts():
        vectors = scorer.users.index_select(0, users)
        near, lengths = vectors.to(dtype), _norms(vectors)
        if grouped:
            reach = lengths[:, None] * norms
            maxima, skipped = _maxima(near, rough.split(tiling.width), hidden, reach, count)
            groups, least = leading(maxima, count)
            lanes = tiling.width // GROUP
            places = members(groups // lanes * tiling.width + groups % lanes, lanes)
            barred = tiling.barred(hidden, places)
        else:
            bits = _product(near, rough, hidden[0])
            places, least = leading(bits, count)
            # Those that are hidden score 0, and one that truly does is under the ceiling too.
            barred, skipped = bits.gather(1, places) <= 0, torch.zeros(())
        # By Cauchy-Schwarz: the errors of two float32 sums, and of rounding both sides to `dtype`.
        rounding = 2 * table.shape[1] * torch.finfo(torch.float32).eps * lengths * longest
        error = lengths * blur + _norms(vectors - near) * (longest + blur)
        ceiling = torch.maximum(least * (1 + torch.finfo(dtype).eps) + error, skipped)
        scores = dots(vectors, table, places).masked_fill_(barred, -math.inf)
        tie = rounding / table.shape[1] ** 0.5  # a sum's errors mostly cancel
        yield Shortlist(tiling.order.take(places), scores, ceiling + rounding, tie)


def _norms(rows: Tensor) -> Tensor:
    """Never too low, even where the squares underflow."""
    return torch.linalg.vector_norm(rows, dim=1) + 1e-15


def _product(vectors: Tensor, items: Tensor, hidden: Tensor) -> Tensor:
    bits = (vectors @ items.T).view(BITS[items.dtype])
    bits.view(-1).index_fill_(0, hidden, 0)
    return bits


def _maxima(
    vectors: Tensor, tiles: Sequence[Tensor], hidden: Sequence[Tensor], reach: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """Each group's highest score, and a score that no item of a user's skipped tiles is above.

    A tile is skipped if `count` items have scored more than its `reach`, the product of the norms.
    """
    width, lanes = len(tiles[0]), len(tiles[0]) // GROUP
    maxima = torch.empty(len(vectors), len(tiles), lanes, dtype=BITS[vectors.dtype])
    skipped = torch.zeros(len(vectors))
    wanted = torch.ones_like(reach, dtype=torch.bool)
    counts = [len(vectors)] * len(tiles)
    for tile, (items, cells) in enumerate(zip(tiles, hidden, strict=True)):
        if tile in (1, 4):
            skipped = skipped.maximum(leading(maxima[:, :tile].flatten(1), count)[1])
            wanted = reach > skipped[:, None]
            counts = wanted.sum(0).tolist()
        if not any(counts[tile:]):
            return maxima[:, :tile].flatten(1), skipped
        if counts[tile] > 0.9 * len(vectors):
            torch.amax(
                _product(vectors, items, cells).view(-1, GROUP, lanes), 1, out=maxima[:, tile]
            )
            continue
        mask, rows = wanted[:, tile], cells // width
        cells = ((mask.cumsum(0) - 1)[rows] * width + cells % width)[mask[rows]]
        rows = mask.nonzero()[:, 0]
        some = _product(vectors.index_select(0, rows), items, cells).view(-1, GROUP, lanes).amax(1)
        maxima[:, tile].zero_().index_copy_(0, rows, some)
    return maxima.flatten(1), skipped

"""Exact full ranking, a tile of users and items at a time."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from trainables import runtime
from trainables.data.dataset import Pairs
from trainables.evaluation import shortlist
from trainables.evaluation.shortlist import Shortlist
from trainables.evaluation.tiling import Tiling
from trainables.ops.selection import GROUP, padded
from trainables.scoring import Dot, Listed, Scorer, dots, few_users

# Users and items scored at once. On a CPU such a tile stays in cache.
_TILE = {"cpu": (512, 2048), "cuda": (2048, 32768)}
# A shortlist pays for lists up to this long, and for vectors this wide: narrower ones often tie.
_LONGEST_LIST, _NARROWEST = 100, 8


class Ranker:
    """Top-k lists for a fixed set of users, leaving out the items that each has seen.

    Items lie in small groups, and the best k scores lie in the k groups with the best maxima. So
    only each group's maximum is kept, and only the members of the leading groups are sorted.

    Where a shortlist proves a user's list to be the only right one, it spares that work.
    """

    def __init__(
        self,
        users: np.ndarray,
        items: int | np.ndarray,
        seen: Pairs,
        k: int,
        device: torch.device,
    ) -> None:
        """`users` is ascending. `items` is their number, or a mask of those that may be offered."""
        offered = np.ones(items, bool) if isinstance(items, int) else items
        items = int(offered.sum())
        self.users, self.items, self.k = torch.tensor(users, device=device), items, k
        self.chunk, self.widest = _TILE.get(device.type, _TILE["cuda"])
        self.few = few_users(device, max(len(offered), int(users.max(initial=0))))
        self.group = max(1, math.isqrt(items // (4 * k)))
        self.tiles = -(-max(items, k) // self.widest)
        # A multiple of 32, which the maximum takes in whole vector registers.
        self.lanes = 32 * -(-max(items, k) // (32 * self.tiles * self.group))
        self.tiles = -(-max(items, k) // (self.group * self.lanes))
        self.width = self.group * self.lanes
        # Items are scored in a shuffled order, so that ties cannot favour the ids that come first.
        self.order = np.flatnonzero(offered)[np.random.default_rng(0).permutation(items)]
        row = np.full(1 + max(users.max(initial=0), seen[:, 0].max(initial=0)), -1, np.int32)
        row[users] = np.arange(len(users))
        self.seen = np.stack([row[seen[:, 0]], seen[:, 1]], 1)
        self.seen = self.seen.compress((self.seen[:, 0] >= 0) & offered[seen[:, 1]], 0)

    def top(self, scorer: Scorer) -> tuple[Tensor, Tensor]:
        """Each user's k best unseen items and their scores, best first; -1 where none is left."""
        return _joined(self.chunks(scorer))

    def chunks(self, scorer: Scorer) -> Iterator[tuple[Tensor, Tensor]]:
        """The same, for `chunk` users at a time."""
        if (shortlists := self._shortlists(scorer)) is None:
            return self._in_full(scorer, self._shuffled)
        lists, scores, proven = self._from_shortlists(shortlists)
        if len(rest := (~proven).nonzero()[:, 0]):
            seen = self.seen.compress(~proven.numpy()[self.seen[:, 0]], 0)
            seen[:, 0] = np.cumsum(~proven.numpy())[seen[:, 0]] - 1
            tiling = Tiling(self.users[rest], self.order, seen, self.chunk, self.tiles, self.width)
            lists[rest], scores[rest] = _joined(self._in_full(scorer, tiling))
        return zip(lists.split(self.chunk), scores.split(self.chunk), strict=True)

    @cached_property
    def _shuffled(self) -> Tiling:
        return Tiling(self.users, self.order, self.seen, self.chunk, self.tiles, self.width)

    @cached_property
    def _one_tile(self) -> Tiling:
        width = padded(self.items)
        return Tiling(self.users, self.order, self.seen, self.chunk, 1, width)

    def _shortlists(self, scorer: Scorer) -> Iterator[Shortlist] | None:
        if not (self.users.is_cpu and len(self.users) and self.k <= _LONGEST_LIST):
            return None
        if isinstance(scorer, Listed):
            return self._listed(scorer) if scorer.items.shape[1] > self.k else None
        if not isinstance(scorer, Dot) or scorer.items.dtype != torch.float32:
            return None
        dtype = getattr(torch, runtime.fast_precision(self.users.device))
        norms = torch.linalg.vector_norm(scorer.items, dim=1)
        # The bounds hold only far from overflow. This also leaves out NaN.
        sound = norms.max() * torch.linalg.vector_norm(scorer.users, dim=1).max() < 1e30
        room = min(self.items, self.widest // (2 * GROUP)) > shortlist.length(self.k, dtype)
        if not (sound and room and scorer.items.shape[1] >= _NARROWEST):
            return None
        if self.items <= 4 * self.widest:
            return shortlist.shortlists(scorer, self._one_tile, self.k, dtype)
        if len(self.users) <= self.chunk:  # too few to pay for sorting the items
            return None
        order = self.order[np.argsort(-norms.numpy()[self.order])]
        widths = range(self.widest // GROUP * GROUP, self.widest // 2, -32 * GROUP)
        width = min(widths, key=lambda width: -self.items % width)  # the least to fill up
        tiling = Tiling(self.users, order, self.seen, self.chunk, -(-self.items // width), width)
        return shortlist.shortlists(scorer, tiling, self.k, dtype)

    def _listed(self, scorer: Listed) -> Iterator[Shortlist]:
        tiling, zero = self._shuffled, torch.zeros(())
        place = torch.full((scorer.count,), -1)
        place[tiling.order[: self.items]] = torch.arange(self.items)
        for users, hidden in tiling.parts():
            items, scores = scorer.items[users], scorer.scores[users]
            places = place.take(items)
            barred = tiling.barred(hidden, places.clamp(min=0)) | (places < 0)
            yield Shortlist(items, scores.masked_fill_(barred, -math.inf), zero, zero)

    def _from_shortlists(self, shortlists: Iterator[Shortlist]) -> tuple[Tensor, Tensor, Tensor]:
        """Lists, scores, and for whom they are proven: no tie, and no other item comes near."""
        shape = len(self.users), self.k
        whole = torch.empty(shape, dtype=torch.int64), torch.empty(shape)
        sure = torch.zeros(len(self.users), dtype=torch.bool)
        parts = (part.split(self.chunk) for part in (*whole, sure))
        for found, lists, scores, proven in zip(shortlists, *parts, strict=True):
            values, places = found.scores.topk(self.k + 1)
            lists[:], scores[:] = found.items.gather(1, places[:, :-1]), values[:, :-1]
            rival = torch.maximum(values[:, -1], found.ceiling) + found.tie
            proven[:] = (values[:, -2] > rival) & (values[:, :-1] > values[:, 1:]).all(1)
            if 2 * proven.sum() < len(proven):  # this model's shortlists cost more than they spare
                break
        return *whole, sure

    def _in_full(self, scorer: Scorer, tiling: Tiling) -> Iterator[tuple[Tensor, Tensor]]:
        if isinstance(scorer, Dot):
            ranked = self._by_tiles(scorer, tiling)
        else:
            ranked = self._by_columns(scorer, tiling)
        for candidates, scores in ranked:
            values, places = scores.topk(self.k)
            found = tiling.order[candidates.gather(1, places)]
            yield found.masked_fill_(values == -math.inf, -1), values

    def _members(self, maxima: Tensor) -> Tensor:
        """The places, in `order`, of the items in each row's k leading groups."""
        leading = maxima.topk(self.k, sorted=False).indices[:, :, None]
        members = torch.arange(0, self.width, self.lanes, device=maxima.device)
        return (leading // self.lanes * self.width + leading % self.lanes + members).flatten(1)

    def _by_tiles(self, scorer: Dot, tiling: Tiling) -> Iterator[tuple[Tensor, Tensor]]:
        """No user's scores are ever whole: the candidates are scored again."""
        table = scorer.items.index_select(0, tiling.order)
        for users, hidden in tiling.parts():
            vectors = scorer.users.index_select(0, users)
            candidates = self._members(self._maxima(vectors, table, hidden))
            barred = tiling.barred(hidden, candidates)
            yield candidates, dots(vectors, table, candidates).masked_fill_(barred, -math.inf)

    def _maxima(self, vectors: Tensor, table: Tensor, hidden: Sequence[Tensor]) -> Tensor:
        scores = table.new_empty(len(vectors), self.width)
        maxima = table.new_empty(len(vectors), self.tiles, self.lanes)
        for tile, (items, cells) in enumerate(zip(table.split(self.width), hidden, strict=True)):
            torch.mm(vectors, items.T, out=scores)
            scores[:, max(0, self.items - tile * self.width) :] = -math.inf
            scores.view(-1).index_fill_(0, cells, -math.inf)
            torch.amax(scores.view(-1, self.group, self.lanes), 1, out=maxima[:, tile])
        return maxima.flatten(1)

    def _by_columns(self, scorer: Scorer, tiling: Tiling) -> Iterator[tuple[Tensor, Tensor]]:
        for users, hidden in tiling.parts():
            row, place = tiling.cells(hidden)
            candidates, scores = [], []
            for index, few in enumerate(users.split(self.few)):
                table = scorer.columns(few).contiguous().index_select(0, tiling.order)
                table[self.items :] = -math.inf
                # Picking rows out would make a GPU wait, and it mostly takes a whole chunk at once.
                own = row // self.few == index if len(few) < len(users) else slice(None)
                table[place[own], row[own] % self.few] = -math.inf
                maxima = table.view(self.tiles, self.group, self.lanes * len(few)).amax(1)
                candidates.append(self._members(maxima.view(self.tiles * self.lanes, len(few)).T))
                scores.append(table.T.gather(1, candidates[-1]))
            yield torch.cat(candidates), torch.cat(scores)


def _joined(chunks: Iterator[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    lists, scores = zip(*chunks, strict=True)
    return torch.cat(lists), torch.cat(scores)

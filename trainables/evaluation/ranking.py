"""Exact full ranking, a tile of users and items at a time."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from trainables.data.dataset import Pairs
from trainables.ops.backends import csr_tensor
from trainables.scoring import Dot, Scorer, few_users
from trainables.sparse import group

# Users and items scored at once. On a CPU such a tile stays in cache.
_TILE = {"cpu": (512, 2048), "cuda": (2048, 32768)}


class Ranker:
    """Top-k lists for a fixed set of users, leaving out the items that each has seen.

    Items lie in small groups, and the best k scores lie in the k groups with the best maxima. So
    only each group's maximum is kept, and only the members of the leading groups are sorted.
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
        self.chunk, widest = _TILE.get(device.type, _TILE["cuda"])
        self.few = few_users(device, max(len(offered), int(users.max(initial=0))))
        self.group = max(1, math.isqrt(items // (4 * k)))
        self.tiles = -(-max(items, k) // widest)
        # A multiple of 32, which the maximum takes in whole vector registers.
        self.lanes = 32 * -(-max(items, k) // (32 * self.tiles * self.group))
        self.tiles = -(-max(items, k) // (self.group * self.lanes))
        self.width = self.group * self.lanes
        # Items are scored in a shuffled order, so that ties cannot favour the ids that come first.
        order = np.random.default_rng(0).permutation(items)
        numbers = torch.tensor(np.flatnonzero(offered)[order], device=device)
        self.order = pad(numbers, (0, self.tiles * self.width - items))
        place = np.zeros(len(offered), np.int64)
        place[offered] = np.argsort(order)

        seen = seen[np.isin(seen[:, 0], users) & offered[seen[:, 1]]]
        chunk, row = np.divmod(np.searchsorted(users, seen[:, 0]), self.chunk)
        tile, column = np.divmod(place[seen[:, 1]], self.width)
        # With no users there is still one chunk, an empty one.
        blocks = max(1, -(-len(users) // self.chunk)) * self.tiles
        offsets, by_block = group(torch.from_numpy(chunk * self.tiles + tile), blocks)
        cells = torch.from_numpy(row * self.width + column)[by_block].to(device)
        self.hidden = cells.split(offsets.diff().tolist())

    def top(self, scorer: Scorer) -> tuple[Tensor, Tensor]:
        """Each user's k best unseen items and their scores, best first; -1 where none is left."""
        lists, scores = zip(*self.chunks(scorer), strict=True)
        return torch.cat(lists), torch.cat(scores)

    def chunks(self, scorer: Scorer) -> Iterator[tuple[Tensor, Tensor]]:
        """The same, for `chunk` users at a time."""
        rank = self._by_tiles(scorer) if isinstance(scorer, Dot) else self._by_columns(scorer)
        for candidates, scores in rank:
            values, places = scores.topk(self.k)
            found = self.order[candidates.gather(1, places)]
            yield found.masked_fill_(values == -math.inf, -1), values

    def _parts(self) -> Iterator[tuple[Tensor, Sequence[Tensor]]]:
        for index, users in enumerate(self.users.split(self.chunk)):
            yield users, self.hidden[index * self.tiles : (index + 1) * self.tiles]

    def _members(self, maxima: Tensor) -> Tensor:
        """The places, in `order`, of the items in each row's k leading groups."""
        leading = maxima.topk(self.k, sorted=False).indices[:, :, None]
        members = torch.arange(0, self.width, self.lanes, device=maxima.device)
        return (leading // self.lanes * self.width + leading % self.lanes + members).flatten(1)

    def _by_tiles(self, scorer: Dot) -> Iterator[tuple[Tensor, Tensor]]:
        """No user's scores are ever whole: the candidates are scored again."""
        table = scorer.items.index_select(0, self.order)
        height = min(self.chunk, len(self.users))
        seen = table.new_zeros(height, len(table), dtype=torch.bool)
        for users, hidden in self._parts():
            vectors = scorer.users.index_select(0, users)
            candidates = self._members(self._maxima(vectors, table, hidden))
            cells = self._cells(hidden)
            seen[cells] = True
            barred = seen.gather(1, candidates) | (candidates >= self.items)
            seen[cells] = False
            yield candidates, _dots(vectors, table, candidates).masked_fill_(barred, -math.inf)

    def _maxima(self, vectors: Tensor, table: Tensor, hidden: Sequence[Tensor]) -> Tensor:
        scores = table.new_empty(len(vectors), self.width)
        maxima = table.new_empty(len(vectors), self.tiles, self.lanes)
        for tile, (items, cells) in enumerate(zip(table.split(self.width), hidden, strict=True)):
            torch.mm(vectors, items.T, out=scores)
            scores[:, max(0, self.items - tile * self.width) :] = -math.inf
            scores.view(-1).index_fill_(0, cells, -math.inf)
            torch.amax(scores.view(-1, self.group, self.lanes), 1, out=maxima[:, tile])
        return maxima.flatten(1)

    def _by_columns(self, scorer: Scorer) -> Iterator[tuple[Tensor, Tensor]]:
        for users, hidden in self._parts():
            row, place = self._cells(hidden)
            candidates, scores = [], []
            for index, few in enumerate(users.split(self.few)):
                table = scorer.columns(few).contiguous().index_select(0, self.order)
                table[self.items :] = -math.inf
                own = row // self.few == index
                table[place[own], row[own] % self.few] = -math.inf
                maxima = table.view(self.tiles, self.group, self.lanes * len(few)).amax(1)
                candidates.append(self._members(maxima.view(self.tiles * self.lanes, len(few)).T))
                scores.append(table.T.gather(1, candidates[-1]))
            yield torch.cat(candidates), torch.cat(scores)

    def _cells(self, hidden: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """The seen pairs of a chunk, as rows and places in `order`."""
        places = [tile * self.width + cells % self.width for tile, cells in enumerate(hidden)]
        return torch.cat(list(hidden)) // self.width, torch.cat(places)


def _dots(vectors: Tensor, table: Tensor, columns: Tensor) -> Tensor:
    """Each vector with the rows of `table` that its row of `columns` names."""
    if not vectors.is_cpu:
        parts = zip(vectors.split(128), columns.split(128), strict=True)
        return torch.cat([(table[wanted] @ part[:, :, None])[:, :, 0] for part, wanted in parts])
    offsets = torch.arange(0, columns.numel() + 1, columns.shape[1])
    pattern = csr_tensor(offsets, columns.flatten(), table.new_zeros(columns.numel()), len(table))
    return (
        torch.sparse.sampled_addmm(pattern, vectors, table.T, out=pattern).values().view_as(columns)
    )

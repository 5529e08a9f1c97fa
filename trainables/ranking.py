"""Exact full ranking, a tile of users and items at a time."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from trainables.backends import csr_tensor
from trainables.data.parts import Pairs
from trainables.metrics import Metric
from trainables.sparse import group

# Users and items scored at once. On a CPU such a tile stays in cache.
_TILE = {"cpu": (512, 2048), "cuda": (2048, 32768)}


class Ranker:
    """Top-k lists for a fixed set of users, leaving out the items that each has seen.

    Items lie in small groups, and the best k scores lie in the k groups with the best maxima. So
    only each group's maximum is kept, and the members of the leading groups are scored again.
    """

    def __init__(
        self, users: np.ndarray, items: int, seen: Pairs, k: int, device: torch.device
    ) -> None:
        """`users` is ascending and `seen` is sorted."""
        self.users, self.items, self.k = torch.tensor(users, device=device), items, k
        self.chunk, widest = _TILE[device.type]
        self.group = max(1, math.isqrt(items // (4 * k)))
        self.tiles = -(-max(items, k) // widest)
        # A multiple of 32, which the maximum takes in whole vector registers.
        self.lanes = 32 * -(-max(items, k) // (32 * self.tiles * self.group))
        self.tiles = -(-max(items, k) // (self.group * self.lanes))
        self.width = self.group * self.lanes
        # Items are scored in a shuffled order, so that ties cannot favour the ids that come first.
        order = np.random.default_rng(0).permutation(items)
        self.order = torch.tensor(order, device=device)

        seen = seen[np.isin(seen[:, 0], users)]
        chunk, row = np.divmod(np.searchsorted(users, seen[:, 0]), self.chunk)
        tile, column = np.divmod(np.argsort(order)[seen[:, 1]], self.width)
        # With no users there is still one chunk, an empty one.
        blocks = max(1, -(-len(users) // self.chunk)) * self.tiles
        offsets, by_block = group(torch.from_numpy(chunk * self.tiles + tile), blocks)
        cells = torch.from_numpy(row * self.width + column)[by_block].to(device)
        self.hidden = cells.split(offsets.diff().tolist())

    def top(self, user_vectors: Tensor, item_vectors: Tensor) -> Tensor:
        """Each user's k best unseen items, best first; -1 where too few are left."""
        return torch.cat(list(self.chunks(user_vectors, item_vectors)))

    def chunks(self, user_vectors: Tensor, item_vectors: Tensor) -> Iterator[Tensor]:
        """The same lists, for `chunk` users at a time."""
        padding = self.tiles * self.width - self.items
        table = pad(item_vectors.index_select(0, self.order), (0, 0, 0, padding))
        height = min(self.chunk, len(self.users))
        seen = table.new_zeros(self.tiles, height * self.width, dtype=torch.bool)
        for index, users in enumerate(self.users.split(self.chunk)):
            hidden = self.hidden[index * self.tiles : (index + 1) * self.tiles]
            vectors = user_vectors.index_select(0, users)
            leading = self._maxima(vectors, table, hidden).topk(self.k, sorted=False).indices
            for marks, cells in zip(seen, hidden, strict=True):
                marks.index_fill_(0, cells, True)
            yield self._best_members(vectors, table, leading, seen)
            for marks, cells in zip(seen, hidden, strict=True):
                marks.index_fill_(0, cells, False)

    def _maxima(self, vectors: Tensor, table: Tensor, hidden: Sequence[Tensor]) -> Tensor:
        scores = table.new_empty(len(vectors), self.width)
        maxima = table.new_empty(len(vectors), self.tiles, self.lanes)
        for tile, (items, cells) in enumerate(zip(table.split(self.width), hidden, strict=True)):
            torch.mm(vectors, items.T, out=scores)
            scores[:, max(0, self.items - tile * self.width) :] = -math.inf
            scores.view(-1).index_fill_(0, cells, -math.inf)
            torch.amax(scores.view(-1, self.group, self.lanes), 1, out=maxima[:, tile])
        return maxima.flatten(1)

    def _best_members(
        self, vectors: Tensor, table: Tensor, leading: Tensor, seen: Tensor
    ) -> Tensor:
        tile, lane = (leading // self.lanes)[:, :, None], (leading % self.lanes)[:, :, None]
        members = torch.arange(0, self.width, self.lanes, device=table.device)
        rows = torch.arange(len(vectors), device=table.device)[:, None, None]
        candidates = (tile * self.width + lane + members).flatten(1)
        cells = (tile * seen.shape[1] + rows * self.width + lane + members).flatten(1)
        barred = seen.take(cells) | (candidates >= self.items)
        scores = _dots(vectors, table, candidates).masked_fill_(barred, -math.inf)
        values, places = scores.topk(self.k)
        found = self.order[candidates.gather(1, places).clamp_(max=self.items - 1)]
        return found.masked_fill_(values == -math.inf, -1)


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


class RankingEvaluator:
    """Scores lists against held-out pairs, averaged over the users who have any.

    A held-out user or item that the model does not know is a miss, and still counts.
    """

    def __init__(
        self, seen: Pairs, held: Pairs, shape: tuple[int, int], metric: Metric, device: torch.device
    ) -> None:
        users, self.items = shape
        self.formulas = metric.formulas()
        asked, counts = np.unique(held[:, 0], return_counts=True)
        self.population = len(asked)
        self.held = torch.tensor(counts[asked < users], device=device)
        self.ranker = Ranker(asked[asked < users], self.items, seen, metric.k, device)
        known = held[(held[:, 0] < users) & (held[:, 1] < self.items)].astype(np.int64)
        # The last key is above every pair's, so that a search always lands on one.
        keys = np.append(np.sort(known[:, 0] * self.items + known[:, 1]), users * self.items)
        self.keys = torch.tensor(keys, device=device)

    def __call__(self, user_vectors: Tensor, item_vectors: Tensor) -> dict[str, float]:
        ranker = self.ranker
        totals = user_vectors.new_zeros(len(self.formulas), dtype=torch.float64)
        shown = user_vectors.new_zeros(self.items + 1, dtype=torch.bool)
        parts = ranker.users.split(ranker.chunk), self.held.split(ranker.chunk)
        for lists, users, held in zip(
            ranker.chunks(user_vectors, item_vectors), *parts, strict=True
        ):
            keys = users[:, None] * self.items + lists
            hits = (
                (self.keys[torch.searchsorted(self.keys, keys)] == keys) & (lists >= 0)
            ).double()
            totals += torch.stack([f(hits, held, ranker.k).sum() for f in self.formulas.values()])
            shown.index_fill_(0, lists.flatten() + 1, True)
        scores = dict(zip(self.formulas, (totals / self.population).tolist(), strict=True))
        return scores | {f"coverage@{ranker.k}": int(shown[1:].sum()) / self.items}

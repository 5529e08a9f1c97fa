"""Exact full ranking, a chunk of users at a time."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from trainables.data.parts import Pairs
from trainables.metrics import Metric

# Scores held at once: on a CPU, few enough to stay in cache.
_CHUNK_SCORES = {"cpu": 2**22, "cuda": 2**27}


class Ranker:
    """Top-k lists for a fixed set of users, leaving out the items that each has seen."""

    def __init__(
        self, users: np.ndarray, items: int, seen: Pairs, k: int, device: torch.device
    ) -> None:
        """`users` is ascending and `seen` is sorted."""
        self.users, self.items, self.k = torch.tensor(users, device=device), items, k
        self.group = max(1, math.isqrt(items // k))
        self.width = -(-max(items, k) // self.group) * self.group
        self.chunk = max(64, _CHUNK_SCORES[device.type] // self.width)
        # Items are scored in a shuffled order, so that ties cannot favour the ids that come first.
        order = np.random.default_rng(0).permutation(items)
        self.order = torch.tensor(order, device=device)
        seen = seen[np.isin(seen[:, 0], users)]
        row = np.searchsorted(users, seen[:, 0])
        cells = row % self.chunk * self.width + np.argsort(order)[seen[:, 1]]
        cuts = np.searchsorted(row, np.arange(self.chunk, len(users), self.chunk))
        self.hidden = torch.tensor(cells, device=device).tensor_split(cuts.tolist())

    def top(self, user_vectors: Tensor, item_vectors: Tensor) -> Tensor:
        """Each user's k best unseen items, best first; -1 where too few are left."""
        table = pad(item_vectors[self.order], (0, 0, 0, self.width - self.items))
        buffer = table.new_empty(min(self.chunk, len(self.users)), self.width)
        lists = []
        for users, hidden in zip(self.users.split(self.chunk), self.hidden, strict=True):
            scores = torch.mm(user_vectors[users], table.T, out=buffer[: len(users)])
            scores[:, self.items :] = -math.inf
            scores.view(-1).index_fill_(0, hidden, -math.inf)
            values, columns = self._best(scores)
            found = self.order[columns.clamp(max=self.items - 1)]
            lists.append(found.masked_fill_(values == -math.inf, -1))
        return torch.cat(lists)

    def _best(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """`topk`, but faster: the best k scores lie in the k groups with the best maxima."""
        groups = scores.view(len(scores), self.group, self.width // self.group)
        leading = groups.amax(1).topk(self.k, sorted=False).indices
        members = torch.arange(0, self.width, groups.shape[2], device=scores.device)
        candidates = (leading[:, None, :] + members[:, None]).flatten(1)
        values, places = scores.gather(1, candidates).topk(self.k)
        return values, candidates.gather(1, places)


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
        lists = self.ranker.top(user_vectors, item_vectors)
        keys = self.ranker.users[:, None] * self.items + lists
        hits = ((self.keys[torch.searchsorted(self.keys, keys)] == keys) & (lists >= 0)).double()
        return {
            name: formula(hits, self.held).sum().item() / self.population
            for name, formula in self.formulas.items()
        }

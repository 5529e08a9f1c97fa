"""Top-k lists from a scorer, for one user as quickly as for all."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array

from trainables.evaluation.ranking import Ranker
from trainables.scoring import Computed, Dot, Scorer

Mask = NDArray[np.bool_]
Numbers = NDArray[np.intp]
# For up to so many users, a `Ranker` takes longer to set up than their scores take to sort.
_FEW_USERS = 16
# Added for each step up the fallback list. It is lost in any score but 0, so it breaks those ties.
_NUDGE = 1e-30


@dataclass(frozen=True)
class Lists:
    """A row for each who asked. An item of -1 is none, and a score of NaN is the fallback's."""

    items: Numbers
    scores: NDArray[np.float32]

    @classmethod
    def empty(cls, count: int, k: int) -> "Lists":
        return cls(np.full((count, k), -1), np.full((count, k), np.nan, np.float32))

    def put(self, rows: Numbers, found: "Lists") -> None:
        self.items[rows], self.scores[rows] = found.items, found.scores


class Lister:
    def __init__(self, popularity: NDArray[np.float64], device: torch.device) -> None:
        """`popularity` orders the fallback list, and the items that a model scores 0."""
        self.device, self._order = device, np.argsort(-popularity, kind="stable")
        steps = np.unique(popularity, return_inverse=True)[1]
        self._nudge = torch.tensor(_NUDGE * steps[:, None], dtype=torch.float32, device=device)

    def best(
        self, scorer: Scorer, users: Numbers, offered: Mask, hidden: csr_array, k: int, nudge: bool
    ) -> Lists:
        """`users` are distinct, and `hidden` has a row for each of the scorer's."""
        lists, tied = Lists.empty(len(users), k), np.full(len(users), nudge)
        if nudge and isinstance(scorer, Dot):  # of dot products, only a zero vector's tie
            tied = ~scorer.users[torch.tensor(users, device=self.device)].any(1).cpu().numpy()
        nudged = Computed(lambda few: scorer.columns(few) + self._nudge)
        for part, own in ((~tied, scorer), (tied, nudged)):
            if len(rows := np.flatnonzero(part)):
                rows = rows[np.argsort(users[rows])]
                lists.put(rows, self._ranked(own, users[rows], offered, hidden, k))
        lists.scores[abs(lists.scores) < _NUDGE * 2**31] = 0
        return lists

    def fallback(self, offered: Mask, hidden: csr_array, k: int) -> Lists:
        """For each row of `hidden`, the most popular items that it lacks."""
        lists, order = Lists.empty(hidden.shape[0], k), self._order[offered[self._order]]
        lists.items[:, : len(order)] = order[:k]
        for row in np.flatnonzero(np.diff(hidden.indptr)):
            own = hidden.indices[hidden.indptr[row] : hidden.indptr[row + 1]]
            leading = order[: k + len(own)]
            left = leading[~np.isin(leading, own)][:k]
            lists.items[row] = np.pad(left, (0, k - len(left)), constant_values=-1)
        return lists

    def _ranked(
        self, scorer: Scorer, users: Numbers, offered: Mask, hidden: csr_array, k: int
    ) -> Lists:
        if not offered.any():
            return Lists.empty(len(users), k)
        seen = hidden[users]
        row, item = np.arange(len(users)).repeat(np.diff(seen.indptr)), seen.indices
        if len(users) <= _FEW_USERS and k < len(offered):
            scores = scorer.columns(torch.tensor(users, device=self.device)).T.cpu().numpy()
            scores = np.where(offered, scores, -math.inf)
            scores[row, item] = -math.inf
            values, items = (part.numpy() for part in torch.from_numpy(scores).topk(k + 1))
            # Ties are left to the ranker, so that a list is the same alone as in a batch.
            if (values[:, :-1] > values[:, 1:]).all():
                return Lists(items[:, :k], values[:, :k])
        pairs = np.stack([users[row], item], axis=1, dtype=np.int32, casting="unsafe")
        found = Ranker(users, offered, pairs, k, self.device).top(scorer)
        return Lists(*(part.cpu().numpy() for part in found))

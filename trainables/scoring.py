"""What a fitted model comes down to: a score for each pair of a user and an item, or of nodes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from torch import Tensor

from trainables.ops.backends import csr_tensor

_FEW_PAIRS, _FEW_ENTRIES = 2**16, 2**21
# How many nodes each guide of a `Shortlisted` offers, unless the model says otherwise.
SHORTLIST = 50
_CPU_USERS, _GPU_USERS, _GPU_CELLS = 64, 2048, 2**27


def few_users(device: torch.device, rows: int) -> int:
    """How many users to score at once, if each takes a column of so many rows.

    On a CPU, more would push a graph filter's arrays out of the cache. A GPU pays for each launch.
    """
    if device.type == "cpu":
        return _CPU_USERS
    return min(max(_CPU_USERS, _GPU_CELLS // max(rows, 1)), _GPU_USERS)


def runs_of(sizes: NDArray[np.integer]) -> list[slice]:
    """Cut a list of rows that have so many entries into parts that take little memory."""
    part = np.cumsum(sizes + 1) // _FEW_ENTRIES
    cuts = [0, *(np.flatnonzero(np.diff(part)) + 1).tolist(), len(sizes)]
    return [slice(*ends) for ends in pairwise(cuts)]


class Scorer(ABC):
    @abstractmethod
    def columns(self, users: Tensor) -> Tensor:
        """A row for every item, and a column for each of these few users."""

    def pairs(self, users: Tensor, items: Tensor) -> Tensor:
        users, order = users.sort()
        distinct, place = users.unique_consecutive(return_inverse=True)
        count = few_users(users.device, int(torch.maximum(users, items).max()) + 1)
        sizes = (place // count).bincount().tolist()
        parts = distinct.split(count), items[order].split(sizes), place.split(sizes)
        scores = [self.columns(few)[item, at % count] for few, item, at in zip(*parts, strict=True)]
        return torch.cat(scores)[order.argsort()]


@dataclass(frozen=True)
class Dot(Scorer):
    users: Tensor
    items: Tensor

    def columns(self, users: Tensor) -> Tensor:
        return self.items @ self.users[users].T

    def pairs(self, users: Tensor, items: Tensor) -> Tensor:
        parts = zip(users.split(_FEW_PAIRS), items.split(_FEW_PAIRS), strict=True)
        return torch.cat(
            [
                torch.linalg.vecdot(self.users.index_select(0, a), self.items.index_select(0, b))
                for a, b in parts
            ]
        )


class SparseDot(Scorer):
    def __init__(self, users: csr_array, items: csr_array) -> None:
        self.users, self.items, self.by_feature = users, items, items.T.tocsr()

    def of_users(self, users: csr_array) -> "SparseDot":
        """The same items, for other users."""
        other = copy(self)
        other.users = users
        return other

    def columns(self, users: Tensor) -> Tensor:
        rows, shape = self.users[users.cpu().numpy()], (self.items.shape[0], len(users))
        counts = self.by_feature.indptr[rows.indices + 1] - self.by_feature.indptr[rows.indices]
        if counts.sum() > shape[0] * shape[1]:
            scores = (rows @ self.by_feature).T.tocsr()
        else:  # so few terms are quicker listed, and summed as they are written out
            terms = self.by_feature[rows.indices]
            user = np.arange(len(users), dtype=np.int32).repeat(np.diff(terms.indptr[rows.indptr]))
            scores = coo_array(
                (terms.data * rows.data.repeat(counts), (terms.indices, user)), shape
            )
        return torch.from_numpy(scores.toarray()).to(users.device, torch.get_default_dtype())

    def pairs(self, users: Tensor, items: Tensor) -> Tensor:
        a, b = users.cpu().numpy(), items.cpu().numpy()
        sizes = np.diff(self.users.indptr)[a] + np.diff(self.items.indptr)[b]
        sums = [self.users[a[run]].multiply(self.items[b[run]]).sum(1) for run in runs_of(sizes)]
        scores = torch.cat(list(map(torch.from_numpy, sums)))
        return scores.to(users.device, torch.get_default_dtype())


@dataclass(frozen=True)
class Listed(Scorer):
    """A row of distinct items for each user, with their scores. All other items score 0."""

    items: Tensor
    scores: Tensor
    # Of all items.
    count: int

    def columns(self, users: Tensor) -> Tensor:
        table = self.scores.new_zeros(self.count, len(users))
        return table.scatter_(0, self.items[users].T, self.scores[users].T)


@dataclass(frozen=True)
class Computed(Scorer):
    """Any function from a few users to their columns."""

    compute: Callable[[Tensor], Tensor]

    def columns(self, users: Tensor) -> Tensor:
        return self.compute(users)


@dataclass(frozen=True)
class Shortlisted(Scorer):
    """Of a link model that is too slow to score all pairs.

    A node's column has true scores for the new links that each of the `guides` ranks first. All
    others score less than those, in the order of the first guide.
    """

    score: Callable[[Tensor, Tensor], Tensor]
    guides: Sequence[Scorer]
    length: int
    # The edges that are known, in both directions; and `Network.left`.
    links: csr_array
    left: int
    # Where the score is a dot product plus more: that product.
    dot: Dot | None = None

    def pairs(self, users: Tensor, items: Tensor) -> Tensor:
        users, order = users.sort(stable=True)  # what is done for each node is then done once
        parts = zip(users.split(_FEW_PAIRS), items[order].split(_FEW_PAIRS), strict=True)
        return torch.cat([self.score(*part) for part in parts])[order.argsort()]

    def columns(self, users: Tensor) -> Tensor:
        table, items, listed = self.shortlists(users)
        row, place = listed.nonzero().T
        item = items[row, place]
        scores = self.pairs(users[row], item)
        lowest = table.new_zeros(len(users)).scatter_reduce_(0, row, scores.to(table), "amin")
        table += (lowest - 1 - table.amax(1))[:, None]
        table[row, item] = scores.to(table)
        return table.T

    def shortlists(self, users: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A row for each user: the first guide's scores, some nodes, and which are listed."""
        rough = [guide.columns(users).T.contiguous() for guide in self.guides]
        own, nodes = users.cpu().numpy(), self.links.shape[0]
        old = self.links[own].astype(bool).toarray()
        old[np.arange(len(own)), own] = True
        if self.left:
            old |= (own < self.left)[:, None] == (np.arange(nodes) < self.left)
        barred, length = torch.from_numpy(old).to(users.device), min(self.length, nodes)
        tops = [one.masked_fill(barred, -torch.inf).topk(length, sorted=False)[1] for one in rough]
        items = torch.cat(tops, 1).sort().values
        distinct = items.diff(prepend=items[:, :1] - 1) > 0
        return rough[0], items, distinct & ~barred.gather(1, items)

    def in_full(self) -> Scorer:
        """With true scores for all pairs."""

        def columns(users: Tensor) -> Tensor:
            items = torch.arange(self.links.shape[0], device=users.device)
            return self.pairs(*torch.cartesian_prod(users, items).T).view(len(users), -1).T

        return Computed(columns)


def dots(vectors: Tensor, table: Tensor, columns: Tensor) -> Tensor:
    """Each vector with the rows of `table` that its row of `columns` names."""
    if not vectors.is_cpu:
        size = max(1, _GPU_CELLS // max(1, columns.shape[1] * table.shape[1]))
        parts = zip(vectors.split(size), columns.split(size), strict=True)
        return torch.cat([(table[wanted] @ part[:, :, None])[:, :, 0] for part, wanted in parts])
    offsets = torch.arange(0, columns.numel() + 1, columns.shape[1])
    pattern = csr_tensor(offsets, columns.flatten(), table.new_zeros(columns.numel()), len(table))
    return (
        torch.sparse.sampled_addmm(pattern, vectors, table.T, out=pattern).values().view_as(columns)
    )

"""What a fitted model comes down to: a score for each pair of a user and an item, or of nodes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import coo_array, csr_array
from torch import Tensor

from trainables.ops.backends import csr_tensor

_FEW_PAIRS = 2**16
_CPU_USERS, _GPU_USERS, _GPU_CELLS = 64, 2048, 2**27


def few_users(device: torch.device, rows: int) -> int:
    """How many users to score at once, if each takes a column of so many rows.

    On a CPU, more would push a graph filter's arrays out of the cache. A GPU pays for each launch.
    """
    if device.type == "cpu":
        return _CPU_USERS
    return min(max(_CPU_USERS, _GPU_CELLS // max(rows, 1)), _GPU_USERS)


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
        parts = zip(users.cpu().split(_FEW_PAIRS), items.cpu().split(_FEW_PAIRS), strict=True)
        sums = [self.users[a.numpy()].multiply(self.items[b.numpy()]).sum(1) for a, b in parts]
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

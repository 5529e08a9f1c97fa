"""What a fitted model comes down to: a score for each pair of a user and an item, or of nodes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import torch
from scipy.sparse import csr_array
from torch import Tensor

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

    def columns(self, users: Tensor) -> Tensor:
        scores = (self.users[users.cpu().numpy()] @ self.by_feature).T.tocsr().toarray()
        return torch.from_numpy(scores).to(users.device, torch.get_default_dtype())

    def pairs(self, users: Tensor, items: Tensor) -> Tensor:
        parts = zip(users.cpu().split(_FEW_PAIRS), items.cpu().split(_FEW_PAIRS), strict=True)
        sums = [self.users[a.numpy()].multiply(self.items[b.numpy()]).sum(1) for a, b in parts]
        scores = torch.cat(list(map(torch.from_numpy, sums)))
        return scores.to(users.device, torch.get_default_dtype())


@dataclass(frozen=True)
class Computed(Scorer):
    """Any function from a few users to their columns."""

    compute: Callable[[Tensor], Tensor]

    def columns(self, users: Tensor) -> Tensor:
        return self.compute(users)

"""Training samples, drawn on the device without loops or rejection."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainables.data.dataset import Pairs


def below(limits: Tensor, rng: torch.Generator) -> Tensor:
    """A uniform whole number in `[0, limit)` for each limit."""
    return torch.randint(2**62, limits.shape, generator=rng, device=limits.device) % limits


class TripleSampler:
    """Columns of (user, one of their items, an item they lack), items numbered after the users."""

    def __init__(
        self,
        pairs: Pairs,
        users: int,
        items: int,
        rng: torch.Generator,
        weights: NDArray[np.float64] | None = None,
    ) -> None:
        """`pairs` are distinct and sorted. `weights` multiply the odds that each is drawn."""
        self.users, self.items, self.rng = users, items, rng
        self.epoch_size = len(pairs)
        user, item = torch.tensor(pairs.T, dtype=torch.int64, device=rng.device)
        # A user who has every item has no negative, and so nothing to learn from.
        keep = user.bincount(minlength=users)[user] < items
        self.user, self.item = user[keep], item[keep]
        self.degree = self.user.bincount(minlength=users)
        self.start = self.degree.cumsum(0) - self.degree
        self.active = self.degree.nonzero()[:, 0]
        # How many items the user lacks below each one they have, made ascending across users.
        position = torch.arange(len(self.user), device=rng.device) - self.start[self.user]
        self.gaps = self.user * items + self.item - position
        self.weights = None if weights is None else torch.tensor(weights, device=rng.device)[keep]

    def epoch(
        self, batch_size: int, by: Literal["pairs", "users"], negatives: bool = True
    ) -> Iterator[Tensor]:
        """As many samples as there are pairs: each pair once, or users drawn uniformly."""
        rng, device = self.rng, self.rng.device
        if self.weights is not None:
            entries = self._by_odds(self.weights / (self.degree[self.user] if by == "users" else 1))
        elif by == "pairs":
            entries = torch.randperm(self.epoch_size, generator=rng, device=device) % len(self.user)
        else:
            draws = torch.randint(
                len(self.active), (self.epoch_size,), generator=rng, device=device
            )
            drawn = self.active[draws]
            entries = self.start[drawn] + below(self.degree[drawn], rng)
        for batch in entries.split(batch_size):
            if batch.is_cpu:  # in order, the look-ups below run several times faster
                batch.numpy().sort()
            user, item = self.user.index_select(0, batch), self.item.index_select(0, batch)
            lacking = [self._lacking(user) + self.users] if negatives else []
            yield torch.stack([user, item + self.users, *lacking])

    def any_items(self, count: int) -> Tensor:
        """Drawn uniformly, whoever has them."""
        rng = self.rng
        return self.users + torch.randint(self.items, (count,), generator=rng, device=rng.device)

    def _by_odds(self, odds: Tensor) -> Tensor:
        """Evenly spaced draws, shuffled: a pair comes as often as its odds say, within 1."""
        rng, size = self.rng, self.epoch_size
        # Whole numbers, whose sums are the same in any order and on any device.
        ends = (odds / odds.max() * 2**30).ceil().long().cumsum(0)
        step = ends[-1] // size
        spots = torch.randperm(size, generator=rng, device=rng.device) * step + below(step, rng)
        return torch.searchsorted(ends, spots, right=True)

    def _lacking(self, user: Tensor) -> Tensor:
        """The user's n-th missing item is n plus the number of their items that come before it."""
        nth = below(self.items - self.degree.index_select(0, user), self.rng)
        before = torch.searchsorted(self.gaps, user * self.items + nth, right=True)
        return nth + before - self.start.index_select(0, user)


class NonEdgeSampler:
    """Uniform pairs of distinct nodes that the given edges do not join.

    With `left`, one node of each pair lies below that number and the other does not.
    """

    def __init__(self, edges: Pairs, nodes: int, rng: torch.Generator, left: int = 0) -> None:
        self.left, self.width, self.rng = left, nodes - left, rng
        a, b = torch.tensor(edges.T, dtype=torch.int64, device=rng.device)
        taken = a * self.width + b - left
        if not left:
            loops = torch.arange(nodes, device=rng.device) * (nodes + 1)
            taken = torch.cat([taken, b * nodes + a, loops])
        self.free = (left or nodes) * self.width - len(taken)
        self.gaps = taken.sort().values - torch.arange(len(taken), device=rng.device)

    def draw(self, count: int) -> Tensor:
        nth = torch.randint(self.free, (count,), generator=self.rng, device=self.rng.device)
        cell = nth + torch.searchsorted(self.gaps, nth, right=True)
        return torch.stack([cell // self.width, cell % self.width + self.left])

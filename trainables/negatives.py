"""Negatives for the sampled softmax, drawn for each group of similar users.

Most items are so far from a user that they add nothing to the softmax's sum. Those that count are
mostly ones that similar users have, so a few of these, weighted, do the work of many uniform draws.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from trainables.data.dataset import Interactions
from trainables.graph import by_degrees, ones_at
from trainables.reuse import reused
from trainables.sampling import below

# Users are compared by this many numbers, which have made this many round trips over the graph.
_WIDTH, _ROUNDS = 32, 3


class GroupedNegatives:
    """Half of a group's negatives are uniform, and half are its users' items.

    Those are drawn by the root of how many of its users have them. Items are numbered after users.
    """

    def __init__(self, data: Interactions, groups: int, rng: torch.Generator) -> None:
        self.users, self.items, self.rng = data.users, data.items, rng
        group, keys, odds = reused(data, "user groups", groups, lambda: _grouped(data, groups))
        active = int(data.trained()[0].sum())
        groups = min(groups, active)
        self.largest = -(-active // groups)
        self.group, self.keys, self.odds, self.first_keys = (
            torch.tensor(array, dtype=torch.int64, device=rng.device)
            for array in (group, keys, odds, np.arange(groups)[:, None] * self.items)
        )
        self.ends = self.odds.cumsum(0)
        self.starts = (self.ends - self.odds)[torch.searchsorted(self.keys, self.first_keys)]
        self.totals = torch.cat([self.starts, self.ends[-1:, None]]).diff(dim=0)

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """A row of `count` items for each group, and how many items each of them stands for.

        A row's weighted sum of anything is an unbiased estimate of its sum over all items.
        """
        near, far = count // 2, count - count // 2
        entries = torch.searchsorted(
            self.ends, self.starts + self._spread(self.totals, near), right=True
        )
        anywhere = self.first_keys + self._spread(torch.full_like(self.totals, self.items), far)
        keys = torch.cat([self.keys[entries], anywhere], dim=1)
        found = torch.searchsorted(self.keys, keys).clamp_(max=len(self.keys) - 1)
        odds = self.odds[found] * (self.keys[found] == keys)
        expected = near * odds / self.totals + far / self.items
        return keys - self.first_keys + self.users, expected.reciprocal_()

    def _spread(self, limits: Tensor, count: int) -> Tensor:
        """For each limit, a number from each of `count` equal stretches below it."""
        stretches = torch.arange(count, device=limits.device) * limits
        return (stretches + below(limits.expand(-1, count), self.rng)) // max(count, 1)


def _grouped(data: Interactions, groups: int) -> tuple[NDArray[np.integer], ...]:
    """Each user's group; and a key for each item of each group, with its odds."""
    active, group = np.flatnonzero(data.trained()[0]), np.zeros(data.users, np.int32)
    held = ones_at(data.train, data.users, data.items)[active]
    group[active] = similar_users(held, min(groups, len(active)))
    user, item = data.train.T
    keys, counts = np.unique(group[user] * np.int64(data.items) + item, return_counts=True)
    # Whole numbers, so that every device draws with the same odds.
    return group, keys, np.rint(16 * np.sqrt(counts)).astype(np.int64)


def similar_users(held: csr_array, groups: int) -> NDArray[np.int64]:
    """Each user's group. The groups are equally large, and those in one tend to share items."""
    to_users, to_items = (by_degrees(m, 1, 0).astype(np.float32) for m in (held, held.T.tocsr()))
    # Noise that is averaged over neighbours again and again ends up alike for similar users.
    places = np.random.default_rng(0).standard_normal((held.shape[1], _WIDTH), np.float32)
    places = to_users @ places
    for _ in range(_ROUNDS):
        places = to_users @ (to_items @ places)
    places -= places.mean(0)
    places /= np.linalg.norm(places, axis=1, keepdims=True).clip(1e-12)

    def halved(users: NDArray[np.int64], parts: int) -> list[NDArray[np.int64]]:
        if parts == 1:
            return [users]
        centred = places[users] - places[users].mean(0)
        widest = np.linalg.eigh(centred.T @ centred).eigenvectors[:, -1]
        ordered = users[np.argsort(centred @ widest, kind="stable")]
        low, high = np.split(ordered, [len(users) * (parts // 2) // parts])
        return halved(low, parts // 2) + halved(high, parts - parts // 2)

    group = np.empty(len(places), np.int64)
    for number, users in enumerate(halved(np.arange(len(places)), groups)):
        group[users] = number
    return group

"""Carrying trained weights over to data with more rows, users and items, without training."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from trainables.data.dataset import Interactions, TrainingData
from trainables.graph import ones_at

# A new item is placed as if it had so many more users, at 0. Else one user would make it a hit.
_DOUBT = 10
# About the least that a model loses when a fifth of its rows are folded in, and not trained on.
FOLDING_LOSS = 0.05


def fold_in(
    weights: Mapping[str, Tensor],
    fresh: Mapping[str, Tensor],
    before: TrainingData,
    after: TrainingData,
) -> dict[str, Tensor]:
    """`weights` in the shapes of `fresh`. New users and items are numbered after the old ones."""
    if not isinstance(before, Interactions):
        return dict(weights)  # a graph's nodes were all known; it only propagates over more edges
    assert isinstance(after, Interactions)
    folded, grown = {}, {(before.users, after.users), (before.items, after.items)}
    for name, old in weights.items():
        new = fresh[name]
        by_node = old.shape != new.shape or name.endswith("embedding")
        if by_node and old.shape[:1] + new.shape[:1] == (
            before.users + before.items,
            after.users + after.items,
        ):
            rows = _embedding(old.cpu().reshape(len(old), -1), before, after)
            folded[name] = rows.reshape(new.shape)
        elif all(a == b or (a, b) in grown for a, b in zip(old.shape, new.shape, strict=True)):
            folded[name] = new.clone()
            folded[name][tuple(map(slice, old.shape))] = old
        else:
            raise ValueError(
                f"{name} has no row for each user or item, so nothing can be folded in"
            )
    return folded


def _embedding(old: Tensor, before: Interactions, after: Interactions) -> Tensor:
    """A user moves towards their new items, by those items' share of their pairs.

    A new item lies among its users. Known items stay: moving them too costs much of the recall.
    """
    earlier, now = (ones_at(data.train, after.users, after.items) for data in (before, after))
    had, known, added = earlier.sum(1)[:, None], earlier.sum(0)[:, None] > 0, now - earlier
    users, items = (
        np.pad(side.numpy(), [(0, size - len(side)), (0, 0)])
        for side, size in zip(old.split([before.users, before.items]), now.shape, strict=True)
    )
    pairs = had + added @ known.astype(np.float32)
    users = (had * users + added @ (items * known)) / np.maximum(pairs, 1)
    items = np.where(known, items, added.T @ users / (added.sum(0)[:, None] + _DOUBT))
    return torch.from_numpy(np.concatenate([users, items])).to(old.dtype)

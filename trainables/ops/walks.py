"""The items that walks of three steps from a user reach most, and how much they do."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from trainables.graph import by_degrees
from trainables.ops.selection import leading, padded
from trainables.scoring import few_users
from trainables.sparse import SparseMatrix

# Good graph filters have their power between these. Items are chosen by `R D^-0.4 G D^0.3`.
_LOW, _HIGH, _LIFT = 0.2, 0.4, 0.3


@dataclass(frozen=True)
class Walks:
    """With `R`, `G` and `D` as in the graph filter. Each field has a row for each user."""

    items: Tensor
    # `R D^-0.2 G` at those, and `R D^-0.4 G` over that.
    low: Tensor
    ratio: Tensor

    def scores(self, power: float) -> Tensor:
        """`R D^-power G` at the items, whose logarithm is nearly a line in the power."""
        return (self.ratio ** ((power - _LOW) / (_HIGH - _LOW))).mul_(self.low)

    @classmethod
    def of(cls, held: csr_array, count: int, device: torch.device, histories: csr_array) -> "Walks":
        """So many items for each user, their own only where walks reach too few others.

        Walks start from `histories`, which has the pairs of `held` with their weights.
        """
        users, items = held.shape
        by_item = by_degrees(held, 0.5, 0.5).T.tocsr()
        by_item.resize(padded(items), users)
        back = SparseMatrix.from_scipy(by_item, device)
        degrees = torch.tensor(np.diff(by_item.indptr).clip(1)[:, None]).to(back.values)
        lift, size, parts = degrees**_LIFT, few_users(device, max(held.shape)), []
        for first in range(0, users, size):
            # The first step needs only the items that these users have.
            few = histories[first : first + size]
            own = np.union1d(few.indices, np.zeros(1, np.int64))
            onward = SparseMatrix.from_scipy(by_item[own].T.tocsr(), device)
            rows = torch.tensor(few[:, own].T.toarray()).to(back.values)
            had = torch.tensor(own, device=device)
            high = back.multiply(onward.multiply(rows * degrees[had] ** -_HIGH))
            order = (high * lift).add_(lift, alpha=1e-30).float()  # the popular break ties at 0
            order[had] *= rows == 0
            order[items:] = -1
            if order.is_cpu:
                chosen, _ = leading(order.view(torch.int32).T, count)
            else:
                chosen = order.T.topk(count, sorted=False).indices
            low = back.multiply(onward.multiply(rows * degrees[had] ** -_LOW)).T.gather(1, chosen)
            parts.append((chosen, low, (high.T.gather(1, chosen) / low).where(low > 0, 1)))
        return cls(*map(torch.cat, zip(*parts, strict=True)))

"""EASE: Steck 2019, arXiv 1905.03375."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from trainables.data.dataset import Interactions
from trainables.graph import ones_at
from trainables.model import Model
from trainables.params import OwnMeaning, Params, Range
from trainables.scoring import Computed
from trainables.sparse import SparseMatrix

_ROWS = 1024


class EASEParams(Params):
    l2: Annotated[
        float, Field(gt=0, description="the ridge penalty"), Range(5, 5000, log=True), OwnMeaning()
    ] = 500.0

    presets = tuple({"l2": l2} for l2 in (200.0, 80.0, 30.0, 1500.0, 10.0, 5000.0))


class EASE(Model):
    """With `P = (R^T R + l2 I)^-1`, the scores are `R (I - P / diag(P))`.

    With fewer users than items, the smaller `(R R^T + l2 I)^-1` gives the same scores.
    """

    task = "recommend"
    Params = EASEParams
    params: EASEParams
    data: Interactions

    @classmethod
    def dense_values(cls, params: EASEParams, data: Interactions) -> int:
        return 3 * min(data.users, data.items) ** 2 + 200 * data.items

    @classmethod
    def core_seconds(cls, params: EASEParams, data: Interactions) -> float:
        side = min(data.users, data.items)
        return 2e-11 * side**3 + 3e-10 * side * len(data.train) + 2e-9 * data.users * data.items

    def scorer(self) -> Computed:
        held = ones_at(self.data.train, self.data.users, self.data.items)
        by_user, by_item = (SparseMatrix.from_scipy(m, self.device) for m in (held, held.T.tocsr()))
        if self.data.items <= self.data.users:
            weights = self._inverse(held.T.tocsr())
            weights.div_(-weights.diagonal()).fill_diagonal_(0)
            return Computed(lambda users: by_user.take(users).multiply(weights).T)

        inverse = self._inverse(held)
        # By Woodbury's identity, `R P = K R` and `l2 P = I - R^T K R`, with `K` this inverse.
        explained = []
        for items in torch.arange(self.data.items, device=self.device).split(_ROWS):
            rows = by_item.take(items)
            explained.append(torch.linalg.vecdot(rows.multiply(inverse), rows.dense()))
        scale = (self.params.l2 / (torch.cat(explained) - 1))[:, None]
        return Computed(
            lambda users: (
                by_item.multiply(inverse[users].T).mul_(scale).add_(by_user.take(users).dense().T)
            )
        )

    def _inverse(self, rows: csr_array) -> Tensor:
        gram, columns = np.empty((rows.shape[0],) * 2, np.float32), rows.T.tocsr()
        for start in range(0, len(gram), _ROWS):
            (rows[start : start + _ROWS] @ columns).toarray(out=gram[start : start + _ROWS])
        matrix = torch.from_numpy(gram).to(self.device, torch.get_default_dtype())
        matrix.diagonal().add_(self.params.l2)
        # It is symmetric, so whichever way LAPACK laid it out, one view of it has contiguous rows.
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(matrix))
        return inverse if inverse.is_contiguous() else inverse.T


MODEL = EASE

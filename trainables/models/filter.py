"""A graph filter that needs no training.

It covers GF-CF (Shen et al. 2021, arXiv 2108.07567) and ChebyCF (Kim et al. 2025,
arXiv 2505.00552).
"""

from typing import Annotated, Any

import numpy as np
import torch
from numpy.polynomial.chebyshev import chebinterpolate
from pydantic import Field
from torch import Tensor

from trainables.data.dataset import Interactions
from trainables.graph import by_degrees, ones_at
from trainables.model import Model
from trainables.params import Params, Range, Unless
from trainables.scoring import Computed
from trainables.sparse import SparseMatrix

Power = Annotated[float, Field(ge=-1, le=1)]
_LOW_RANK = Unless("low_weight", 0)
_SVD_ITERATIONS = 8


class FilterParams(Params):
    order: Annotated[
        int, Field(ge=1, le=64, description="degree of the polynomial `p`"), Range(1, 8)
    ] = 1
    flatness: Annotated[
        float,
        Field(gt=0, description="`f`; above 1, `p` has a plateau"),
        Range(0.5, 10, log=True),
        Unless("order", 1),
    ] = 1.0
    power: Annotated[Power, Field(description="`b`, of the item degrees"), Range(0, 0.6)] = 0.0
    rank: Annotated[
        int, Field(ge=1, le=4096, description="columns of `V`"), Range(4, 1024, log=True), _LOW_RANK
    ] = 256
    low_weight: Annotated[
        float, Field(ge=0, description="`w`, of the low-rank term"), Range(0, 1)
    ] = 0.3
    low_power: Annotated[
        Power, Field(description="`c`, of the item degrees in that term"), Range(0, 0.6), _LOW_RANK
    ] = 0.5

    presets = (
        {
            "order": 8,
            "flatness": 2.4,
            "power": 0.3,
            "rank": 512,
            "low_weight": 0.3,
            "low_power": 0.4,
        },
    )


class Filter(Model):
    """A user's row times `D^-b p(I - 2 G) D^b + w D^-c V V^T D^c`.

    `N` is `R` normalised by the roots of both degrees, `G = N^T N`, `V` holds the top eigenvectors
    of `G`, and `p` interpolates `0.5 - 0.5 sign(x) |x|^f`.
    """

    task = "recommend"
    Params = FilterParams
    params: FilterParams
    data: Interactions

    @classmethod
    def dense_values(cls, params: FilterParams, data: Interactions) -> int:
        return (data.users + data.items) * (6 * params.rank + 500)

    @classmethod
    def core_seconds(cls, params: FilterParams, data: Interactions) -> float:
        cells, products = data.users * data.items, 2 * params.order * data.users * len(data.train)
        return cells * (2e-9 + 1e-9 * params.order + 3e-11 * params.rank) + 6e-11 * products

    def scorer(self) -> Computed:
        data, params = self.data, self.params
        held = ones_at(data.train, data.users, data.items)
        norm = SparseMatrix.from_scipy(by_degrees(held, 0.5, 0.5), self.device)
        rows = SparseMatrix.from_scipy(by_degrees(held, 0, params.power), self.device)
        degrees = torch.tensor(np.maximum(held.sum(0), 1)[:, None]).to(norm.values)
        lift = degrees**params.power
        terms: Any = chebinterpolate(
            lambda x: 0.5 - 0.5 * np.sign(x) * abs(x) ** params.flatness, params.order
        )
        if params.order == 1:
            terms = np.array([0.5, -0.5])  # a line has no plateau: it is G, whatever the flatness
        basis = _top_vectors(norm, params.rank if params.low_weight else 0)
        low_rows = SparseMatrix.from_scipy(by_degrees(held, 0, params.low_power), self.device)
        low_users = low_rows.multiply(basis)
        low_items = basis * (params.low_weight * degrees**params.low_power)

        def columns(users: Tensor) -> Tensor:
            # Clenshaw's recurrence. The users' rows are sparse, so adding them costs nothing.
            own = rows.take(users)
            cells = own.pattern.columns.long() * len(users) + own.pattern.rows
            near, far = lift.new_zeros(data.items, len(users)), None
            near.view(-1).index_add_(0, cells, own.values * terms[-1])
            for degree in reversed(range(params.order)):
                twice = 2 if degree else 1
                fresh = norm.transpose().multiply(norm.multiply(near).mul_(-2 * twice))
                fresh.add_(near, alpha=twice).view(-1).index_add_(
                    0, cells, own.values * terms[degree]
                )
                near, far = fresh if far is None else fresh.sub_(far), near
            return near.mul_(lift).addmm_(low_items, low_users[users].T)

        return Computed(columns)


def _top_vectors(norm: SparseMatrix, rank: int) -> Tensor:
    """The top eigenvectors of `norm^T norm`, by subspace iteration from a fixed start."""
    items = norm.pattern.width
    width = min(rank + rank // 4 + 8, items, len(norm.pattern.offsets) - 1)
    if not rank:
        return norm.values.new_zeros(items, 1)
    start = torch.Generator().manual_seed(0)
    basis = torch.randn(items, width, generator=start).to(norm.values)
    for done in range(1, _SVD_ITERATIONS + 1):
        basis = norm.transpose().multiply(norm.multiply(basis))
        if done % 4 == 0:  # rounding has not yet drowned the weaker directions
            basis = torch.linalg.qr(basis).Q
    image = norm.multiply(basis)
    return basis @ torch.linalg.eigh(image.T @ image).eigenvectors[:, -rank:]


MODEL = Filter

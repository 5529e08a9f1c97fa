"""EASE: Steck 2019, arXiv 1905.03375."""

from functools import partial
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from trainables.data.dataset import Interactions
from trainables.evaluation.metrics import Metric
from trainables.history_model import Fit, HistoryModel
from trainables.ops.item_blocks import OWN_SHARE, item_blocks
from trainables.params import OwnMeaning, Range, Unless, Value
from trainables.reuse import reused
from trainables.scoring import Computed, Scorer, SparseDot
from trainables.sparse import SparseMatrix
from trainables.weighting import HistoryParams

Power = Annotated[float, Field(ge=-1, le=1)]
_ROWS = 1024
# A larger Gram matrix is not kept: it would take much memory, and inverting it is most of the work.
_KEPT_SIDE = 6000
_BLOCK = 2048
# Beyond either, a search takes the sparse form.
_DENSE_BYTES, _DENSE_SECONDS = 4e9, 30.0


class EASEParams(HistoryParams):
    l2: Annotated[
        float, Field(gt=0, description="the ridge penalty"), Range(5, 5000, log=True), OwnMeaning()
    ] = 500.0
    l2_power: Annotated[
        Power, Field(description="`g`; an item's penalty grows with its degree"), Range(0, 1)
    ] = 0.0
    user_power: Annotated[
        Power, Field(description="`b`; a user with many items counts for less"), Range(0, 1)
    ] = 0.0
    item_power: Annotated[
        Power, Field(description="`a`; an item with many users is offered less"), Range(-0.2, 0.4)
    ] = 0.0
    block: Annotated[
        int, Field(ge=0, description="items in a block of the sparse form; 0 is the dense form")
    ] = 0
    weights_kept: Annotated[
        int, Field(ge=1, description="the largest weights of each item"), Unless("block", 0)
    ] = 300

    presets = (
        {"l2": 150.0, "l2_power": 0.4, "user_power": 0.5, "item_power": 0.15},
        {"l2": 300.0, "l2_power": 0.3, "user_power": 0.5, "item_power": -0.1},
        {"l2": 200.0},
        {"l2": 80.0},
        {"l2": 30.0},
        {"l2": 1500.0},
        {"l2": 10.0},
        {"l2": 5000.0},
    )


class EASE(HistoryModel):
    """With `P = (X^T X + l2 I)^-1`, the scores are `R S (I - P / diag(P)) S^-1`.

    `X = U^(-b/2) R D^(-g/2)` and `S = D^(a - g/2)`, for the users' and the items' degrees `U` and
    `D`, each over its mean. As published, the three powers are 0.
    """

    Params = EASEParams
    params: EASEParams

    @classmethod
    def settings_on(
        cls, data: Interactions, metric: Metric, *, once: bool = False
    ) -> dict[str, Value]:
        dense, sparse = EASEParams(), EASEParams(block=_BLOCK)
        slow = cls.core_seconds(dense, data) > max(_DENSE_SECONDS, cls.core_seconds(sparse, data))
        return {"block": _BLOCK} if slow or 4 * cls.dense_values(dense, data) > _DENSE_BYTES else {}

    @classmethod
    def dense_values(cls, params: EASEParams, data: Interactions) -> int:
        if not params.block:
            return 3 * min(data.users, data.items) ** 2 + 200 * data.items
        side = min(params.block, data.items)
        return 4 * side**2 + data.items * (12 * min(params.weights_kept, side) + 600)

    @classmethod
    def kept_values(cls, params: EASEParams, data: Interactions) -> int:
        if params.block:
            return int(2 * data.items / OWN_SHARE) + 2 * params.block
        side = min(data.users, data.items)
        return side**2 if side <= _KEPT_SIDE else 0

    @classmethod
    def core_seconds(cls, params: EASEParams, data: Interactions) -> float:
        ranking = 2e-9 * data.users * data.items
        if not params.block:
            side = min(data.users, data.items)
            again = data.users < data.items and params.item_power != 0  # a product with the inverse
            return 2e-11 * side**3 * (1 + again) + 3e-10 * side * len(data.train) + ranking
        side = min(params.block, data.items)
        blocks = 1 if side == data.items else data.items / (OWN_SHARE * side)
        shared = np.square(np.bincount(data.train[:, 0]), dtype=float).sum()
        votes = len(data.train) * min(params.weights_kept, side)
        return 2e-11 * blocks * side**3 + 2e-8 * shared + 1e-8 * votes + ranking

    def fit(self, held: csr_array) -> Fit:
        data, params = self.data, self.params
        users, items = (np.maximum(held.sum(side), 1) for side in (1, 0))
        users, items = users / users.mean(), items / items.mean()
        scaled = _scaled(held, users ** (-params.user_power / 2), items ** (-params.l2_power / 2))
        lift = items ** (params.item_power - params.l2_power / 2)
        if params.block:
            sparse = _scaled(self._sparse_weights(held, scaled), 1 / lift, lift)
            return SparseDot(held, sparse).of_users
        device = self.device
        drop = torch.tensor(1 / lift).to(device, torch.get_default_dtype())

        def lifted(rows: csr_array) -> SparseMatrix:
            return SparseMatrix.from_scipy(_scaled(rows, np.ones(rows.shape[0]), lift), device)

        if data.items <= data.users:
            weights = self._inverse(scaled.T.tocsr())
            weights.div_(-weights.diagonal() / drop).fill_diagonal_(0)

            def by_items(rows: csr_array) -> Scorer:
                asked = lifted(rows)
                return Computed(lambda few: asked.take(few).multiply(weights).T)

            return by_items

        # With fewer users than items, the smaller `K = (X X^T + l2 I)^-1` gives the same scores:
        # by Woodbury's identity, `X P = K X` and `l2 P = I - X^T K X`.
        inverse = self._inverse(scaled)
        by_item = SparseMatrix.from_scipy(scaled.T.tocsr(), self.device)
        explained = []
        for some in torch.arange(data.items, device=self.device).split(_ROWS):
            rows = by_item.take(some)
            explained.append(torch.linalg.vecdot(rows.multiply(inverse), rows.dense()))
        unexplained = (1 - torch.cat(explained))[:, None]
        undone = torch.tensor(users ** (params.user_power / 2)).to(drop)

        def columns(asked: SparseMatrix, trained_on: bool, few: Tensor) -> Tensor:
            own = asked.take(few).dense().T
            if params.item_power or not trained_on:
                left = by_item.multiply(inverse @ by_item.transpose().multiply(own)).sub_(own)
                left.div_(unexplained)
            else:  # the rows of `R S` are multiples of those of `X`
                left = by_item.multiply(inverse[few].T * undone[few])
                left.mul_(-params.l2 / unexplained)
            return left.add_(own).mul_(drop[:, None])

        return lambda rows: Computed(partial(columns, lifted(rows), rows is held))

    def _inverse(self, rows: csr_array) -> Tensor:
        if rows.shape[0] <= _KEPT_SIDE:
            key = self.params.user_power, self.params.l2_power
            gram = reused(self.data, "ease gram", key, lambda: _gram(rows)).clone()
        else:
            gram = _gram(rows)
        factor = self._factor(gram)
        del gram
        # It is symmetric, so whichever way LAPACK laid it out, one view of it has contiguous rows.
        inverse = torch.cholesky_inverse(factor)
        return inverse if inverse.is_contiguous() else inverse.T

    def _factor(self, gram: Tensor) -> Tensor:
        matrix = gram.to(self.device, torch.get_default_dtype())
        matrix.diagonal().add_(self.params.l2)
        return torch.linalg.cholesky(matrix)

    def _sparse_weights(self, held: csr_array, scaled: csr_array) -> csr_array:
        """A row for each item: its largest weights, from a regression on its block alone."""
        size, by_item = self.params.block, scaled.T.tocsr()
        parts = []
        for own, others in reused(self.data, "ease blocks", size, lambda: item_blocks(held, size)):
            block, first = np.concatenate([others, own]), len(others)
            factor = self._factor(_gram(by_item[block]))
            # With the block's own items last, their rows of the inverse need one triangular solve.
            rows = factor.new_zeros(len(own), len(block))
            rows[:, first:] = torch.linalg.solve_triangular(
                factor[first:, first:].T, torch.eye(len(own)).to(factor), upper=True
            )
            rows = torch.linalg.solve_triangular(factor, rows, upper=False, left=False)
            rows = rows / -rows.diagonal(first)[:, None]
            rows.diagonal(first).zero_()
            kept = rows.abs().topk(min(self.params.weights_kept, len(block)), sorted=False).indices
            ends = own.repeat(kept.shape[1]), block[kept.cpu().numpy().ravel()]
            values = rows.gather(1, kept).cpu().numpy().ravel()
            parts.append((values, np.stack(ends).astype(np.int32)))
        weights, places = (np.concatenate(part, -1) for part in zip(*parts, strict=True))
        return csr_array((weights, places), (self.data.items,) * 2)


def _scaled(matrix: csr_array, rows: np.ndarray, columns: np.ndarray) -> csr_array:
    values = matrix.data * rows.repeat(np.diff(matrix.indptr)) * columns[matrix.indices]
    return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def _gram(rows: csr_array) -> Tensor:
    gram, columns = np.empty((rows.shape[0],) * 2, np.float32), rows.T.tocsr()
    for start in range(0, len(gram), _ROWS):
        (rows[start : start + _ROWS] @ columns).toarray(out=gram[start : start + _ROWS])
    return torch.from_numpy(gram)


MODEL = EASE

"""A graph filter that needs no training.

It covers GF-CF (Shen et al. 2021, arXiv 2108.07567) and ChebyCF (Kim et al. 2025,
arXiv 2505.00552).
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np
import torch
from numpy.polynomial.chebyshev import chebinterpolate, chebval
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from trainables.data.dataset import Interactions
from trainables.evaluation.metrics import Metric
from trainables.graph import by_degrees
from trainables.history_model import Fit, HistoryModel
from trainables.ops.spectrum import strip_width, top_vectors
from trainables.ops.walks import Walks
from trainables.params import Range, Unless, Value
from trainables.reuse import reused
from trainables.scoring import Computed, Listed, Scorer, dots
from trainables.sparse import SparseMatrix
from trainables.weighting import HistoryParams

Power = Annotated[float, Field(ge=-1, le=1)]
_LOW_RANK = Unless("low_weight", 0)
# Where the first preset would take longer on all items, a search scores so many for each user.
_SLOW_SECONDS, _CANDIDATES, _MOST_CANDIDATES = 10.0, 200, 1000
_SHARED_RANK = 512


class FilterParams(HistoryParams):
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
    candidates: Annotated[
        int, Field(ge=0, le=10_000, description="items scored for each user; 0 scores all")
    ] = 0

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


class Filter(HistoryModel):
    """A user's row times `D^-b p(I - 2 G) D^b + w D^-c V V^T D^c`.

    `N` is `R` normalised by the roots of both degrees, `G = N^T N`, `V` holds the top eigenvectors
    of `G`, and `p` interpolates `0.5 - 0.5 sign(x) |x|^f`.

    With `candidates`, all that is costly is the same for every trial, and is done once.
    """

    Params = FilterParams
    params: FilterParams

    @classmethod
    def settings_on(
        cls, data: Interactions, metric: Metric, *, once: bool = False
    ) -> dict[str, Value]:
        count = max(_CANDIDATES, 10 * metric.k)
        slow = cls.core_seconds(FilterParams.parse(FilterParams.presets[0]), data) > _SLOW_SECONDS
        return {"candidates": count} if slow and count <= _MOST_CANDIDATES and not once else {}

    @classmethod
    def dense_values(cls, params: FilterParams, data: Interactions) -> int:
        rank = _shared_rank(params) if params.candidates else params.rank
        return (data.users + data.items) * (6 * rank + 500) + 6 * data.users * params.candidates

    @classmethod
    def kept_values(cls, params: FilterParams, data: Interactions) -> int:
        if not params.candidates:
            return (data.items + 1) * params.rank
        # Vectors of this size and of each smaller one, and the walks.
        vectors = (data.items + 1) * (2 * _shared_rank(params) - _SHARED_RANK)
        return vectors + 4 * data.users * params.candidates

    @classmethod
    def core_seconds(cls, params: FilterParams, data: Interactions) -> float:
        cells, product = data.users * data.items, 6e-11 * data.users * len(data.train)
        if params.candidates:
            rank = _shared_rank(params)
            each = 3e-10 * rank * data.users * params.candidates
            return 3e-10 * rank**2 * data.items + 3e-9 * cells + 4 * product + each
        return (
            cells * (2e-9 + 1e-9 * params.order + 3e-11 * params.rank) + 2 * params.order * product
        )

    @property
    def takes_shortcut(self) -> bool:
        return bool(self.params.candidates)

    def scorer(self) -> Scorer:
        if not self.takes_shortcut:
            return self.complete_scorer()
        return self.freshener()(self._of_candidates(self.held()))

    def _terms(self) -> Any:
        """Of `p`, as a Chebyshev series."""
        params = self.params
        terms: Any = chebinterpolate(
            lambda x: 0.5 - 0.5 * np.sign(x) * abs(x) ** params.flatness, params.order
        )
        if params.order == 1:
            terms = np.array([0.5, -0.5])  # a line has no plateau: it is G, whatever the flatness
        return terms

    def _degrees(self, held: csr_array) -> Tensor:
        degrees = np.maximum(held.sum(0), 1)[:, None]
        return torch.tensor(degrees).to(self.device, torch.get_default_dtype())

    def fit(self, held: csr_array) -> Fit:
        params, terms, degrees = self.params, self._terms(), self._degrees(held)
        lift, norm = degrees**params.power, self._on_device(by_degrees(held, 0.5, 0.5))
        divided = self._divider(held)

        def polynomial(rows: SparseMatrix, users: Tensor) -> Tensor:
            # Clenshaw's recurrence. The users' rows are sparse, so adding them costs nothing.
            own = rows.take(users)
            cells = own.pattern.columns.long() * len(users) + own.pattern.rows
            near, far = lift.new_zeros(len(lift), len(users)), None
            near.view(-1).index_add_(0, cells, own.values * terms[-1])
            for degree in reversed(range(params.order)):
                twice = 2 if degree else 1
                fresh = norm.transpose().multiply(norm.multiply(near).mul_(-2 * twice))
                fresh.add_(near, alpha=twice).view(-1).index_add_(
                    0, cells, own.values * terms[degree]
                )
                near, far = fresh if far is None else fresh.sub_(far), near
            return near.mul_(lift)

        if not params.low_weight:
            return lambda rows: Computed(partial(polynomial, divided(rows, params.power)))
        if params.candidates:
            basis = self._shared_spectrum(held)[1][:, -params.rank :].contiguous()
        else:
            _, basis = self._spectrum(held, "filter vectors", params.rank)
        low_items = basis * (params.low_weight * degrees**params.low_power)

        def with_low_rank(rows: csr_array) -> Scorer:
            own, low = divided(rows, params.power), divided(rows, params.low_power).multiply(basis)
            return Computed(lambda users: polynomial(own, users).addmm_(low_items, low[users].T))

        return with_low_rank

    def _of_candidates(self, held: csr_array) -> Scorer:
        params, terms, degrees = self.params, self._terms(), self._degrees(held)
        device, histories, divided = self.device, self.histories(held), self._divider(held)
        count = min(params.candidates, self.data.items)
        values, basis = self._shared_spectrum(held)
        fading = params.history_decay and (params.history_decay, params.half_life_days)
        key = count, device, params.confidence_power, fading
        walks = reused(
            self.data, "filter walks", key, lambda: Walks.of(held, count, device, histories)
        )
        # Below the known eigenvalues, `p` is taken for a line, which it meets half-way: a multiple
        # of `G`. Its value at 0 is left out, since that only scores the user's own items.
        known = values.cpu().double().numpy().clip(1e-4)
        points = np.append(known, known[0] / 2)
        response = chebval(1 - 2 * points, terms) - chebval(1, terms)
        slope = response[-1] / points[-1]
        scores = walks.scores(params.power).mul_((slope * degrees**params.power).take(walks.items))

        def add_low_rank(vectors: Tensor, gains: Tensor, power: float) -> None:
            rows, lift = divided(histories, power), degrees**power
            width = strip_width(vectors)
            for strip, gain in zip(vectors.split(width, 1), gains.split(width), strict=True):
                scores.add_(dots(rows.multiply(strip).mul_(gain), strip * lift, walks.items))

        if params.order > 1:
            add_low_rank(basis, torch.tensor(response[:-1] - slope * known).to(basis), params.power)
        if params.low_weight:
            top = basis[:, -params.rank :]
            add_low_rank(top, torch.full_like(top[0], params.low_weight), params.low_power)
        return Listed(walks.items, scores, self.data.items)

    def _on_device(self, matrix: csr_array) -> SparseMatrix:
        return SparseMatrix.from_scipy(matrix, self.device)

    def _divider(self, held: csr_array) -> Callable[[csr_array, float], SparseMatrix]:
        """Divides histories by a power of their items' degrees in `held`."""
        degrees = np.maximum(np.bincount(held.indices, minlength=held.shape[1]), 1.0)

        def divided(rows: csr_array, power: float) -> SparseMatrix:
            values = (degrees**-power)[rows.indices] * rows.data
            return self._on_device(csr_array((values, rows.indices, rows.indptr), rows.shape))

        return divided

    def _shared_spectrum(self, held: csr_array) -> tuple[Tensor, Tensor]:
        size = _shared_rank(self.params)
        return self._spectrum(held, f"filter vectors {size}", size)

    def _spectrum(self, held: csr_array, name: str, rank: int) -> tuple[Tensor, Tensor]:
        key = rank, self.device

        def build() -> tuple[Tensor, Tensor]:
            return top_vectors(self._on_device(by_degrees(held, 0.5, 0.5)), rank)

        return reused(self.data, name, key, build)


def _shared_rank(params: FilterParams) -> int:
    """One of a few sizes, so that trials of different ranks share their vectors."""
    return max(_SHARED_RANK, 2 ** (params.rank - 1).bit_length())


MODEL = Filter

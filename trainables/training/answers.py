"""What a trained model can say beyond its own users' scores: of new histories, and of items."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array, eye_array
from torch import Tensor
from torch.nn.functional import normalize

from trainables.data.dataset import Interactions, Network, TrainingData
from trainables.graph import by_degrees, ones_at, undirected
from trainables.history_model import Fit, HistoryModel
from trainables.model import Model
from trainables.scoring import Dot, Scorer, Shortlisted, SparseDot
from trainables.sparse import SparseMatrix
from trainables.training.blend import Blend
from trainables.training.served import mixed_users, similar_users

# In a history, an item counts one over its degree to this power: a rare one says more.
_DAMPING = 0.3
# The map from items' vectors to their user's is fitted on so many users, with this ridge.
_FITTED_USERS, _RIDGE = 20_000, 1e-3


class Answers:
    """Of any scorer. A new history is served as the users who have the most similar ones."""

    def __init__(self, scorer: Scorer, data: TrainingData, device: torch.device) -> None:
        self.scorer, self.data, self.device = scorer, data, device

    @staticmethod
    def of(model: Model) -> "Answers":
        if isinstance(model, Blend) and model.task == "recommend":
            return _OfBlend(model)
        if isinstance(model, HistoryModel):
            return _OfHistoryModel(model)
        scorer = model.deployed()
        kind = OfVectors if isinstance(scorer, Dot) else Answers
        return kind(scorer, model.data, model.device)

    @property
    def complete(self) -> Scorer:
        """`scorer`, without a shortcut that gives true scores to a user's leading items alone."""
        return self.scorer.in_full() if isinstance(self.scorer, Shortlisted) else self.scorer

    def for_histories(self, rows: csr_array) -> Scorer:
        """Its users are these rows, which have a 1 for each item."""
        return mixed_users(similar_users(rows, self._held), self.scorer, self.device)

    @cached_property
    def likeness(self) -> Scorer:
        """Its users are the items too. Here it is the cosine of their users or neighbours."""
        unit = by_degrees(self._held.T.tocsr(), 0.5, 0)
        return SparseDot(unit, unit)

    @cached_property
    def _held(self) -> csr_array:
        if isinstance(data := self.data, Network):
            return undirected(data.merged().train, data.nodes)
        assert isinstance(data, Interactions)
        return ones_at(data.train, data.users, data.items)


class OfVectors(Answers):
    """A new user's vector is a linear map of the mean of their items' vectors.

    The map is the one that best gives the trained users theirs, so it suits any dot-product model.
    """

    scorer: Dot

    def for_histories(self, rows: csr_array) -> Scorer:
        linear, length = self._map
        return Dot(normalize(self._means(rows) @ linear) * length, self.scorer.items)

    @cached_property
    def likeness(self) -> Scorer:
        if self.scorer.items.shape[1] == 1:  # a single number, as popularity is, has no direction
            return super().likeness
        unit = normalize(self.scorer.items)
        return Dot(unit, unit)

    @cached_property
    def _map(self) -> tuple[Tensor, Tensor]:
        """With the usual length of a user's vector."""
        active = np.flatnonzero(np.diff(self._held.indptr))
        some = np.random.default_rng(0).permutation(active)[:_FITTED_USERS]
        means = self._means(self._held[some]).double()
        users = self.scorer.users[torch.tensor(some, device=self.device)]
        gram = means.T @ means
        gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + 1e-30)
        linear = torch.linalg.solve(gram, means.T @ normalize(users).double())
        return linear.to(users), torch.linalg.vector_norm(users, dim=1).mean()

    @cached_property
    def _shares(self) -> np.ndarray:
        return np.maximum(self._held.sum(0), 1) ** -_DAMPING

    def _means(self, rows: csr_array) -> Tensor:
        shares = csr_array((self._shares[rows.indices], rows.indices, rows.indptr), rows.shape)
        shares.data /= shares.sum(1).repeat(np.diff(rows.indptr))
        return SparseMatrix.from_scipy(shares, self.device).multiply(self.scorer.items)


class _OfHistoryModel(Answers):
    def __init__(self, model: HistoryModel) -> None:
        model.keeps_fit = True
        super().__init__(model.deployed(), model.data, model.device)
        self.model = model

    @cached_property
    def complete(self) -> Scorer:
        return self.model.complete_scorer() if self.model.takes_shortcut else self.scorer

    def for_histories(self, rows: csr_array) -> Scorer:
        return self._freshener(self._fit(rows))

    @cached_property
    def likeness(self) -> Scorer:
        """What a history of that item alone is offered, whatever is in fashion."""
        return self._fit(eye_array(self.model.data.items, dtype=np.float32, format="csr"))

    @property
    def _fit(self) -> Fit:
        return self.model.fitted()[1]

    @cached_property
    def _freshener(self) -> Callable[[Scorer], Scorer]:
        return self.model.freshener()


class _OfBlend(Answers):
    def __init__(self, model: Blend) -> None:
        self.model, self.members = model, list(map(Answers.of, model.models))
        super().__init__(model.mix([one.scorer for one in self.members]), model.data, model.device)

    @cached_property
    def complete(self) -> Scorer:
        return self.model.mix([one.complete for one in self.members])

    def for_histories(self, rows: csr_array) -> Scorer:
        return self.model.mix([one.for_histories(rows) for one in self.members])

    @cached_property
    def likeness(self) -> Scorer:
        return self.model.mix([one.likeness for one in self.members])

"""What the training-free recommenders share: their scores follow from a user's items alone."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

import torch
from scipy.sparse import csr_array

from trainables.data.dataset import Interactions
from trainables.graph import ones_at
from trainables.model import Model
from trainables.params import Params, Value
from trainables.scoring import Computed, Listed, Scorer
from trainables.weighting import (
    HistoryParams,
    freshness,
    history_weights,
    idle_weighting,
    starting_half_life,
)

# From histories, a row for each and a column for each item, to the scorer whose users they are.
Fit = Callable[[csr_array], Scorer]


class HistoryModel(Model):
    """A subclass writes `fit`. Times and amounts act on the histories that go into that and on the
    scores that come out, so trials that differ in them still share their costly work.
    """

    task = "recommend"
    Params: ClassVar[type[Params]] = HistoryParams
    params: HistoryParams
    data: Interactions
    # A fit can be large, so only a model that is being served holds on to it.
    keeps_fit = False
    _kept: tuple[csr_array, Fit] | None = None

    @classmethod
    def idle_on(cls, data: Interactions) -> set[str]:
        return idle_weighting(data)

    @classmethod
    def starts_on(cls, data: Interactions) -> dict[str, Value]:
        return starting_half_life(data, 1)

    @property
    def takes_shortcut(self) -> bool:
        """Whether `scorer` leaves all but each user's leading items at 0."""
        return False

    @abstractmethod
    def fit(self, held: csr_array) -> Fit:
        """`held` has a 1 for each training pair."""

    def fitted(self) -> tuple[csr_array, Fit]:
        if self._kept:
            return self._kept
        held = self.held()
        found = held, self.fit(held)
        self._kept = found if self.keeps_fit else None
        return found

    def scorer(self) -> Scorer:
        return self.complete_scorer()

    def complete_scorer(self) -> Scorer:
        """It scores every item, even where `scorer` takes a shortcut."""
        held, fit = self.fitted()
        return self.freshener()(fit(self.histories(held)))

    def held(self) -> csr_array:
        return ones_at(self.data.train, self.data.users, self.data.items)

    def histories(self, held: csr_array) -> csr_array:
        """The users' own. It is `held` itself if all pairs count alike."""
        if (weights := history_weights(self.params, self.data)) is None:
            return held
        return csr_array((weights.astype(held.dtype), self.data.train.T), held.shape)

    def freshener(self) -> Callable[[Scorer], Scorer]:
        """Multiplies each item's scores by how recent its pairs are."""
        if (factors := freshness(self.params, self.data)) is None:
            return lambda scorer: scorer
        column = torch.tensor(factors[:, None]).to(self.device, torch.get_default_dtype())

        def freshened(scorer: Scorer) -> Scorer:
            if isinstance(scorer, Listed):
                return Listed(scorer.items, scorer.scores * column.take(scorer.items), scorer.count)
            return Computed(lambda few: scorer.columns(few) * column)

        return freshened

"""Item-based nearest neighbours: Deshpande and Karypis 2004. It covers the random walk RP3beta."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array

from trainables.data.dataset import Interactions
from trainables.evaluation.ranking import Ranker
from trainables.graph import by_degrees
from trainables.history_model import Fit, HistoryModel
from trainables.params import Range
from trainables.scoring import SparseDot
from trainables.weighting import HistoryParams


class ItemKNNParams(HistoryParams):
    neighbours: Annotated[
        int,
        Field(ge=1, le=10_000, description="similar items that each item votes for"),
        Range(10, 1000, log=True),
    ] = 100
    asymmetry: Annotated[
        float,
        Field(ge=0, le=1, description="power of the offered item's count; 0.5 is the cosine"),
        Range(0.1, 0.7),
    ] = 0.5
    user_power: Annotated[
        float,
        Field(ge=0, le=2, description="a shared user counts one over their degree to this power"),
        Range(0, 1),
    ] = 0.0
    voter_weight: Annotated[
        float,
        Field(ge=-1, le=1, description="an item's votes are multiplied by its count to this power"),
        Range(-0.1, 0.5),
    ] = 0.0

    presets = (
        {"neighbours": 300, "asymmetry": 0.45, "user_power": 0.8},
        {"neighbours": 300, "asymmetry": 0.2, "user_power": 0.6, "voter_weight": 0.25},
        {"asymmetry": 0.3},
        {"neighbours": 20, "asymmetry": 0.3},
        {"neighbours": 20},
    )


class ItemKNN(HistoryModel):
    """Each of a user's items votes for its nearest items, with their similarity."""

    uses_device = False
    Params = ItemKNNParams
    params: ItemKNNParams

    @classmethod
    def dense_values(cls, params: ItemKNNParams, data: Interactions) -> int:
        return data.items * (14 * params.neighbours + 200)

    @classmethod
    def core_seconds(cls, params: ItemKNNParams, data: Interactions) -> float:
        shared = np.square(np.bincount(data.train[:, 0]), dtype=float).sum()
        votes = len(data.train) * params.neighbours
        return 2e-9 * data.items * (data.users + data.items) + 2e-8 * (shared + votes)

    def fit(self, held: csr_array) -> Fit:
        data, power = self.data, self.params.asymmetry
        by_item = held.T.tocsr()
        voters = by_degrees(by_item, 1 - power - self.params.voter_weight, self.params.user_power)
        similar = SparseDot(voters, by_degrees(by_item, power, 0))
        items = np.arange(data.items, dtype=np.int32)
        count = min(self.params.neighbours, data.items)
        ranker = Ranker(items, data.items, np.stack([items, items], 1), count, torch.device("cpu"))
        nearest, votes = (part.numpy() for part in ranker.top(similar))
        found = votes > 0
        places = nearest[found], np.nonzero(found)[0]
        weights = csr_array((votes[found], places), (data.items, data.items))
        return SparseDot(held, weights).of_users


MODEL = ItemKNN

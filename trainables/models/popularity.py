"""The same list for everybody: the items that most users have."""

import numpy as np
import torch
from numpy.typing import NDArray

from trainables.data.dataset import Interactions
from trainables.model import Model
from trainables.params import Params
from trainables.scoring import Dot


class Popularity(Model):
    task = "recommend"
    uses_device = False
    data: Interactions

    @classmethod
    def core_seconds(cls, params: Params, data: Interactions) -> float:
        return 1e-9 * data.users * data.items

    def counts(self) -> NDArray[np.float64]:
        return np.bincount(self.data.train[:, 1], minlength=self.data.items).astype(float)

    def scorer(self) -> Dot:
        users = torch.ones(self.data.users, 1, device=self.device)
        return Dot(users, torch.tensor(self.counts()[:, None]).to(users))


MODEL = Popularity

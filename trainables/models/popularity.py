"""The same list for everybody: the items that most users have."""

import numpy as np
import torch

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

    def scorer(self) -> Dot:
        counts = np.bincount(self.data.train[:, 1], minlength=self.data.items)
        users = torch.ones(self.data.users, 1, device=self.device)
        return Dot(users, torch.tensor(counts[:, None]).to(users))


MODEL = Popularity

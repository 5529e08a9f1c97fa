"""Preferential attachment: two nodes score the product of their degrees."""

import torch

from trainables.model import Model
from trainables.scoring import Dot


class Degree(Model):
    task = "link"
    uses_device = False

    def scorer(self) -> Dot:
        # Plus one, or a node without edges would have no preference among the others.
        degrees = 1 + self.data.degrees()
        column = torch.tensor(degrees[:, None], dtype=torch.get_default_dtype(), device=self.device)
        return Dot(column, column)


MODEL = Degree

"""Two nodes score the number of neighbours that they share."""

import numpy as np

from trainables.model import Model
from trainables.ops.paths import path_scorer
from trainables.scoring import Scorer


class CommonNeighbours(Model):
    task = "link"
    uses_device = False

    def scorer(self) -> Scorer:
        return path_scorer(self.data, np.ones(self.data.nodes), self.device)


MODEL = CommonNeighbours

"""Zhou, Lü and Zhang 2009: each shared neighbour counts one over its degree."""

import numpy as np

from trainables.model import Model
from trainables.ops.paths import path_scorer
from trainables.scoring import Scorer


class ResourceAllocation(Model):
    task = "link"
    uses_device = False

    def scorer(self) -> Scorer:
        return path_scorer(self.data, 1 / np.maximum(self.data.degrees(), 1), self.device)


MODEL = ResourceAllocation

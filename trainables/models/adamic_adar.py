"""Adamic and Adar 2003: each shared neighbour counts one over the logarithm of its degree."""

import numpy as np

from trainables.model import Model
from trainables.ops.paths import path_scorer
from trainables.scoring import Scorer


class AdamicAdar(Model):
    task = "link"
    uses_device = False

    def scorer(self) -> Scorer:
        # A node with one neighbour is shared by no two.
        return path_scorer(self.data, 1 / np.log(np.maximum(self.data.degrees(), 2)), self.device)


MODEL = AdamicAdar

"""Adamic and Adar 2003: each shared neighbour counts one over the logarithm of its degree."""

import numpy as np
from scipy.sparse import diags_array

from trainables.graph import undirected
from trainables.model import Model
from trainables.scoring import SparseDot


class AdamicAdar(Model):
    task = "link"

    def scorer(self) -> SparseDot:
        links = undirected(self.data.train, self.data.nodes)
        # A node with one neighbour is shared by no two.
        return SparseDot(links @ diags_array(1 / np.log(np.maximum(links.sum(0), 2))), links)


MODEL = AdamicAdar

"""Scoring two nodes by the shortest paths that could join them."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import diags_array
from torch import Tensor

from trainables.data.dataset import Network
from trainables.graph import undirected
from trainables.scoring import Computed, Scorer, SparseDot
from trainables.sparse import SparseMatrix


def path_scorer(data: Network, weights: NDArray[np.float64], device: torch.device) -> Scorer:
    """Each path counts the product of its inner nodes' weights.

    Paths have two edges or, since nodes of opposite sides share no neighbour, three.
    """
    links = undirected(data.train, data.nodes)
    weighted = links @ diags_array(weights)
    if not data.left:
        return SparseDot(weighted, links)
    first, onward = (SparseMatrix.from_scipy(matrix, device) for matrix in (links, weighted))

    def columns(nodes: Tensor) -> Tensor:
        return onward.multiply(onward.multiply(first.take(nodes).dense().T))

    return Computed(columns)

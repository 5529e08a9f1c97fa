"""The normalised adjacency matrix."""

import numpy as np
import torch
from scipy.sparse import csr_array, eye_array

from trainables.data.parts import Pairs
from trainables.params import Params
from trainables.sparse import SparseMatrix


def adjacency(edges: Pairs, nodes: int, params: Params, device: torch.device) -> SparseMatrix:
    """`D^-1/2 A D^-1/2` of an undirected graph whose edges are listed once each."""
    matrix = csr_array((np.ones(len(edges), np.float32), edges.T), shape=(nodes, nodes))
    matrix = matrix + matrix.T
    if params.self_loops:
        matrix = matrix + eye_array(nodes, dtype=np.float32, format="csr")
    degrees = np.diff(matrix.indptr)
    scale = np.maximum(degrees, 1) ** -0.5
    matrix.data = np.repeat(scale, degrees) * scale[matrix.indices]
    return SparseMatrix.from_scipy(matrix, device, params.backend, symmetric=True)

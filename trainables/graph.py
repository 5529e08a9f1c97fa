"""The training pairs as matrices."""

import numpy as np
import torch
from scipy.sparse import csr_array, eye_array

from trainables.data.dataset import Pairs
from trainables.params import GraphParams
from trainables.sparse import SparseMatrix


def ones_at(pairs: Pairs, rows: int, columns: int) -> csr_array:
    return csr_array((np.ones(len(pairs), np.float32), pairs.T), shape=(rows, columns))


def undirected(edges: Pairs, nodes: int) -> csr_array:
    """`A` of a graph whose edges are listed once each."""
    matrix = ones_at(edges, nodes, nodes)
    return matrix + matrix.T


def by_degrees(matrix: csr_array, row_power: float, column_power: float) -> csr_array:
    """Each entry divided by these powers of the number of entries in its row and in its column."""
    rows = np.diff(matrix.indptr)
    columns = np.maximum(np.bincount(matrix.indices, minlength=matrix.shape[1]), 1.0)
    scale = np.repeat(np.maximum(rows, 1.0) ** -row_power, rows)
    scale *= (columns**-column_power)[matrix.indices]
    return csr_array((scale * matrix.data, matrix.indices, matrix.indptr), matrix.shape)


def adjacency(
    edges: Pairs,
    nodes: int,
    params: GraphParams,
    device: torch.device,
    powers: tuple[float, float] = (0.5, 0.5),
) -> SparseMatrix:
    """`D^-a A D^-b`, for `powers` a and b."""
    matrix = undirected(edges, nodes)
    if params.self_loops:
        matrix = matrix + eye_array(nodes, dtype=np.float32, format="csr")
    return SparseMatrix.from_scipy(
        by_degrees(matrix, *powers), device, params.backend, symmetric=powers[0] == powers[1]
    )

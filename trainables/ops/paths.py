"""Scoring two nodes by the shortest paths that could join them."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array
from torch import Tensor

from trainables.data.dataset import Network
from trainables.graph import undirected
from trainables.scoring import Computed, Scorer, SparseDot, runs_of
from trainables.sparse import SparseMatrix

Nodes = NDArray[np.integer]
# A prime: the bytes of a table that rules out most pairs without a search. Of up to 8,000 nodes, it
# has a place for every pair.
_TABLE_SIZE = 2**26 - 5
# What a step from one node costs a core, for each edge and for each node.
_SECONDS_AN_EDGE, _SECONDS_A_NODE = 3e-10, 1e-9


def walk_seconds(data: Network, pairs: int) -> float:
    """About how long one step of a walk from an end of so many pairs takes."""
    step = _SECONDS_AN_EDGE * len(data.train) + _SECONDS_A_NODE * data.nodes
    return min(pairs, data.nodes) * step


class Neighbours:
    """Work and memory follow the smaller degree of each pair, so that a hub costs little."""

    def __init__(self, links: csr_array) -> None:
        self.links, self.degrees = links.sorted_indices(), np.diff(links.indptr)
        self._nodes = nodes = len(self.degrees)
        keys = np.arange(nodes).repeat(self.degrees) * nodes + self.links.indices
        # The last key is above every pair's, so that a search always lands on one.
        self._keys = np.append(keys, nodes**2)
        self._table = np.zeros(min(nodes**2, _TABLE_SIZE), bool)
        self._table[keys % _TABLE_SIZE] = True

    def are_linked(self, a: Nodes, b: Nodes) -> NDArray[np.bool_]:
        keys = a.astype(np.int64) * self._nodes + b
        if self._nodes**2 <= _TABLE_SIZE:
            return self._table.take(keys)
        linked = self._table.take(keys % _TABLE_SIZE)
        keys = keys[linked]
        linked[linked] = self._keys[np.searchsorted(self._keys, keys)] == keys
        return linked

    def step(self, nodes: Nodes, rng: np.random.Generator) -> Nodes:
        """A random neighbour of each."""
        starts = self.links.indptr
        return self.links.indices[rng.integers(starts[nodes], starts[nodes + 1])]

    def shared(self, a: Nodes, b: Nodes, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """For each row of `weights`, and each pair, the sum over the neighbours that they share."""
        sums = np.zeros((len(weights), len(a)))
        for part, pair, node in self._between(a, b):
            for row, own in zip(sums[:, part], weights, strict=True):
                row[:] = np.bincount(pair, own[node], len(row))
        return sums

    def _between(self, a: Nodes, b: Nodes) -> Iterator[tuple[slice, Nodes, Nodes]]:
        swap = self.degrees[a] > self.degrees[b]
        few, many = np.where(swap, b, a), np.where(swap, a, b)
        for part in runs_of(self.degrees[few]):
            rows = self.links[few[part]]
            pair = np.arange(rows.shape[0]).repeat(np.diff(rows.indptr))
            found = np.flatnonzero(self.are_linked(many[part][pair], rows.indices))
            yield part, pair[found], rows.indices[found]


class _SharedNeighbours(SparseDot):
    def __init__(self, links: csr_array, weights: NDArray[np.float64]) -> None:
        super().__init__(links @ diags_array(weights), links)
        self.neighbours, self.weights = Neighbours(links), weights

    def pairs(self, users: Tensor, items: Tensor) -> Tensor:
        sums = self.neighbours.shared(users.cpu().numpy(), items.cpu().numpy(), self.weights[None])
        return torch.from_numpy(sums[0]).to(users.device, torch.get_default_dtype())


def path_scorer(data: Network, weights: NDArray[np.float64], device: torch.device) -> Scorer:
    """Each path counts the product of its inner nodes' weights.

    Paths have two edges or, since nodes of opposite sides share no neighbour, three.
    """
    links = undirected(data.train, data.nodes)
    if not data.left:
        return _SharedNeighbours(links, weights)
    weighted = links @ diags_array(weights)
    first, onward = (SparseMatrix.from_scipy(matrix, device) for matrix in (links, weighted))

    def columns(nodes: Tensor) -> Tensor:
        return onward.multiply(onward.multiply(first.take(nodes).dense().T))

    return Computed(columns)

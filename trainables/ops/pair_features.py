"""What a graph says about a pair of nodes, as a row of numbers that ignores the pair's order."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn.functional import normalize

from trainables.data.dataset import Network, Pairs
from trainables.features import scaled_features
from trainables.graph import by_degrees, undirected
from trainables.ops.forest import Table
from trainables.ops.paths import Neighbours, Nodes
from trainables.ops.spectrum import top_vectors
from trainables.scoring import Dot, SparseDot, few_users
from trainables.sparse import SparseMatrix

_CPU = torch.device("cpu")
# Walks up to this long have a column each. Longer ones count only in the sum and the distance.
_LISTED_STEPS = 6
_DAMPING = 0.85
# Node features are cut down to so many directions before they are propagated.
_RANK = 96
# A node's clustering is judged by so many pairs of its neighbours.
_WEDGES = 24


@dataclass(frozen=True)
class Content:
    """The nodes' own features, which hiding edges does not change."""

    cosine: SparseDot
    vectors: Tensor

    @classmethod
    def of(cls, data: Network) -> "Content | None":
        if data.featureless or not data.features.nnz:
            return None
        unit = scaled_features(data.features, idf=True, norm=2)
        bound = (abs(unit).sum(0).max() * abs(unit).sum(1).max()) ** 0.5  # of its singular values
        matrix = SparseMatrix.from_scipy(unit / bound, _CPU)
        return cls(SparseDot(unit, unit), matrix.multiply(top_vectors(matrix, _RANK)[1]))


class PairFeatures:
    """`steps` is the longest walk. At 2, no pair costs a pass over the graph."""

    def __init__(self, edges: Pairs, data: Network, content: Content | None, steps: int) -> None:
        self.left, self.content, self.steps = data.left, content, steps if steps > 2 else 0
        links = undirected(edges, data.nodes)
        self.neighbours = Neighbours(links)
        self.degrees = degrees = self.neighbours.degrees.astype(np.float64)
        self._graph = SparseMatrix.from_scipy(by_degrees(links, 0.5, 0.5), _CPU)
        some = np.maximum(degrees, 2)
        self._weights = np.stack([np.ones(data.nodes), 1 / np.log(some), 1 / some])
        self._component = connected_components(links, directed=False)[1]
        self._own = self._of_nodes(links)
        # Of a pair, the node that is first in this order is described first.
        side = np.arange(data.nodes) >= data.left
        self._place = np.lexsort([*self._own.T[::-1], side]).argsort()
        self._twin = np.roll(np.arange(data.nodes), data.left) if data.directed else None
        self._smoothed: list[Dot] = []
        if content:
            once = normalize(content.vectors)
            for _ in range(3):
                self._smoothed.append(Dot(*[normalize(once)] * 2))
                once = once + 2 * self._graph.multiply(once)

    def __call__(self, a: Nodes, b: Nodes) -> tuple[Table, NDArray[np.float64]]:
        """The rows, and the weights of each pair's walks of two and of three steps.

        Each distinct node of `a` costs a pass over the graph for each step.
        """
        swap = self._place[a] > self._place[b]
        first, second = self._own[np.where(swap, b, a)], self._own[np.where(swap, a, b)]
        count, adamic_adar, allocation = self.neighbours.shared(a, b, self._weights)
        one, other = np.maximum(first[:, 0], 1), np.maximum(second[:, 0], 1)
        columns = [*first.T, *second.T, one * other, self._component[a] == self._component[b]]
        columns += [count, adamic_adar, allocation, count / (one + other - count), count / one]
        columns += [allocation / one, allocation / (one * other) ** 0.5]
        if self._twin is not None:  # the edge in the other direction, and each end's other role
            source, target = self._twin[np.minimum(a, b)], self._twin[np.maximum(a, b)]
            columns += [self.neighbours.are_linked(source, target), *self.degrees[[source, target]]]
        three = np.zeros(len(a))
        if self.steps:
            walks, root = self._walks(a, b), (one * other) ** 0.5
            three, damped = walks[1] * root, _DAMPING ** np.arange(len(walks)) @ walks
            distance = np.where(walks.any(0), (walks > 0).argmax(0), len(walks))
            # Over the root of the degrees, a long walk's weight is the same for all pairs.
            columns += [three, *(walks[1 : _LISTED_STEPS - 1] / root), damped, damped / root]
            columns += [distance]
        if self.content:
            ends = torch.from_numpy(a).long(), torch.from_numpy(b).long()
            columns += [one.pairs(*ends).numpy() for one in (self.content.cosine, *self._smoothed)]
        # Rounded, or the order of a sum could take a pair to the other side of a threshold.
        table = torch.from_numpy(np.stack(columns, dtype=np.float32)).bfloat16().float()
        return table.numpy().T, np.stack([allocation, three])

    def short_walks(self, nodes: Tensor) -> list[Tensor]:
        """The weights of the walks of two and of three steps, from these nodes to all."""
        root = torch.from_numpy(self.degrees**0.5).float()
        walks = [
            walk * root[:, None] * root[nodes]
            for walk in islice(self._spread(nodes), 2 if self.steps else 1)
        ]
        return walks if self.steps else [*walks, torch.zeros(())]

    def _spread(self, nodes: Tensor) -> Iterator[Tensor]:
        """These columns of `L^2`, `L^3` and so on."""
        state = self._graph.take(nodes).dense().T
        while True:
            yield (state := self._graph.multiply(state))

    def _walks(self, a: Nodes, b: Nodes) -> NDArray[np.float64]:
        sources, place = np.unique(a, return_inverse=True)
        count, order = few_users(_CPU, len(self.degrees)), np.argsort(place)
        walks = np.empty((self.steps - 1, len(a)))
        cuts = np.searchsorted(place[order], np.arange(count, len(sources), count))
        chunks = torch.from_numpy(sources).long().split(count)
        for few, pairs in zip(chunks, np.split(order, cuts), strict=True):
            cells = b[pairs].astype(np.int64) * len(few) + place[pairs] % count
            for row, state in zip(walks, self._spread(few), strict=False):
                row[pairs] = state.numpy().take(cells)
        return walks

    def _of_nodes(self, links: csr_array) -> Table:
        """Degree, three summaries of the neighbours' degrees, clustering, and component size."""
        degrees, some = self.degrees, np.maximum(self.degrees, 1)
        columns = [degrees, links @ degrees / some, links @ (1 / some) / some]
        columns += [links.multiply(degrees).max(1).toarray().ravel()]
        columns += [self._clustering(), np.bincount(self._component)[self._component]]
        return np.stack(columns, 1, dtype=np.float32)

    def _clustering(self) -> NDArray[np.float64]:
        """The share of pairs of a node's neighbours that are linked; -1 if it has no two."""
        links, shares = self.neighbours.links, np.full(len(self.degrees), -1.0)
        nodes = np.flatnonzero(self.degrees > 1)
        start, degree = links.indptr[nodes], self.neighbours.degrees[nodes]
        linked = np.zeros(len(nodes))
        for turn in range(_WEDGES):  # evenly spread, and not drawn, so that no seed is needed
            one = (degree * (turn * 0.618034 % 1)).astype(int)
            other = (one + 1 + ((degree - 1) * ((turn + 0.5) / _WEDGES)).astype(int)) % degree
            ends = links.indices[start + one], links.indices[start + other]
            linked += self.neighbours.are_linked(*ends)
        shares[nodes] = linked / _WEDGES
        return shares

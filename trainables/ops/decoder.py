"""What a link decoder may add to the dot product: an MLP, and terms for shared neighbours."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from trainables.data.dataset import Network, Pairs, distinct, keys_of
from trainables.graph import undirected
from trainables.ops.paths import Neighbours

# Non-edges are drawn from pools that hold so many for each edge, and at most so many.
_POOL_RATIO, _LARGEST_POOL = 20, 2**21


class Decoder(nn.Module):
    """Both additions start at 0. Without them it has no weights."""

    def __init__(self, width: int, layers: int, shared: bool, rng: torch.Generator) -> None:
        super().__init__()
        hidden = (torch.empty(width, width, device=rng.device) for _ in range(layers))
        self.hidden = nn.ParameterList(nn.init.xavier_uniform_(w, generator=rng) for w in hidden)
        self.biases = nn.ParameterList(torch.zeros(width, device=rng.device) for _ in range(layers))
        self.out = nn.Parameter(torch.zeros(width, device=rng.device)) if layers else None
        self.shared = nn.Parameter(torch.zeros(3, device=rng.device)) if shared else None

    def forward(self, vectors: Tensor, a: Tensor, b: Tensor, terms: Tensor | None) -> Tensor:
        """What is added to these pairs' dot products."""
        added = (
            vectors.new_zeros(()) if self.shared is None or terms is None else terms @ self.shared
        )
        if self.out is None:
            return added
        root = vectors.shape[1] ** 0.5  # a product's entries shrink as the vectors widen
        state = vectors.index_select(0, a) * vectors.index_select(0, b) * root
        for weight, bias in zip(self.hidden, self.biases, strict=True):
            state = linear(state, weight, bias).relu_()
        return added + state @ self.out / root


class Surroundings:
    """Counts and near non-edges, made on the host once, so that a step need only look them up."""

    def __init__(self, data: Network, seed: int, device: torch.device) -> None:
        self.edges, self.left, self.seed, self.device = data.train, data.left, seed, device
        self.neighbours = Neighbours(undirected(data.train, data.nodes))
        self._weights = np.stack([np.ones(data.nodes), 1 / np.maximum(data.degrees(), 1)])

    def terms(self, a: Tensor, b: Tensor) -> Tensor:
        """Whether each pair shares a neighbour, and the logs of how many, and of their rarity."""
        count, allocation = self.neighbours.shared(a.cpu().numpy(), b.cpu().numpy(), self._weights)
        terms = np.stack([count > 0, np.log1p(count), np.log1p(allocation)], 1)
        return torch.from_numpy(terms).to(self.device, torch.get_default_dtype())

    def draw(self, count: int, hard_share: float, rng: torch.Generator) -> Tensor:
        """Columns of non-edges, of which this share are the ends of short walks."""
        near, far = self._pools
        hard = round(count * hard_share) if near.shape[1] else 0
        picks = [
            pool[:, torch.randint(pool.shape[1], (size,), generator=rng, device=self.device)]
            for pool, size in ((near, hard), (far, count - hard))
            if size
        ]
        return torch.cat(picks, 1)

    def pooled_terms(self, a: Tensor, b: Tensor) -> Tensor:
        """`terms` of edges and of pairs from `draw`."""
        keys, terms = self._table
        return terms.index_select(0, torch.searchsorted(keys, a << 32 | b))

    @cached_property
    def _pools(self) -> list[Tensor]:
        rng, neighbours = np.random.default_rng(self.seed), self.neighbours
        size, nodes = min(_POOL_RATIO * len(self.edges), _LARGEST_POOL), len(neighbours.degrees)
        first = last = rng.choice(neighbours.links.indices, size)
        for _ in range(3 if self.left else 2):
            last = neighbours.step(last, rng)
        anywhere = rng.integers((0, self.left), (self.left or nodes, nodes), (size, 2))
        pools = (
            self._non_edges(np.sort(pairs)) for pairs in (np.stack([first, last], 1), anywhere)
        )
        return [torch.tensor(pool.T, dtype=torch.int64, device=self.device) for pool in pools]

    def _non_edges(self, pairs: Pairs) -> Pairs:
        return pairs[(pairs[:, 0] < pairs[:, 1]) & ~self.neighbours.are_linked(*pairs.T)]

    @cached_property
    def _table(self) -> tuple[Tensor, Tensor]:
        pairs = distinct(np.concatenate([self.edges, torch.cat(self._pools, 1).cpu().numpy().T]))
        return torch.tensor(keys_of(pairs), device=self.device), self.terms(*torch.tensor(pairs.T))

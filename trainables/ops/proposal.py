"""Non-edges that are hard to tell from edges, drawn with odds that are known exactly."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainables.data.dataset import Pairs, keys_of
from trainables.ops.pair_features import PairFeatures
from trainables.ops.paths import Nodes

# The ends of a walk of two steps, those of one of three, two nodes by degree, and any two nodes.
_SHARES = np.array([0.3, 0.3, 0.15, 0.25])
# So many draws share their first node, whose walks are the cost.
_SIBLINGS = 6


class Proposal:
    """A walk starts at the end of a random edge, so that a pair's two orders have equal odds."""

    def __init__(self, features: PairFeatures, edges: Pairs) -> None:
        """`edges` are never drawn; `features` may be of only some of them."""
        self.features, self.edges = features, edges
        # A node without any edge stands for one whose edges are held out, and so is no example.
        self._known = np.flatnonzero(np.bincount(edges.ravel()))
        ends = features.degrees.sum()
        possible = [ends and not features.left, ends and features.steps, ends, True]
        self._shares = _SHARES * np.array(possible, bool) / _SHARES[np.array(possible, bool)].sum()
        self._scales = self._shares / np.maximum([ends, ends, ends**2, len(self._known) ** 2], 1)

    def draw(self, count: int, rng: np.random.Generator) -> Pairs:
        """So many draws, less those that are edges or cannot be."""
        features, ends = self.features, self.features.neighbours.links.indices
        firsts, seconds = [], []
        for kind, size in enumerate(np.ceil(count * self._shares / _SIBLINGS).astype(int)):
            pool = self._known if kind == 3 else ends
            firsts.append(last := rng.choice(pool, size).repeat(_SIBLINGS))
            for _ in range(kind + 2 if kind < 2 else 0):
                last = features.neighbours.step(last, rng)
            seconds.append(last if kind < 2 else rng.choice(pool, len(last)))
        pairs = np.stack([np.concatenate(firsts), np.concatenate(seconds)], 1).astype(np.int32)
        low, high = (ordered := np.sort(pairs)).T
        apart = (low < features.left) & (high >= features.left) if features.left else low < high
        return pairs[apart & ~np.isin(keys_of(ordered), keys_of(self.edges))]

    def odds(self, a: Nodes, b: Nodes, walks: NDArray[np.float64]) -> NDArray[np.float64]:
        """Of drawing each pair, given what `PairFeatures` says of its short walks."""
        degrees, scales = self.features.degrees, self._scales
        return scales[:2] @ walks + scales[2] * degrees[a] * degrees[b] + scales[3]

    def columns(self, nodes: Tensor) -> Tensor:
        """The log of the same, for these nodes with all."""
        degrees, scales = torch.from_numpy(self.features.degrees).float(), self._scales.tolist()
        two, three = self.features.short_walks(own := nodes.cpu())
        odds = torch.outer(degrees, scales[2] * degrees[own]).add_(scales[3])
        return odds.add_(two, alpha=scales[0]).add_(three, alpha=scales[1]).log_().to(nodes.device)

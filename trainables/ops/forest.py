"""Boosted trees: grown by scikit-learn, and kept as plain tensors so that no pickle is needed."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

Table = NDArray[np.float32]
# A tree's leaves are the bits of one word.
MOST_LEAVES = 32
_ALL = 2**MOST_LEAVES - 1
# So many rows' words stay in a core's cache.
_ROWS = 256


class Forest(nn.Module):
    """A row for each tree. Its leaves are numbered from the left.

    A split whose `column` is above its `threshold` leaves only the `reachable` leaves, and the
    first leaf that all splits leave is the one reached (QuickScorer, Lucchese et al. 2015).
    """

    column: Tensor
    threshold: Tensor
    reachable: Tensor
    value: Tensor

    def __init__(self, trees: int, leaves: int) -> None:
        super().__init__()
        splits = trees, leaves - 1
        self.register_buffer("column", torch.zeros(splits, dtype=torch.int32))
        self.register_buffer("threshold", torch.zeros(splits, dtype=torch.float64))
        self.register_buffer("reachable", torch.full(splits, _ALL))
        self.register_buffer("value", torch.zeros(trees, leaves, dtype=torch.float32))

    def grow(self, table: Table, labels: NDArray[np.bool_], **settings: Any) -> None:
        """Fit the log-odds of the labels, less a constant."""
        from sklearn.ensemble import HistGradientBoostingClassifier  # it takes a second to import
        from threadpoolctl import threadpool_limits

        trees, leaves = self.value.shape
        booster = HistGradientBoostingClassifier(
            max_iter=trees, max_leaf_nodes=leaves, early_stopping=False, **settings
        )
        with threadpool_limits(torch.get_num_threads(), "openmp"):
            booster.fit(table, labels)
        # No public name gives the trees. A test compares our predictions with the booster's own.
        for tree, (grown,) in enumerate(booster._predictors):
            self._copy(tree, grown.nodes.tolist(), grown.nodes.dtype.names)

    def _copy(self, tree: int, rows: list[tuple[Any, ...]], names: tuple[str, ...]) -> None:
        nodes = [dict(zip(names, row, strict=True)) for row in rows]
        splits: list[tuple[int, float, int]] = []
        values: list[float] = []

        def visit(node: dict[str, Any]) -> None:
            if node["is_leaf"]:
                values.append(node["value"])
                return
            first = len(values)
            visit(nodes[node["left"]])
            on_the_left = 2 ** len(values) - 2**first
            splits.append((node["feature_idx"], node["num_threshold"], _ALL - on_the_left))
            visit(nodes[node["right"]])

        visit(nodes[0])
        self.value.numpy()[tree, : len(values)] = values
        parts = self.column, self.threshold, self.reachable
        for part, found in zip(parts, zip(*splits, strict=True), strict=False):
            part.numpy()[tree, : len(found)] = found

    def predictor(self) -> Callable[[Table], Table]:
        """For each column, what every tree has left is looked up by the value's rank."""
        column, threshold, reachable, value = (part.numpy().copy() for part in self.buffers())
        trees, leaves = value.shape
        lookups = []
        for one in np.unique(column):
            tree, split = np.nonzero(column == one)
            edges, rank = np.unique(threshold[tree, split], return_inverse=True)
            words = np.full((len(edges) + 1, trees), _ALL, np.uint32)
            np.bitwise_and.at(words, (rank + 1, tree), reachable[tree, split].astype(np.uint32))
            lookups.append((one, edges, np.bitwise_and.accumulate(words)))
        starts = np.arange(trees) * leaves - 1

        def predict(table: Table) -> Table:
            ranked = [(words, np.searchsorted(at, table[:, one])) for one, at, words in lookups]
            sums = np.empty(len(table), np.float32)
            for first in range(0, len(table), _ROWS):
                rows = slice(first, first + _ROWS)
                left = np.full((len(sums[rows]), trees), _ALL, np.uint32)
                for words, ranks in ranked:
                    left &= words.take(ranks[rows], 0)
                sums[rows] = value.take(starts + np.bitwise_count(left ^ (left - 1))).sum(1)
            return sums

        return predict

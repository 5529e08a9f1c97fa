"""The fixed non-edges that held-out edges are set against."""

import numpy as np
from numpy.typing import NDArray

from trainables.data.dataset import Pairs, distinct, keys_of, no_pairs
from trainables.data.directions import without_edges


def held_out_non_edges(
    train: Pairs,
    valid: Pairs,
    test: Pairs,
    *,
    nodes: int,
    left: int,
    matched: bool,
    seed: int,
    directed: bool = False,
) -> tuple[Pairs, Pairs]:
    """One for each validation edge, and one for each test edge. With two sides, they join them.

    `matched` ones touch as many nodes without an earlier edge as the held-out edges do. Such a node
    is in the data only because it has a held-out edge, which would otherwise give the answer away.
    """
    side = np.arange(nodes) >= left if left else np.zeros(nodes, bool)
    known = distinct(np.concatenate([train, valid]))

    def draw(held: Pairs, earlier: Pairs, barred: Pairs, unseen: Pairs, part: int) -> Pairs:
        cold = without_edges(earlier, nodes, directed)
        found = no_pairs()
        # Where the matching nodes have too few non-edges, any nodes make up the number.
        for groups in [2 * side + cold, side] if matched else [side]:
            kinds = np.sort(groups.astype(np.int32)[held], axis=1)
            for kind in distinct(kinds):
                wanted = min(int((kinds == kind).all(axis=1).sum()), len(held) - len(found))
                spare = 4 * wanted + 100 if len(unseen) else wanted
                taken = np.concatenate([barred, found])
                drawn = _between(groups == kind[0], groups == kind[1], taken, spare, [seed, part])
                drawn = drawn[~np.isin(keys_of(drawn), keys_of(unseen))][:wanted]
                found = distinct(np.concatenate([found, drawn]))
            if len(found) == len(held):
                break
        return found

    # Drawn as if there were no test part; only one that hits a test edge gives way to the next.
    for_valid = draw(valid, train, known, test, 1)
    return for_valid, draw(test, known, np.concatenate([known, test, for_valid]), no_pairs(), 2)


def _between(
    one: NDArray[np.bool_], other: NDArray[np.bool_], taken: Pairs, count: int, seed: list[int]
) -> NDArray[np.int64]:
    """Up to `count` pairs outside `taken`, in random order. The groups are equal or disjoint."""
    same = np.array_equal(one, other)
    rows, columns = np.flatnonzero(one), np.flatnonzero(other)
    ends = taken if same else np.concatenate([taken, taken[:, ::-1]])
    ends = ends[one[ends[:, 0]] & other[ends[:, 1]]]
    # Cells are numbered row by row. Inside one group, only those above the diagonal count.
    first = (np.arange(len(rows)) + 1) * same
    row_start = np.r_[0, (len(columns) - first).cumsum()]
    row, column = (one.cumsum() - 1)[ends[:, 0]], (other.cumsum() - 1)[ends[:, 1]]
    used = np.sort(row_start[row] + column - first[row])
    free = int(row_start[-1]) - len(used)
    nth = np.random.default_rng(seed).choice(free, min(count, free), replace=False)
    cell = nth + np.searchsorted(used - np.arange(len(used)), nth, side="right")
    row = np.searchsorted(row_start, cell, side="right") - 1
    return np.sort(np.stack([rows[row], columns[cell - row_start[row] + first[row]]], 1), axis=1)

"""Which part each pair goes to: 0 for train, 1 for validation, 2 for test."""

import numpy as np
from numpy.typing import NDArray

from trainables.data.parts import Pairs
from trainables.data.source import Source

Parts = NDArray[np.int8]


def deal(pairs: Pairs, times: NDArray[np.float64] | None, source: Source) -> Parts:
    """`pairs` are distinct and sorted, so the order of a file's rows decides nothing."""
    rng = np.random.default_rng(source.split_seed)
    _, valid_share, test_share = source.ratios
    if source.split in ("random", "time"):
        valid, test = (int(len(pairs) * share + 1e-6) for share in (valid_share, test_share))
        in_order = np.repeat(np.arange(3, dtype=np.int8), [len(pairs) - valid - test, valid, test])
        if source.split == "random":
            return rng.permutation(in_order)
        parts = np.empty(len(pairs), np.int8)
        parts[_chronological(len(pairs), times, rng)] = in_order
        return parts

    order = _chronological(len(pairs), times, rng)
    order = order[np.argsort(pairs[order, 0], kind="stable")]
    user, degree = pairs[:, 0], np.bincount(pairs[:, 0])
    if source.split == "leave-one-out":
        tests = (degree >= 3).astype(int)
        held = 2 * tests
    else:
        # Rounded at random, so that small users are held out at the same rate as large ones.
        luck = rng.random(len(degree))
        held = np.minimum((degree * (valid_share + test_share) + luck).astype(int), degree - 1)
        tests = (held * test_share / (valid_share + test_share) + rng.random(len(degree))).astype(
            int
        )
    from_end = degree.cumsum()[user] - np.arange(len(pairs))
    parts = np.empty(len(pairs), np.int8)
    parts[order] = (from_end <= held[user]).astype(np.int8) + (from_end <= tests[user])
    return parts


def carve(count: int, source: Source) -> Parts:
    """Validation out of a given train file."""
    valid = int(count * source.ratios[1] + 1e-6)
    in_order = np.repeat(np.arange(2, dtype=np.int8), [count - valid, valid])
    return np.random.default_rng(source.split_seed).permutation(in_order)


def non_edges(edges: Pairs, nodes: int, count: int, seed: list[int]) -> NDArray[np.int64]:
    """Up to `count` distinct unordered pairs outside the sorted `edges`, in random order."""
    node = np.arange(nodes, dtype=np.int64)
    # Cells of the upper triangle are numbered row by row.
    row_start = node * (2 * nodes - node - 1) // 2
    taken = row_start[edges[:, 0]] + edges[:, 1] - edges[:, 0] - 1
    free = nodes * (nodes - 1) // 2 - len(edges)
    nth = np.random.default_rng(seed).choice(free, min(count, free), replace=False)
    cell = nth + np.searchsorted(taken - np.arange(len(taken)), nth, side="right")
    row = np.searchsorted(row_start, cell, side="right") - 1
    return np.stack([row, cell - row_start[row] + row + 1], axis=1)


def _chronological(
    count: int, times: NDArray[np.float64] | None, rng: np.random.Generator
) -> NDArray[np.int64]:
    """An order by time, with ties, or everything if there are no times, in random order."""
    order = rng.permutation(count)
    return order if times is None else order[np.argsort(times[order], kind="stable")]

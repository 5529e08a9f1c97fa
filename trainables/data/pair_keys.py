"""Lists of pairs, and the numbers by which they are sorted and found."""

import numpy as np
from numpy.typing import NDArray

# Rows of (user, item), or of (node, higher node): distinct and sorted.
Pairs = NDArray[np.int32]


def no_pairs() -> Pairs:
    return np.empty((0, 2), np.int32)


def keys_of(pairs: NDArray[np.integer]) -> NDArray[np.int64]:
    """One number for each pair, in the pairs' own order."""
    return pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1]


def pairs_of(keys: NDArray[np.int64]) -> Pairs:
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1, dtype=np.int32, casting="unsafe")


def distinct(pairs: NDArray[np.integer]) -> Pairs:
    """Sorted, and without repeats."""
    keys = np.sort(keys_of(pairs))
    return pairs_of(keys[np.diff(keys, prepend=-1) != 0])

"""When each pair last occurred, and how much of it there is."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trainables.data.pair_keys import Pairs, keys_of, pairs_of
from trainables.data.times import Times

Amounts = NDArray[np.float32]


@dataclass(frozen=True)
class Details:
    """Those of a held-out part include the repeats, in its time, of pairs of an earlier part."""

    pairs: Pairs
    # In seconds.
    times: Times | None
    # Of its rows together: plays, repeats, and what each kind of event counts for.
    amounts: Amounts | None

    @classmethod
    def of_rows(cls, rows: Pairs, times: Times | None, amounts: Amounts | None) -> "Details":
        order = np.argsort(keys := keys_of(rows), kind="stable")
        starts = np.flatnonzero(np.diff(keys := keys[order], prepend=-1))
        if times is not None:
            times = np.maximum.reduceat(times[order], starts)
        if amounts is not None:
            # Summed in more digits than are kept, so that the order of the rows decides nothing.
            amounts = np.add.reduceat(amounts[order], starts, dtype=float).astype(np.float32)
        return cls(pairs_of(keys[starts]), times, amounts)

    def of(self, pairs: Pairs) -> "Details":
        """Those of some of the pairs."""
        if np.array_equal(pairs, self.pairs):
            return Details(pairs, self.times, self.amounts)
        places = np.searchsorted(keys_of(self.pairs), keys_of(pairs))
        times = None if self.times is None else self.times[places]
        return Details(pairs, times, None if self.amounts is None else self.amounts[places])

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        return {name: array for name, array in vars(self).items() if array is not None}


def joined(first: Details | None, second: Details | None) -> Details | None:
    if first is None or second is None:
        return first or second
    both = {name: [array, second.arrays()[name]] for name, array in first.arrays().items()}
    rows = {name: np.concatenate(arrays) for name, arrays in both.items()}
    return Details.of_rows(rows["pairs"], rows.get("times"), rows.get("amounts"))

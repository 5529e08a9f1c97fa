"""Numbering the non-edges that came with the data, and setting them beside their edges."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trainables.data.dataset import HeldOut, Pairs, Survey, distinct, keys_of
from trainables.data.ids import number_ids
from trainables.data.readers.pairs import Events, NonEdges
from trainables.data.sides import find_nodes
from trainables.data.source import Source
from trainables.errors import InputError


def named_nodes(tables: Sequence[Events]) -> pd.Index:
    """Those of the edges and of the non-edges, whose ids must be written alike."""
    lists: list[Events | NonEdges] = [
        *tables,
        *(table.non_edges for table in tables if table.non_edges),
    ]
    return number_ids([end for one in lists for end in (one.left, one.right)])[1]


def given_parts(
    tables: Sequence[Events],
    parts: Sequence[Pairs],
    ids: pd.Index,
    left: int,
    source: Source,
    survey: Survey,
) -> list[HeldOut | None]:
    """Validation and test; None for one whose non-edges must be drawn."""

    def numbered(rows: Events | NonEdges) -> NDArray[np.int32]:
        ends = [find_nodes(ids, left, own, end) for end, own in enumerate((rows.left, rows.right))]
        return np.sort(np.stack(ends, 1)).astype(np.int32)

    def usable(pairs: Pairs) -> Pairs:
        low, high = pairs.T
        possible = (low >= 0) & ((low < left) & (high >= left) if left else low < high)
        keep = possible & ~np.isin(keys_of(pairs), keys_of(np.concatenate(parts)))
        if not keep.all():
            survey.notes.append(
                f"{(~keep).sum():,} given non-edges are edges or cannot be, and are left out"
            )
        return pairs[keep][np.argsort(keys_of(pairs[keep]))]

    def of_part(table: Events, edges: Pairs) -> HeldOut | None:
        if not (given := table.non_edges):
            return None
        if not given.each:
            return HeldOut(edges, usable(numbered(given)))
        lists = numbered(given).reshape(-1, given.each, 2)
        if (lists < 0).any():
            raise InputError("a given non-edge names a node that has no edge to show its side")
        keys, row = np.unique(keys_of(numbered(table)), return_index=True)
        own = lists[row[np.searchsorted(keys, keys_of(edges))]]
        return HeldOut(edges, own.reshape(-1, 2), each=given.each)

    if len(tables) > 1:
        valid = of_part(tables[1], parts[1]) if len(tables) == 3 else None
        return [valid, of_part(tables[-1], parts[2])]
    assert tables[0].non_edges
    pairs = np.random.default_rng(source.split_seed).permutation(
        distinct(usable(numbered(tables[0].non_edges)))
    )
    share = np.cumsum([len(parts[1]), len(parts[2])]) / max(1, sum(map(len, parts)))
    dealt = np.split(pairs, np.ceil(share * len(pairs)).astype(int))
    return [HeldOut(edges, distinct(own)) for edges, own in zip(parts[1:], dealt, strict=False)]

"""Sharing out the rows' times and amounts among the parts of a split."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trainables.data.details import Amounts, Details
from trainables.data.pair_keys import Pairs, keys_of
from trainables.data.readers.pairs import Events
from trainables.data.source import Source
from trainables.data.times import Times, as_seconds


@dataclass(frozen=True)
class RowDetails:
    # Of each row: 0 for train, 1 for validation, 2 for test, and -1 for none.
    part: NDArray[np.int8]
    times: Times | None
    amounts: Amounts | None

    def of_part(self, rows: Pairs, index: int) -> Details:
        own = self.part == index
        times = None if self.times is None else self.times[own]
        amounts = None if self.amounts is None else self.amounts[own]
        return Details.of_rows(rows[own], times, amounts)


def row_details(
    rows: Pairs, tables: Sequence[Events], parts: Sequence[Pairs], source: Source
) -> RowDetails | None:
    """None if the pairs are all that the data has."""
    times = amounts = None
    # A test file often has the pairs alone.
    if all(table.times is not None for table in tables[:2]) and len(rows):
        stamps = [np.full(len(t.left), np.nan) if t.times is None else t.times for t in tables]
        undated = np.isnan(joined := np.concatenate(stamps))
        times = as_seconds(np.where(undated, -np.inf, joined))
        times[undated] = times.max()
    if times is None and tables[0].amounts is None and len(rows) == sum(map(len, parts)):
        return None
    part = _part_of_each_row(rows, times, parts, source.split)
    if len(tables) > 1:  # a repeat in a later file belongs to that file's part
        own = np.repeat([0, 1, 2] if len(tables) == 3 else [0, 2], [len(t.left) for t in tables])
        part = np.maximum(part, own.astype(np.int8))
    if tables[0].amounts is not None or (part >= 0).sum() > sum(map(len, parts)):
        amounts = np.concatenate(
            [np.ones(len(t.left), np.float32) if t.amounts is None else t.amounts for t in tables]
        )
    return None if times is None and amounts is None else RowDetails(part, times, amounts)


def _part_of_each_row(
    rows: Pairs, times: Times | None, parts: Sequence[Pairs], split: str | None
) -> NDArray[np.int8]:
    """That of its pair, or -1 if no part has it; a later one for a repeat in that part's time.

    Otherwise a training pair would tell how often it will be repeated, and when.
    """
    order, part = np.argsort(keys := keys_of(rows)), np.full(len(rows), -1, np.int8)
    keys = keys[order]
    for index, pairs in enumerate(parts):
        own = np.append(keys_of(pairs), -1)
        part[order[own[np.searchsorted(own[:-1], keys)] == keys]] = index
    if times is None or split == "random":
        return part
    owner = np.zeros(len(rows), np.int32) if split == "time" else rows[:, 0]
    later = np.zeros(len(rows), np.int8)
    for index in (1, 2):
        start = np.full(owner.max(initial=0) + 1, np.inf)
        np.minimum.at(start, owner[part >= index], times[part >= index])
        later += times > start[owner]
    return np.where(part < 0, part, np.maximum(part, later)).astype(np.int8)

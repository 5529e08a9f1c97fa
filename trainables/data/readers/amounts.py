"""How much each row counts for: its count of plays or the like, and its kind of event."""

import re

import numpy as np
import pandas as pd

from trainables.data.dataset import Survey
from trainables.data.details import Amounts
from trainables.data.readers.cells import plain
from trainables.data.readers.columns import find_column
from trainables.data.readers.header import Table
from trainables.data.readers.values import read_numbers
from trainables.data.source import Source
from trainables.errors import InputError, unknown

_COUNTS = (
    "weight edgeweight confidence count plays playcount listens listencount quantity qty views "
    "viewcount clicks clickcount"
)
# A rating that has no name is a count if it goes beyond any scale of stars.
_MOST_STARS = 10
# What a kind of event counts for, by its stem. Any other, such as a view, counts for 1.
_WORTH = {
    "buy|bought|purchas|order|transact|checkout|subscri": 8.0,
    "cart|basket|like|love|fav|save|bookmark|wish|collect|shar|follow": 3.0,
}


def read_amounts(
    table: Table, chosen: dict[str, int], source: Source, survey: Survey, *, held_out: bool
) -> Amounts | None:
    """None if every row counts for 1."""
    column, worth = source.weighting
    counts = _counts(table, chosen, column, source, survey, held_out)
    if "event" not in chosen:
        if worth and not held_out:
            problem = f"{table.cells.name} has no kinds of event for --weights to act on"
            raise InputError(f"{problem}; name their column with --columns event=NAME")
        return counts
    codes, kinds = table.rows[chosen["event"]].str.lower().factorize(sort=True)
    for kind in set() if held_out else worth.keys() - set(kinds):
        raise unknown("kind of event in --weights, among those that count", kind, kinds)
    values = [worth.get(kind, 1.0) if worth else _usual_worth(kind) for kind in kinds]
    if len(set(values)) > 1 and not held_out:
        listed = ",".join(f"{kind}={value:g}" for kind, value in zip(kinds, values, strict=True))
        survey.notes.append(f"kinds of event count as {listed}; --weights gives others")
    by_kind = np.array(values, np.float32)[codes]
    return by_kind if counts is None else by_kind * counts


def _usual_worth(kind: str) -> float:
    return next((worth for stems, worth in _WORTH.items() if re.search(stems, kind)), 1.0)


def _counts(
    table: Table,
    chosen: dict[str, int],
    asked: str | None,
    source: Source,
    survey: Survey,
    held_out: bool,
) -> Amounts | None:
    """A column that nobody asked for is never a reason to refuse the file."""
    column = None
    try:
        column = find_column(table, asked) if asked else _usual_column(table, chosen, source)
        if column is None:
            return None
        if column in (chosen["user"], chosen["item"]):
            raise InputError(f"--weights {asked}: that column holds ids")
        text: pd.Series = table.rows[column]
        values = read_numbers(text, table.cells, "weight", "mend that line")
        if len(negative := text[values < 0]):
            raise table.cells.error(negative.index[0], f"weight {negative.iloc[0]!r} is below 0")
    except InputError as error:
        if asked and not (held_out and column is None):
            raise
        survey.notes += [] if asked else [f"counts are not used as weights: {error}"]
        return None
    named = asked or table.names.get(column)
    if not len(given := values[values > 0]) or not (named or given.max() > _MOST_STARS):
        return None
    if not held_out:
        survey.notes.append(f"weights are read from {table.label(column)}")
    # The pair did occur, so a blank or a 0 is the least that any row has.
    return np.where(values > 0, values, given.min()).clip(max=1e30).astype(np.float32)


def _usual_column(table: Table, chosen: dict[str, int], source: Source) -> int | None:
    if not table.names or table.cells.layout != "table":
        return chosen.get("rating")
    free = () if source.columns_in_order else set(table.rows) - set(chosen.values())
    for column, name in table.names.items():
        if (column in free or column == chosen.get("rating")) and plain(name) in _COUNTS.split():
            return column
    return None

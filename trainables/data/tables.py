"""Ratings tables and "user, then items" lists, as `user` and `item` columns of text."""

import csv
import io
import re
from itertools import islice

import pandas as pd

from trainables.errors import InputError

_COLUMN_NAMES = {
    "user": {"user", "userid", "uid", "customer", "customerid"},
    "item": {"item", "itemid", "iid", "movie", "movieid", "product", "productid"},
    "rating": {"rating", "score", "stars", "label"},
}


def decode(content: bytes, name: str) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}: not UTF-8 text; save the file as UTF-8") from None


def read_table(text: str, name: str, min_rating: float | None) -> tuple[pd.DataFrame, list[str]]:
    """The interactions in a table, and notes on the rows left out."""
    sample = "".join(islice((line for line in io.StringIO(text, None) if line.strip()), 50))
    try:
        separator = csv.Sniffer().sniff(sample, delimiters=",\t; ").delimiter
        rows = pd.read_csv(
            io.StringIO(text), sep=separator, header=None, dtype=str, na_filter=False
        )
    except (csv.Error, ValueError) as error:
        raise InputError(f"{name} is not a table of users and items: {error}".strip()) from None
    rows = rows.apply(lambda column: column.str.strip())
    table = _name_columns(rows[(rows != "").any(axis=1)], name)
    if len(blank := table.index[(table.user == "") | (table.item == "")]):
        raise InputError(f"{name}, row {blank[0] + 1}: the user or the item is missing")
    return _keep_positive(table, name, min_rating)


def looks_like_lists(text: str) -> bool:
    """Whether each line is one user and then their items, rather than one pair."""
    lines = [line.split() for line in islice(io.StringIO(text, None), 10_000) if line.strip()]
    once_each = len({line[0] for line in lines}) == len(lines)
    return once_each and any(len(line) > 2 for line in lines) and not re.search("[,;]", text)


def read_lists(text: str) -> pd.DataFrame:
    lines = [line.split() for line in text.splitlines()]
    users = [line[0] for line in lines for _ in line[1:]]
    items = [item for line in lines for item in line[1:]]
    return pd.DataFrame({"user": users, "item": items}, dtype=str)


def _name_columns(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """Find the columns by the header's names; without a header they are user, item, rating."""
    if rows.empty or rows.shape[1] < 2:
        raise InputError(f"{name} needs a user column and an item column")
    first = [re.sub(r"[\W_]", "", cell).lower() for cell in rows.iloc[0]]
    found = {
        role: next(index for index, cell in enumerate(first) if cell in names)
        for role, names in _COLUMN_NAMES.items()
        if names.intersection(first)
    }
    if {"user", "item"} <= found.keys():
        return rows.iloc[1:, list(found.values())].set_axis(list(found), axis=1)
    numeric = rows.head(50).apply(pd.to_numeric, errors="coerce").notna()
    if found or (len(rows) > 1 and (~numeric.iloc[0] & numeric.iloc[1:].all()).any()):
        header = ", ".join(rows.iloc[0])
        raise InputError(f"{name}: the header ({header}) needs columns named user and item")
    return rows.iloc[:, :3].set_axis(list(_COLUMN_NAMES)[: rows.shape[1]], axis=1)


def _keep_positive(
    table: pd.DataFrame, name: str, min_rating: float | None
) -> tuple[pd.DataFrame, list[str]]:
    pairs = table[["user", "item"]]
    if min_rating is None:
        labels = pd.Series(table.rating.unique() if "rating" in table else [], dtype=str)
        if not (len(labels) and pd.to_numeric(labels, errors="coerce").isin([0, 1]).all()):
            return pairs, []
        min_rating = 1  # in a column of 0/1 labels, a 0 is no interaction
    if "rating" not in table:
        raise InputError(f"{name} has no rating column for --min-rating to act on")
    rating = pd.to_numeric(table.rating, errors="coerce")
    if len(bad := table.rating[rating.isna()]):
        raise InputError(f"{name}, row {bad.index[0] + 1}: rating {bad.iloc[0]!r} is not a number")
    low = rating < min_rating
    notes = [f"{low.sum():,} rows of {name} dropped: rated below {min_rating:g}"]
    return pairs[~low], notes if low.any() else []

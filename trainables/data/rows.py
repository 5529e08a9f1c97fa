"""Which rows of a table hold data, and which one is its header."""

import re
from dataclasses import dataclass

import pandas as pd

from trainables.data.cells import COMMENT, Cells, is_comment
from trainables.data.values import as_numbers
from trainables.errors import InputError

# Rows that a guess about a column looks at.
HEAD = 1000
_CORNERS = ("id", "index", "node", "nodeid")


@dataclass
class Table:
    """The rows that hold data, without columns that hold none."""

    cells: Cells
    rows: pd.DataFrame
    # By column, as written; empty without a header.
    names: dict[int, str]
    # Lines above the data that were left out, other than the header and comments.
    titles: int

    def label(self, column: int) -> str:
        return repr(self.names[column]) if self.names.get(column) else f"column {column + 1}"


def plain(name: str) -> str:
    """A column's name without case, punctuation or RecBole's `:type`."""
    return re.sub(r"[\W_]", "", re.sub(r":(token|float)\w*$", "", name.strip().lower()))


def find_table(cells: Cells, known: set[str], header: bool | None) -> Table:
    """Tell the data from titles, header, comments and blanks. `known` are column names."""
    rows = cells.rows
    for column in rows:
        rows[column] = rows[column].str.strip()
    rows = rows.loc[:, [bool((rows[column] != "").any()) for column in rows]]
    if rows.shape[1] < 2:
        raise InputError(f"{cells.name} has no rows of two or more columns")
    if cells.lists or cells.header:
        names = dict(enumerate(cells.header or []))
        return Table(cells, _without(rows, _blank(rows)), {c: names[c] for c in rows if names}, 0)

    rows = _without(rows, _blank(rows))
    comments = is_comment(rows.iloc[:, 0])
    # Among numbers, `#7` is a row that was commented out; among words it may be a tag.
    hashed = rows.iloc[:, 0].str.startswith("#")
    if hashed.any() and rows.iloc[:, 0][~hashed].head(HEAD).str.isdecimal().mean() > 0.9:
        comments |= hashed
    names, start = ({}, 0) if header is False else _named_header(cells, rows, known)
    titles = max(0, start - 1 - int(comments.iloc[: max(0, start - 1)].sum()))
    rows = _without(rows.iloc[start:], comments.iloc[start:])
    if not names:
        # A spreadsheet pads a title to the table's width.
        sparse = ((rows.head(20) != "").sum(axis=1) < 2).cummin()
        titles, rows = int(sparse.sum()), rows.iloc[int(sparse.sum()) :]
        if len(rows) and (header or (header is None and _first_row_stands_out(rows))):
            names, rows = rows.iloc[0].to_dict(), rows.iloc[1:]
    if names:
        # Files that were joined repeat their header.
        again = rows.iloc[:, -1] == names[rows.columns[-1]]
        if again.any():
            rows = _without(rows, again & (rows == pd.Series(names)).all(axis=1))
        if _second_header(rows):
            titles, rows = titles + 1, rows.iloc[1:]
    if rows.empty:
        raise InputError(f"{cells.name} has no rows")
    above = [line for line in cells.above if line and not re.match("[#%]|//", line[0])]
    return Table(cells, rows, names, titles + max(0, len(above) - (bool(names) and not start)))


def _named_header(cells: Cells, rows: pd.DataFrame, known: set[str]) -> tuple[dict[int, str], int]:
    """A line with two usual column names, and how many of `rows` lie at or above it."""

    def is_header(line: list[str]) -> bool:
        numbers = any(re.fullmatch(r"[\d.]+", cell) for cell in line)
        return not numbers and len({plain(cell) for cell in line} & known) >= 2

    for place, line in enumerate(rows.head(20).itertuples(index=False), start=1):
        if is_header(list(line)):
            return dict(zip(rows.columns, line, strict=True)), place
        if any(cell.isdecimal() for cell in line) and all(line):
            break  # the data has begun
    for line in reversed(cells.above):
        line = line[1:] if line and COMMENT.fullmatch(line[0]) else line
        commented = line is not cells.above[-1] or not line or line[0].startswith(("#", "%"))
        width = rows.columns[-1] + 1
        if not is_header(line) or (commented and len(line) != width):
            continue
        # R leaves the column of row names out of the header.
        if len(line) < width and not (len(line) == width - 1 and rows.iloc[:, 0].is_unique):
            raise cells.error(
                rows.index[0],
                f"{width} cells, but the header has {len(line)} names; if that is right, "
                "pass --no-header and give the order with --columns",
            )
        line = [""] * (width - len(line)) + line
        return {column: line[column] for column in rows}, 0
    return {}, 0


def _first_row_stands_out(rows: pd.DataFrame) -> bool:
    """Whether the first row is words where the rows below are numbers or ids with digits."""
    first, rest = rows.iloc[0], rows.iloc[1:HEAD]
    if rest.empty:
        return False
    corner, *others = first
    if others == list(map(str, range(len(others)))) and (corner == "" or plain(corner) in _CORNERS):
        return True  # a data frame with no names, saved with its index
    words = as_numbers(first).isna() & (first != "")
    if not (words | (first == "")).all():
        return False
    numeric = rest.apply(lambda column: as_numbers(column[column != ""]).notna().all())
    digits = rest.apply(lambda column: column.str.contains(r"\d").all()) & ~first.str.contains(
        r"\d"
    )
    return bool((words & (numeric | digits)).any())


def _second_header(rows: pd.DataFrame) -> bool:
    """Whether the first row is all words, such as units, above rows that are all numbers."""
    if len(rows) < 10 or rows.iloc[0].str.contains(r"\d").any():
        return False
    return bool(as_numbers(rows.iloc[1:100].stack()).notna().all())


def _blank(rows: pd.DataFrame) -> pd.Series:
    blank = rows.iloc[:, 0] == ""
    return blank & (rows == "").all(axis=1) if blank.any() else blank


def _without(rows: pd.DataFrame, unwanted: pd.Series) -> pd.DataFrame:
    return rows[~unwanted] if unwanted.any() else rows

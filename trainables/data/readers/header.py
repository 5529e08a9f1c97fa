"""Which rows of a table hold data, and which one is its header."""

import math
import re
from dataclasses import dataclass

import pandas as pd

from trainables.data.readers.cells import COMMENT, Cells, NoRowsError, is_comment, plain
from trainables.data.readers.values import BLANKS, as_numbers

# Rows that a guess about a column looks at.
HEAD = 1000
_CORNERS = ("id", "index", "node", "nodeid")
_TOTAL = re.compile(r"(grand|sub)?totals?|sum|mean|average")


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

    def flag(self, chosen: dict[str, int]) -> str:
        """The flag that gives these roles, and leaves other columns to be found by name."""
        usable = {
            c: name for c, name in self.names.items() if re.fullmatch(r"(?a)[^\W\d]\w*", name)
        }
        return "--columns " + ",".join(f"{r}={usable.get(c, c + 1)}" for r, c in chosen.items())

    def exact_flag(self, chosen: dict[str, int]) -> str:
        """The flag that gives these roles and no others."""
        roles = {column: role for role, column in chosen.items()}
        return "--columns " + ",".join(roles.get(column, "-") for column in range(max(roles) + 1))


def find_table(cells: Cells, known: set[str], header: bool | None) -> Table:
    """Tell the data from titles, header, comments and blanks. `known` are column names."""
    rows = cells.rows
    for column in rows:
        rows[column] = rows[column].str.strip()
    names = dict(enumerate(cells.header or []))
    rows = rows[[c for c in rows if plain(names.get(c, "")) in known or (rows[c] != "").any()]]
    if rows.shape[1] < 2 or rows.empty:
        nested = "; save its lists or records as a pair on each row" * bool(cells.nested)
        raise NoRowsError(f"{cells.name} has no rows of two or more columns{nested}")
    rows = _without(rows, _blank(rows))
    if cells.layout != "table" or names:
        return Table(cells, rows, {column: names[column] for column in rows if names}, 0)

    comments = pd.Series(is_comment(rows.iloc[:, 0]), rows.index)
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
        if len(rows) > 2 and not all(rows.iloc[0]) and _first_row_stands_out(rows.iloc[1:]):
            titles, rows = titles + 1, rows.iloc[1:]  # it names groups of columns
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
        raise NoRowsError(f"{cells.name} has no rows")
    if _ends_in_totals(rows):
        last, rows = rows.iloc[-1], rows.iloc[:-1]
        cells.notes.append(
            f"line {last.name} of {cells.name}, {last.iloc[0]!r}, is skipped as totals"
        )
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
    """Whether the first row is all words, such as units, above columns of numbers."""
    if len(rows) < 10 or rows.iloc[0].str.contains(r"\d").any():
        return False
    numeric = as_numbers(rows.iloc[1:100, :100].stack()).notna().groupby(level=1).all()
    first = rows.iloc[0, :100]
    words = as_numbers(first).isna() & ~first.str.lower().isin(BLANKS)
    return bool(
        first.isin(["", "-"]).all() or numeric.all() or 2 <= numeric.sum() == words[numeric].sum()
    )


def _ends_in_totals(rows: pd.DataFrame) -> bool:
    """Whether the last row is a word that no other row has, and then the sums of the columns."""
    word, above = rows.iloc[-1, 0], rows.iloc[:-1]
    if len(rows) < 6 or re.search(r"\d", word) or (above.iloc[:, 0] == word).any():
        return False
    if _TOTAL.fullmatch(plain(word)) and above.iloc[:HEAD, 0].str.contains(r"\d").all():
        return True
    for column, total in as_numbers(rows.iloc[-1, 1:]).dropna().head(5).items():
        numbers = as_numbers(above[column])
        if numbers.abs().max() < abs(total) / 2 and math.isclose(numbers.sum(), total):
            return True
    return False


def _blank(rows: pd.DataFrame) -> pd.Series:
    blank = rows.iloc[:, 0] == ""
    return blank & (rows == "").all(axis=1) if blank.any() else blank


def _without(rows: pd.DataFrame, unwanted: pd.Series) -> pd.DataFrame:
    return rows[~unwanted] if unwanted.any() else rows

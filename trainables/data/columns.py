"""What a table's rows and columns mean. This is the one place that decides it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from trainables.data.cells import COMMENT, Cells, is_comment
from trainables.data.source import Source
from trainables.data.values import as_numbers
from trainables.errors import InputError, unknown

# For each role, its usual names in groups: one from an earlier group wins, and two from the same
# group are ambiguous. The first two roles are the pair.
Roles = Mapping[str, tuple[str, ...]]
_EXTRAS: Roles = {
    "rating": (
        "rating ratings bookrating overall stars label",
        "score weight value plays playcount count click clicked liked like",
    ),
    "time": (
        "timestamp unixreviewtime unixtime ts",
        "time datetime eventtime createdat ratedat invoicedate",
        "date reviewtime reviewdate created day",
    ),
}
INTERACTIONS: Roles = {
    "user": (
        "userid uid useridx",
        "customerid reviewerid visitorid clientid memberid accountid personid",
        "user users customer reviewer visitor client member",
        "username sessionid",
    ),
    "item": (
        "itemid iid itemidx",
        "movieid productid bookid artistid songid trackid businessid articleid videoid animeid "
        "gameid appid recipeid venueid filmid asin isbn sku stockcode",
        "item items movie product book song track article film game parentasin",
        "artist title itemname",
    ),
    **_EXTRAS,
}
EDGES: Roles = {
    "source": ("source src from id1 node1 fromnodeid sourceid fromid numericid1 head citing u",),
    "target": ("target dst dest to id2 node2 tonodeid targetid toid numericid2 tail cited v",),
    **_EXTRAS,
}
_INDEX_NAMES = re.compile(r"|unnamed\d*|index|idx|row|rowid|level0")
_HEAD = 1000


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


def find_table(cells: Cells, roles: Roles, header: bool | None, named: set[str]) -> Table:
    """Tell the data from titles, header, comments and blanks. `named` are more column names."""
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
    known = named | {name for groups in roles.values() for name in " ".join(groups).split()}
    comments = is_comment(rows.iloc[:, 0])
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


def assign(table: Table, roles: Roles, source: Source) -> dict[str, int]:
    """Each role's column: as `--columns` says, else by its usual names, else by position."""
    first, second, *_ = roles
    chosen = _from_flag(table, roles, source.columns) if source.columns else {}
    if source.columns and "=" not in source.columns:
        if not {first, second} <= chosen.keys():
            raise InputError(f"--columns must place both {first} and {second}")
        return chosen
    for role, groups in roles.items():
        for group in groups:
            unclaimed = (c for c in table.names if c not in chosen.values())
            matches = [c for c in unclaimed if plain(table.names[c]) in group.split()]
            if role in chosen or not matches:
                continue
            if len(matches) > 1 and role in (first, second):
                both = " or ".join(map(table.label, matches))
                raise InputError(
                    f"{table.cells.name}: the {role} could be {both}; "
                    f"say which with --columns {role}={table.names[matches[0]]}"
                )
            chosen[role] = matches[0]

    free = [column for column in table.rows if column not in chosen.values()]
    missing = [role for role in (first, second) if role not in chosen]
    if missing and len(free) > len(missing) and is_index(table, free[0]):
        # Ids may run 0, 1, 2, ... too; then what would be the second id is a rating or a weight.
        after = table.rows[free[len(missing)]].head(_HEAD)
        if table.names or not after.str.fullmatch(r"\d*[.,]\d+").all():
            free.pop(0)
    if len(free) < len(missing):
        raise InputError(f"{table.cells.name} has no {missing[-1]} column; name it with --columns")
    chosen |= {role: free.pop(0) for role in missing}
    # A header that named the pair would have named these too, were they there.
    for column in free[:2] if missing else []:
        if kind := _rating_or_time(table.rows[column].head(_HEAD)):
            chosen.setdefault(kind, column)
    return chosen


def names_in_flag(source: Source) -> set[str]:
    return {plain(name) for name in re.findall(r"=([^,]*[^\d,][^,]*)", source.columns or "")}


def is_index(table: Table, column: int) -> bool:
    """Whether a column only numbers the rows, as a data frame's saved index does."""
    if table.names and _INDEX_NAMES.fullmatch(plain(table.names[column])):
        return True
    values = table.rows[column]
    counting = as_numbers(values.head(_HEAD)).diff().iloc[1:]
    return len(counting) > 3 and bool((counting == 1).all()) and values.is_unique


def _from_flag(table: Table, roles: Roles, flag: str) -> dict[str, int]:
    """`item,user,-,time` lists the columns in order; `user=who,item=3` names or numbers them."""
    chosen: dict[str, int] = {}
    by_name = {plain(name): column for column, name in table.names.items()}
    for place, entry in enumerate(flag.split(","), start=1):
        role, _, where = (part.strip() for part in entry.partition("="))
        if role in ("", "-", "_"):
            continue
        role = {"timestamp": "time", "label": "rating"}.get(role.lower(), role.lower())
        if role not in roles:
            raise unknown("role in --columns", role, roles)
        if where and not where.isdecimal() and plain(where) not in by_name:
            raise unknown(f"column of {table.cells.name}", where, table.names.values())
        column = (
            int(where or place) - 1 if not where or where.isdecimal() else by_name[plain(where)]
        )
        if column not in table.rows:
            raise InputError(f"--columns: {table.cells.name} has nothing in column {column + 1}")
        if role in chosen or column in chosen.values():
            raise InputError(f"--columns uses {role} or column {column + 1} twice")
        chosen[role] = column
    return chosen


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
        if is_header(line) and (len(line) == width or (not commented and len(line) >= width - 1)):
            # R leaves the column of row names out of the header.
            line = [""] * (width - len(line)) + line
            return {column: line[column] for column in rows}, 0
    return {}, 0


def _first_row_stands_out(rows: pd.DataFrame) -> bool:
    """Whether the first row is words where the rows below are numbers or ids with digits."""
    first, rest = rows.iloc[0], rows.iloc[1:_HEAD]
    if rest.empty:
        return False
    if first.tolist() == ["", *map(str, range(len(first) - 1))]:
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


def _rating_or_time(values: pd.Series) -> str | None:
    values = values[values != ""]
    numbers = as_numbers(values)
    if values.str.contains(r"\d+[-/. ]\w+[-/., ]+\d+").all() or (numbers >= 10**7).all():
        return "time"
    return "rating" if numbers.notna().mean() > 0.5 else None


def _blank(rows: pd.DataFrame) -> pd.Series:
    blank = rows.iloc[:, 0] == ""
    return blank & (rows == "").all(axis=1) if blank.any() else blank


def _without(rows: pd.DataFrame, unwanted: pd.Series) -> pd.DataFrame:
    return rows[~unwanted] if unwanted.any() else rows

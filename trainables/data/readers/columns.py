"""Which role each column has: by a flag, by its name, or by its place."""

import re
from collections.abc import Mapping

import pandas as pd

from trainables.data.readers.ambiguity import refuse_other_layouts, refuse_other_pairs
from trainables.data.readers.cells import plain
from trainables.data.readers.feedback import MAX_KINDS, is_against
from trainables.data.readers.header import HEAD, Table
from trainables.data.readers.values import DATE, as_numbers
from trainables.data.source import Source
from trainables.errors import InputError, unknown

# For each role, its usual names in groups: one from an earlier group wins, and two from the same
# group are ambiguous. The first two roles are the pair.
Roles = Mapping[str, tuple[str, ...]]
_EXTRAS: Roles = {
    "rating": (
        "rating ratings bookrating overall stars",
        "score weight value plays playcount count edgeweight edgelabel",
    ),
    "label": (
        "label",
        "click clicked isclick liked like purchased bought watched interaction",
        "sign recommended isrecommended votedup islike isliked",
    ),
    "time": (
        "timestamp unixreviewtime unixtime ts",
        "time datetime eventtime createdat ratedat invoicedate",
        "date reviewtime reviewdate created day",
    ),
    "event": (
        "eventtype eventname actiontype behaviortype behaviourtype interactiontype activitytype "
        "feedbacktype",
        "event action behavior behaviour activity feedback reaction",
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
    "source": (
        "source src from id1 node1 fromnodeid sourceid fromid numericid1 head citing u",
        "headid srcid fromnode sourcenode",
    ),
    "target": (
        "target dst dest to id2 node2 tonodeid targetid toid numericid2 tail cited v",
        "tailid dstid tonode targetnode",
    ),
    **_EXTRAS,
}
_INDEX_NAMES = re.compile(r"|unnamed\d*|index|idx|row|rowid|level0")


def assign(table: Table, roles: Roles, source: Source, *, held_out: bool) -> dict[str, int]:
    """Each role's column. A `held_out` file is often too small to show that it is ambiguous."""
    first, second, *_ = roles
    chosen = _from_flag(table, roles, source.columns) if source.columns else {}
    if source.columns_in_order:
        if not {first, second} <= chosen.keys():
            raise InputError(f"--columns must place both {first} and {second}")
        return chosen
    _by_name(table, roles, chosen)
    free = [column for column in table.rows if column not in chosen.values()]
    missing = [role for role in (first, second) if role not in chosen]
    if not (held_out or source.layout or source.columns):
        refuse_other_layouts(table, named=not missing)
    index = missing and len(free) > len(missing) and is_index(table, free[0])
    # Ids may run 0, 1, 2, ... too; then what would be the second id is a rating or a weight.
    if index and (table.names or not _like_ratings(table.rows[free[len(missing)]])):
        free.pop(0)
    for role in missing:
        if not free or (table.names and _unlikely(table, role, free, missing)):
            raise InputError(
                f"{table.cells.name}: no column is clearly the {role}; name it with --columns "
                f"{role}=NAME, from {', '.join(map(table.label, list(table.rows)[:20]))}"
            )
        chosen[role] = free.pop(0)
    # A header that named the pair would have named these too, were they there.
    for column in free[:2] if missing else []:
        kind = _rating_or_time(table.rows[column].head(HEAD))
        if kind and not is_against(table.names.get(column, "")):
            chosen.setdefault(kind, column)
    if missing and not held_out:
        refuse_other_pairs(table, chosen, (first, second), missing, free, source.header)
    return chosen


def _by_name(table: Table, roles: Roles, chosen: dict[str, int]) -> None:
    pair = list(roles)[:2]
    for role, groups in roles.items():
        for group in groups:
            unclaimed = [c for c in table.names if c not in chosen.values()]
            matches = [c for c in unclaimed if plain(table.names[c]) in group.split()]
            if role in chosen or not matches:
                continue
            if len(matches) > 1 and role in pair:
                both = " or ".join(map(table.label, matches))
                flags = " or ".join(table.flag({role: column}) for column in matches)
                raise InputError(f"{table.cells.name}: the {role} could be {both}; pass {flags}")
            # An event may also be the item, such as a concert.
            if role != "event" or (
                len(unclaimed) > len(set(pair) - chosen.keys())
                and table.rows[matches[0]].head(HEAD).nunique() <= MAX_KINDS
            ):
                chosen[role] = matches[0]


def _unlikely(table: Table, role: str, free: list[int], missing: list[str]) -> bool:
    """Whether the next column of a file with unusual names is too odd to be taken for `role`."""
    values = table.rows[free[0]]
    row_ids = role in INTERACTIONS and len(free) > 1 and len(values) > 20 and values.is_unique
    return bool(row_ids or (len(missing) == 1 and _like_ratings(values)))


def _like_ratings(values: pd.Series) -> bool:
    values = values.head(HEAD)
    few = values.nunique() <= min(11, len(values) / 4) and as_numbers(values).notna().all()
    return bool(few or values.str.fullmatch(r"\d*[.,]\d+").all())


def column_names(source: Source) -> set[str]:
    """The names by which a header is known: those of either task, and those in `--columns`."""
    given = re.findall(r"=([^,]*[^\d,][^,]*)", source.columns or "")
    usual = " ".join(" ".join(groups) for groups in {**INTERACTIONS, **EDGES}.values())
    return {*map(plain, given), *usual.split(), "subject", "predicate", "relation", "object"}


def is_index(table: Table, column: int) -> bool:
    """Whether a column only numbers the rows, as a data frame's saved index does."""
    if table.names and _INDEX_NAMES.fullmatch(plain(table.names[column])):
        return True
    if table.names and plain(table.names[column]) != "id":
        return False
    values = table.rows[column]
    counting = as_numbers(values.head(HEAD)).diff().iloc[1:]
    return len(counting) > 3 and bool((counting == 1).all()) and values.is_unique


def find_column(table: Table, where: str) -> int:
    """By its name, or by its number from 1."""
    by_name = {plain(name): column for column, name in table.names.items()}
    if not where.isdecimal() and plain(where) not in by_name:
        raise unknown(f"column of {table.cells.name}", where, table.names.values())
    column = int(where) - 1 if where.isdecimal() else by_name[plain(where)]
    if column not in table.rows:
        raise InputError(f"{table.cells.name} has nothing in column {column + 1}")
    return column


def _from_flag(table: Table, roles: Roles, flag: str) -> dict[str, int]:
    """`item,user,-,time` lists the columns in order; `user=who,item=3` names or numbers them."""
    chosen: dict[str, int] = {}
    for place, entry in enumerate(flag.split(","), start=1):
        role, _, where = (part.strip() for part in entry.partition("="))
        if role in ("", "-", "_"):
            continue
        role = {"timestamp": "time"}.get(role.lower(), role.lower())
        if role not in roles:
            raise unknown("role in --columns", role, roles)
        try:
            column = find_column(table, where or str(place))
        except InputError:
            if role == "label":  # of a split's files, often only the held-out ones have labels
                continue
            raise
        if role in chosen or column in chosen.values():
            raise InputError(f"--columns uses {role} or column {column + 1} twice")
        chosen[role] = column
    return chosen


def _rating_or_time(values: pd.Series) -> str | None:
    values = values[values != ""]
    numbers = as_numbers(values)
    if values.str.contains(DATE).all() or (numbers >= 10**7).all():
        return "time"
    return "rating" if numbers.notna().mean() > 0.5 else None

"""Refusing a table that could be read in another way, with the flags for each reading."""

import re

import pandas as pd

from trainables.data.readers.cells import plain
from trainables.data.readers.delimited import LISTS
from trainables.data.readers.header import HEAD, Table
from trainables.data.readers.values import as_numbers
from trainables.errors import InputError

_SAMPLE = 50_000
_DATE = r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([T ].*)?"
_LIST = r"\[.*,.*\]|[^\s,;|]*\d([\s,;|]+[^\s,;|]*\d)+"


def refuse_other_layouts(table: Table, *, named: bool) -> None:
    """In a table of pairs, each column holds another kind of thing. `named`: so says the header."""
    rows, once = table.rows.iloc[:HEAD, :50], table.rows.iloc[:HEAD, 0].is_unique
    later = rows.iloc[:, 1:]
    if once and rows.shape[1] == 2 and later.iloc[:, 0].str.fullmatch(_LIST).mean() > 0.5:
        raise InputError(
            f"{table.cells.name} has a list in each cell of {table.label(rows.columns[1])}; "
            "save a pair on each row, or pass --layout table if each list is one id"
        )
    if later.shape[1] < 2 or (named and not once):
        return
    cells, filled = later.stack(), rows != ""
    numbers = as_numbers(cells[cells != ""])
    numeric = numbers.notna().mean() > 0.5 or cells.str.fullmatch("(?i)na|nan|").mean() > 0.5
    shared = min(later[c].isin(later.drop(columns=c).stack()).mean() for c in later.columns[:4])
    sizes = later.nunique()
    alike = shared > 0.7 and (len(sizes) > 3 or sizes.max() < 2 * sizes.min())
    if len(sizes) == 2:  # small numbers recur by chance, and words do not
        alike = alike and not numeric and rows.iloc[:, 0].isin(cells).mean() > 0.7
    fractions = numeric and (as_numbers(later.iloc[:, 0]) % 1 > 0).any() and len(sizes) > 3
    padded = filled.equals(filled.cummin(axis=1)) and filled.sum(axis=1).nunique() > 2
    bare = table.cells.separator in (" ", "\t") and not table.names and min(rows.shape) > 4
    wide = len(sizes) > 7 and numbers.notna().mean() > 0.9
    if alike or (not named and (fractions or padded or (once and (bare or wide)))):
        kind = "a matrix, or lists of ids" if numeric else "baskets, or lists of ids"
        matrix = "--layout matrix if each column is an item or node and 0 or a blank is no pair, "
        raise InputError(
            f"{table.cells.name} looks like {kind}. Pass {matrix * bool(numeric)}{LISTS}, "
            "or --layout table if each row is one pair"
        )


def refuse_other_pairs(
    table: Table,
    chosen: dict[str, int],
    pair: tuple[str, str],
    guessed: list[str],
    rivals: list[int],
    header: bool | None,
) -> None:
    """The `guessed` roles were given by place, and one of the `rivals` may fit better."""
    graph = pair[0] == "source"
    if header is None and not table.names:
        _refuse_odd_first_row(table, [chosen[role] for role in pair])
    rows = table.rows.iloc[:: 1 + len(table.rows) // _SAMPLE]

    def likeness_to_ids(role: str) -> int:
        ids = pd.Series(rows[chosen[role]].unique())
        return 0 if _measures(ids) or len(ids) == len(rows) else len(ids)

    for role in [] if table.cells.two_sided or not rivals else sorted(guessed, key=likeness_to_ids):
        own, other = chosen[role], chosen[pair[role == pair[0]]]
        for rival in rivals[:4]:
            if reason := _why_not(table, rows, own, other, rival, graph=graph):
                better = dict(zip(pair, sorted([other, rival]), strict=True))
                better = better if len(guessed) == 2 else {role: rival}
                raise InputError(
                    f"{table.cells.name}: {table.label(own)} may not be the {role}: {reason}. "
                    f"Pass {table.flag(better)} to read {table.label(rival)} instead, "
                    f"or {table.exact_flag(chosen)} to read the columns in order"
                )


def _why_not(
    table: Table, rows: pd.DataFrame, own: int, other: int, rival: int, *, graph: bool
) -> str | None:
    """Why `rival` rather than `own` may be the id that goes with `other`. `rows` are a sample."""
    ids, others, rivals = (pd.Series(rows[column].unique()) for column in (own, other, rival))
    if len(rivals) < 3 or _measures(rivals):
        return None
    if (what := _measures(ids)) and not _measures(others) and len(rivals) > 5:
        return f"it holds {what}"
    names = [plain(table.names.get(column, "")) for column in (own, rival)]
    if names[1].endswith("id") and not names[0].endswith("id") and len(rivals) < len(rows):
        return "another column is named as an id"
    if not graph and len(ids) == len(rows) > 20 and 11 < len(rivals) < len(rows) and own < other:
        return "no value comes twice in it"

    def overlap(values: pd.Series) -> float:
        return float(values.isin(others).sum() / max(len(values), len(others)))

    def pairs(column: int) -> int:
        return len(table.rows[[column, other]].drop_duplicates())

    if graph and overlap(rivals) > overlap(ids) + 0.25 and not len(rivals) <= len(ids) < len(rows):
        return "the nodes recur in another column, as in triples or typed edges"
    most = min(len(rivals) / 1.5, len(others) / 1.5 if graph else 5 if own < other else 20)
    if len(ids) <= most and len(rivals) < 0.9 * len(rows) and pairs(own) < 0.95 * pairs(rival):
        return f"it has only {len(ids):,} values, as a relation, a type or a rating would"
    return None


def _measures(values: pd.Series) -> str | None:
    """What these distinct values are, if they are plainly not ids."""
    numbers = as_numbers(values.head(HEAD))
    epochs = numbers.between(8e8, 2.2e9).all() or numbers.between(8e11, 2.2e12).all()
    if epochs or values.head(HEAD).str.fullmatch(_DATE).all():
        return "times"
    return "fractions" if numbers.notna().all() and (numbers % 1 > 0).any() else None


def _refuse_odd_first_row(table: Table, pair: list[int]) -> None:
    """A header of unusual names above ids that are words too, or a line of sizes."""
    first, rest = table.rows[pair].iloc[0], table.rows[pair].iloc[1:]
    digits = first.str.contains(r"\d").any()
    if len(rest) < 10:
        return
    if first.iloc[1] == str(len(rest)) and first.iloc[0].isdecimal():
        odd = 0 <= int(first.iloc[0]) - rest.stack().nunique() < len(rest) / 2
    elif digits and rest.head(HEAD).stack().str.contains(r"\d").any():
        odd = False
    else:
        counts = rest.stack().value_counts()
        lone = rest.head(HEAD).apply(lambda ids: ids.map(counts) == 1).all(axis=1).mean()
        named = first.str.contains(r"id$|name|node|[_ ][12ab]$|^[a-z]+[12]$", flags=re.I).all()
        odd = not first.isin(counts.index).any() and (lone < 0.01 or named)
    if odd:
        raise table.cells.error(
            table.rows.index[0],
            f"{first.iloc[0]!r} and {first.iloc[1]!r} may be names or sizes, and not a pair; "
            "pass --header if so, or else --no-header",
        )


def mirror_images(left: pd.Series, right: pd.Series, name: str) -> pd.Series | None:
    """Where users and items share one numbering and each pair is given both ways: the copies."""
    if len(left) < 10 or not ((left == right.iloc[0]) & (right == left.iloc[0])).any():
        return None
    if (left == right).any() or not (left + "\n" + right).isin(right + "\n" + left).all():
        return None
    a, b = as_numbers(left), as_numbers(right)
    if (copies := a > b).any() and (copies | (a < b)).all() and a[~copies].max() < b[~copies].min():
        return copies
    raise InputError(
        f"{name} has every pair in both directions, so a held-out pair's mirror image would be "
        "trained on. Give each pair once with its user first, use a link model, or pass "
        "--columns user,item to read it as it is"
    )

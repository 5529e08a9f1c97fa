"""From files to the pairs of ids that count, with an account of the rows that do not."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trainables.data.dataset import Survey, Task
from trainables.data.details import Amounts
from trainables.data.readers.ambiguity import mirror_images
from trainables.data.readers.amounts import read_amounts
from trainables.data.readers.archive import File
from trainables.data.readers.cells import LINES_PER_FILE, NoRowsError, plain
from trainables.data.readers.columns import EDGES, INTERACTIONS, Roles, assign, column_names
from trainables.data.readers.feedback import find_feedback, is_binary, liked, wanted_events
from trainables.data.readers.formats import read_cells
from trainables.data.readers.header import Table, find_table
from trainables.data.readers.matrices import unfold
from trainables.data.readers.values import BLANKS, read_times
from trainables.data.sides import names_two_kinds
from trainables.data.source import Source
from trainables.errors import InputError


@dataclass(frozen=True)
class Layout:
    kind: str
    columns: list[int]
    chosen: dict[str, int]


@dataclass(frozen=True)
class NonEdges:
    left: pd.Series
    right: pd.Series
    # If not 0, each row of the table that they came with has so many of them in turn.
    each: int = 0


@dataclass
class Events:
    """Rows of (user, item) or (node, node) ids, with their times if the split needs them."""

    left: pd.Series
    right: pd.Series
    times: NDArray[np.float64] | None = None
    layout: Layout | None = None
    # Both ids of the rows that a rating, a label or `--events` has left out.
    unwanted: tuple[pd.Series, pd.Series] | None = None
    # The file says that its two columns are the two sides of a graph.
    two_sided: bool = False
    amounts: Amounts | None = None
    non_edges: NonEdges | None = None


def read_events(
    files: File | Iterable[File],
    source: Source,
    task: Task,
    survey: Survey,
    like: Layout | None = None,
    *,
    every_row: bool = False,
    wants_times: bool = False,
) -> Events:
    """One file, or the parts of one table. With `every_row`, ratings, labels and times are unread.

    `like` is the train file's layout: a held-out file is often too small to show its own.
    With `wants_times`, times that the split does not need are read too, if they can be.
    """
    roles = EDGES if task == "link" else INTERACTIONS
    pair = first, second = tuple(roles)[:2]
    table = _one_table([files] if isinstance(files, File) else files, source, like)
    cells, columns = table.cells, list(table.rows)
    if cells.undirected:
        source.refuse(f"{cells.name} is an undirected graph", "directed")
    chosen = _choose(table, roles, source, like, lenient=every_row)
    if every_row:
        chosen = {role: chosen[role] for role in pair}
    elif cells.layout == "table":
        find_feedback(table, chosen, source)
    survey.files.append(_describe(table, chosen))
    survey.notes += cells.notes
    survey.rows += len(table.rows)

    for role in pair:
        table = _with_ids(table, chosen[role], role, survey)
    if task == "recommend" and not (source.columns or every_row):
        table = _user_first(table, chosen[first], chosen[second], survey)
    wanted = wanted_events(table, chosen, source, survey, held_out=bool(like))
    keep = wanted.copy()
    keep[wanted] = liked(
        _only(table, wanted), chosen, source.min_rating, survey, held_out=bool(like)
    )
    left, right = (table.rows[chosen[role]].rename(cells.files) for role in pair)
    names = (plain(table.names.get(chosen[role], "")) for role in pair)
    events = Events(left, right, layout=Layout(cells.layout, columns, chosen))
    events.two_sided = cells.two_sided or names_two_kinds(*names)
    if not keep.all():
        events.left, events.right = left[keep], right[keep]
        events.unwanted = left[~keep], right[~keep]
    table = _only(table, keep)
    if task == "recommend" and not every_row:
        events.amounts = read_amounts(table, chosen, source, survey, held_out=bool(like))
    if "time" in chosen and source.split not in ("random", "user"):
        events.times = _times(table.rows[chosen["time"]], table, source, survey)
    elif "time" in chosen and wants_times:
        try:
            events.times = _times(table.rows[chosen["time"]], table, source, survey)
        except InputError as error:
            survey.notes.append(f"the times are not used: {error}")
    elif source.split in ("time", "latest"):
        raise InputError(f"{cells.name} has no time column to split by; name one with --columns")
    return events


def _one_table(files: Iterable[File], source: Source, like: Layout | None) -> Table:
    tables, empty = [], None
    layout, known = source.layout or (like and like.kind), column_names(source)
    for file in files:
        try:
            cells = read_cells(file, source.model_copy(update={"layout": layout}), known)
            if layout == "matrix" and cells.layout == "table":
                cells = unfold(cells, source.header, known)
            table = find_table(cells, known, source.header)
        except NoRowsError as error:
            empty = error
            continue
        layout = cells.layout
        for name, value in file.partition.items() if layout == "table" else ():
            table.rows[column := table.rows.columns[-1] + 1] = value
            table.names |= {column: name} if table.names else {}
        tables.append(table)
    if empty and not tables:
        raise empty
    return _joined(tables) if len(tables) > 1 else tables[0]


def _joined(tables: list[Table]) -> Table:
    first = tables[0]
    places, frames = {name: column for column, name in first.names.items()}, []
    for number, table in enumerate(tables):
        rows = table.rows.rename(columns={c: places.get(n, -1) for c, n in table.names.items()})
        if sorted(rows) != list(first.rows):
            raise InputError(f"{table.cells.name} does not have the columns of {first.cells.name}")
        if table.cells.layout in ("baskets", "matrix"):
            raise InputError(f"{table.cells.name}: baskets or a matrix must be in one file")
        frames.append(rows.set_axis(rows.index + number * LINES_PER_FILE))
    files = tuple(table.cells.name for table in tables)
    notes = [note for table in tables for note in table.cells.notes][:5]
    return replace(
        first, cells=replace(first.cells, files=files, notes=notes), rows=pd.concat(frames)
    )


def _choose(
    table: Table, roles: Roles, source: Source, like: Layout | None, *, lenient: bool
) -> dict[str, int]:
    columns, pair = list(table.rows), list(roles)[:2]
    if table.cells.layout != "table":
        return dict(zip([*pair, "rating"], columns, strict=False))
    if (
        like
        and not table.names
        and like.columns[: len(columns)] == columns
        and {like.chosen[role] for role in pair} <= set(columns)
    ):
        return {role: column for role, column in like.chosen.items() if column in columns}
    chosen = assign(table, roles, source, held_out=bool(like) or lenient)
    # Held-out files often list non-edges too, and have one more column to tell them by.
    one_more = like and not table.names and columns[:-1] == like.columns
    listed = source.columns_in_order and str(source.columns).count(",") >= columns[-1]
    if (
        one_more
        and not listed
        and columns[-1] not in chosen.values()
        and is_binary(table.rows[columns[-1]])
    ):
        chosen.setdefault("label", columns[-1])
    return chosen


def _describe(table: Table, chosen: dict[str, int]) -> str:
    said = [f"{table.cells.name}: {table.cells.form}"]
    if table.cells.layout == "table":
        said.append(", ".join(f"{role} = {table.label(column)}" for role, column in chosen.items()))
        unused = [table.label(column) for column in table.rows if column not in chosen.values()]
        unused += map(repr, table.cells.nested)
        said += [f"unused: {', '.join(unused)}"] * bool(unused)
    return "; ".join(said + [f"{table.titles} lines above the table skipped"] * bool(table.titles))


def _with_ids(table: Table, column: int, role: str, survey: Survey) -> Table:
    """Without the rows that have no id in this column, such as a shop's guests."""
    ids, cells = table.rows[column], table.cells
    if len(broken := ids.index[ids.str.contains("\n", regex=False)]):
        raise cells.error(broken[0], f"the {role} runs over several lines; is a quote left open?")
    if (blank := ids == "").all():
        raise InputError(f"{cells.name}: no row has a {role} in {table.label(column)}")
    if len(null := ids[ids.isin(["NA", "N/A", "NULL", "null", "NaN", "nan", "None", "\\N"])]):
        survey.notes.append(
            f"{cells.name}: {null.iloc[0]!r} is read as an id; leave it blank for no {role}"
        )
    survey.drop(f"with no {role}", blank.sum())
    return _only(table, ~blank.to_numpy())


def _user_first(table: Table, user: int, item: int, survey: Survey) -> Table:
    """A graph that is given to a recommender must show which end of an edge is the user."""
    left, right, cells = table.rows[user], table.rows[item], table.cells
    if cells.undirected and left.isin(right).any():
        raise InputError(
            f"{cells.name} is an undirected graph, and does not show which nodes are users; "
            "use a link model (--task link), or save it as a table of users and items"
        )
    copies = None if cells.two_sided else mirror_images(left, right, cells.name)
    if copies is None:
        return table
    survey.drop("reversed", copies.sum())
    survey.notes.append(
        "each pair is given both ways, so the lower numbers are the users; "
        "--columns user,item takes the rows as they are"
    )
    return _only(table, ~copies.to_numpy())


def _only(table: Table, keep: NDArray[np.bool_]) -> Table:
    return table if keep.all() else replace(table, rows=table.rows[keep])


def _times(
    text: pd.Series, table: Table, source: Source, survey: Survey
) -> NDArray[np.float64] | None:
    """A row without a time counts as the oldest, and so is trained on."""
    if source.split is None and not text.str.contains(r"\d").mean() > 0.5:
        survey.notes.append("most rows have no date or number in the time column, so it is unused")
        return None
    blank = text.isin([form for word in BLANKS for form in (word, word.upper(), "NaN", "NaT")])
    times = np.full(len(text), -np.inf)
    try:
        dated = text if blank.all() or not blank.any() else text[~blank]
        times[~blank] = read_times(dated, table.cells, source.date_order)
    except InputError as error:
        other_way = "" if source.split else ". Or ignore the times, with --split random"
        raise InputError(f"{error}{other_way}") from None
    if blank.any():
        survey.notes.append(f"{blank.sum():,} rows have no time, and count as the oldest")
    return times

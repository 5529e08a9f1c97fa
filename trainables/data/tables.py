"""From a file to the pairs of ids that count, with an account of the rows that do not."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trainables.data.cells import read_cells
from trainables.data.columns import EDGES, INTERACTIONS, assign, column_names
from trainables.data.opening import File
from trainables.data.parts import Survey, Task
from trainables.data.rows import Table, find_table, plain
from trainables.data.sides import names_two_kinds
from trainables.data.source import Source
from trainables.data.values import BLANKS, as_numbers, read_numbers, read_times
from trainables.errors import InputError


@dataclass(frozen=True)
class Layout:
    lists: bool
    columns: list[int]
    chosen: dict[str, int]


@dataclass
class Events:
    """Rows of (user, item) or (node, node) ids, with their times if the split needs them."""

    left: pd.Series
    right: pd.Series
    times: NDArray[np.float64] | None = None
    layout: Layout | None = None
    # Both ids of the rows that do not count.
    unwanted: tuple[pd.Series, pd.Series] | None = None
    # The file says that its two columns are the two sides of a graph.
    two_sided: bool = False


def read_events(
    file: File, source: Source, task: Task, survey: Survey, like: Layout | None = None
) -> Events:
    """`like` is the train file's layout: a held-out file is often too small to show its own."""
    roles = EDGES if task == "link" else INTERACTIONS
    first, second, *_ = roles
    lists = source.layout == "lists" if source.layout else like.lists if like else None
    cells = read_cells(file, source, lists=lists)
    table = find_table(cells, column_names(roles, source), source.header)
    columns = list(table.rows)
    if cells.lists:
        chosen = {first: 0, second: 1}
    elif (
        like
        and not table.names
        and like.columns[: len(columns)] == columns
        and ({like.chosen[first], like.chosen[second]} <= set(columns))
    ):
        chosen = {role: column for role, column in like.chosen.items() if column in columns}
    else:
        if lists is None and not source.columns:
            _refuse_even_lists(table)
        chosen = assign(table, roles, source)
    meaning = ", ".join(f"{role} = {table.label(column)}" for role, column in chosen.items())
    skipped = f"; {table.titles} lines above the table skipped" if table.titles else ""
    survey.files.append(
        f"{cells.name}: {cells.form}" + ("" if cells.lists else f"; {meaning}{skipped}")
    )
    survey.rows += len(table.rows)

    for role in (first, second):
        ids = table.rows[chosen[role]]
        if len(blank := ids.index[ids == ""]):
            raise cells.error(
                blank[0], f"the {role} is missing; mend that line, or check --columns"
            )
        if len(broken := ids.index[ids.str.contains("\n", regex=False)]):
            raise cells.error(
                broken[0], f"the {role} runs over several lines; is a quote left open?"
            )
    keep = _interactions(table, chosen, source.min_rating, survey)
    rows = table.rows[[chosen[role] for role in (first, second, "time") if role in chosen]]
    unwanted = None
    if not keep.all():
        rows, unwanted = rows[keep], (rows[chosen[first]][~keep], rows[chosen[second]][~keep])
    left, right = (rows[chosen[role]].rename(cells.name) for role in (first, second))
    names = (plain(table.names.get(chosen[role], "")) for role in (first, second))
    two_sided = cells.two_sided or names_two_kinds(*names)
    times = None
    if "time" in chosen and source.split not in ("random", "user"):
        times = _times(rows[chosen["time"]], table, source, survey)
    elif source.split in ("time", "latest"):
        raise InputError(f"{cells.name} has no time column to split by; name one with --columns")
    return Events(left, right, times, Layout(cells.lists, columns, chosen), unwanted, two_sided)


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


def _refuse_even_lists(table: Table) -> None:
    rows = table.rows
    bare = table.cells.separator in (" ", "\t") and not table.names
    if bare and min(rows.shape) > 4 and rows.iloc[:, 0].is_unique:
        raise InputError(
            f"{table.cells.name} may be a table, or a user and their items on each line; "
            "say which with --layout table or --layout lists"
        )


def _interactions(
    table: Table, chosen: dict[str, int], min_rating: float | None, survey: Survey
) -> NDArray[np.bool_]:
    """Which rows count: those not labelled 0, and rated high enough."""
    graded = [chosen[role] for role in ("rating", "label") if role in chosen]
    if min_rating is not None and not graded:
        problem = f"{table.cells.name} has no rating column for --min-rating to act on"
        raise InputError(f"{problem}; name one with --columns")
    keep = np.ones(len(table.rows), bool)
    for column in graded:
        text = table.rows[column]
        least = min_rating if column == graded[0] else None
        if least is None:
            seen = pd.Series(text.unique())
            if not as_numbers(seen[~seen.str.lower().isin(BLANKS)]).isin([-1, 0, 1]).all():
                continue
        values = read_numbers(text, table.cells, "rating", "mend that line, or check --columns")
        passes = values > 0 if least is None else values >= least
        reason = "labelled 0" if least is None else f"rated below {least:g}"
        survey.drop("with no rating", (keep & np.isnan(values)).sum())
        survey.drop(reason, (keep & ~passes & ~np.isnan(values)).sum())
        keep &= passes
    return keep

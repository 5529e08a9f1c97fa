"""From a file to the pairs of ids that count, with an account of the rows that do not."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trainables.data.cells import read_cells
from trainables.data.columns import EDGES, INTERACTIONS, Table, assign, find_table, names_in_flag
from trainables.data.opening import File
from trainables.data.parts import Survey, Task
from trainables.data.source import Source
from trainables.data.values import BLANKS, as_numbers, read_numbers, read_times
from trainables.errors import InputError


@dataclass
class Events:
    """Rows of (user, item) or (node, node) ids, with their times if the split needs them."""

    left: pd.Series
    right: pd.Series
    times: NDArray[np.float64] | None = None
    lists: bool = False


def read_events(
    file: File, source: Source, task: Task, survey: Survey, *, lists: bool | None = None
) -> Events:
    roles = EDGES if task == "link" else INTERACTIONS
    if source.layout:
        lists = source.layout == "lists"
    cells = read_cells(file, source, lists=lists)
    table = find_table(cells, roles, source.header, names_in_flag(source))
    first, second, *_ = roles
    chosen = {first: 0, second: 1} if cells.lists else assign(table, roles, source)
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
    keep = _positive(table, chosen.get("rating"), source.min_rating, survey)
    rows = table.rows[[chosen[role] for role in chosen if role != "rating"]]
    rows = rows if keep is None else rows[keep]
    left, right = (rows[chosen[role]].rename(cells.name) for role in (first, second))
    events = Events(left, right, lists=cells.lists)
    if source.split in ("time", "leave-one-out") and "time" in chosen:
        events.times = read_times(rows[chosen["time"]], cells, source.date_order)
    elif source.split == "time":
        raise InputError(f"{cells.name} has no time column to split by; name one with --columns")
    return events


def _positive(
    table: Table, column: int | None, min_rating: float | None, survey: Survey
) -> NDArray[np.bool_] | None:
    """Which rows are interactions; None if all are."""
    if column is None:
        if min_rating is not None:
            problem = f"{table.cells.name} has no rating column for --min-rating to act on"
            raise InputError(f"{problem}; name one with --columns")
        return None
    text = table.rows[column]
    if min_rating is None:
        seen = pd.Series(text.unique())
        if not as_numbers(seen[~seen.str.lower().isin(BLANKS)]).isin([-1, 0, 1]).all():
            return None
    ratings = read_numbers(text, table.cells, "rating", "mend that line, or check --columns")
    keep = ratings > 0 if min_rating is None else ratings >= min_rating
    reason = "labelled 0" if min_rating is None else f"rated below {min_rating:g}"
    survey.drop("with no rating", np.isnan(ratings).sum())
    survey.drop(reason, (~keep & ~np.isnan(ratings)).sum())
    return keep

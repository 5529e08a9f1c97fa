"""Node features: a wide or a long table, a list for each node, or an array."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy.sparse import csr_array

from trainables.data.dataset import Survey
from trainables.data.ids import as_ids
from trainables.data.readers.archive import File, reading_as
from trainables.data.readers.cells import Cells, as_rows, plain
from trainables.data.readers.columns import find_column, is_index
from trainables.data.readers.formats import read_cells
from trainables.data.readers.header import HEAD, Table, find_table
from trainables.data.readers.matrices import ARRAYS, read_array
from trainables.data.readers.values import as_numbers, read_numbers
from trainables.data.source import Source
from trainables.errors import InputError

_NODE, _FEATURE = {"node", "nodeid", "id"}, {"feature", "featureid"}
_ARRAY_NAMES = re.compile("feat|attr", re.IGNORECASE)
_LABELS = {"label", "class", "classlabel", "target", "y"}


def read_features(
    file: File, source: Source, linked: pd.Index, survey: Survey
) -> tuple[pd.Index, csr_array]:
    """Node ids and their rows. `linked` are the nodes that the edges name."""
    if file.suffix in ARRAYS:
        source.refuse("an array has no columns of ids", "id_column")
        ids, matrix, form = *_array(file, linked), "an array"
    else:
        ids, matrix, form = _from_table(file, source, linked, survey)
    if not linked.isin(ids).any():
        raise InputError(
            f"{file.name} has none of the edge list's nodes, such as {linked[0]!r}; "
            "its first column must hold their ids, or --id-column name the one that does"
        )
    with np.errstate(over="ignore"):
        matrix = csr_array(matrix, dtype=np.float32)
    if not np.isfinite(matrix.data).all():
        raise InputError(f"{file.name} has values that are missing, infinite or too large")
    matrix.eliminate_zeros()
    if len(alone := ids[~ids.isin(linked)]):
        form += f"; {len(alone):,} nodes with no edge, such as {alone[-1]!r}"
    survey.files.append(f"{file.name}: {form}; {matrix.shape[1]:,} features")
    return ids, matrix


def _from_table(
    file: File, source: Source, linked: pd.Index, survey: Survey
) -> tuple[pd.Index, csr_array, str]:
    # The other reading flags describe the edge list.
    reading = Source(location=file.name, encoding=source.encoding, layout="table")
    known = {*_NODE, *_FEATURE, "value"}
    cells = read_cells(file, reading, known)
    if cells.rows.shape[1] == len(cells.nested) == 1:
        cells = _unpacked(cells)
    table = find_table(cells, known, None)
    survey.notes += cells.notes
    columns = list(table.rows)
    if _saved_index(table, columns, linked) and not source.id_column:
        columns.pop(0)
    node = (
        find_column(table, source.id_column) if source.id_column else _ids(table, columns, linked)
    )
    # Where the nodes are not first, another numbering of the rows often is.
    others = [c for c in columns if c != node and not (c < node and _is_id(table, c))]
    if not others:
        raise InputError(f"{cells.name} has no column of numbers beside the node ids")
    if (blank := table.rows[node] == "").any():
        survey.notes.append(f"{cells.name}: {blank.sum():,} rows with no node are left out")
    rows = table.rows[~blank] if blank.any() else table.rows
    rows[node] = as_ids(rows[node], linked).array
    table = replace(table, rows=rows)
    names = {column: plain(table.names.get(column, "")) for column in others}
    if len(others) == 2 and names[others[0]] == "value" and names[others[1]] in _FEATURE:
        others.reverse()
    if len(others) <= 2 and (names[others[0]] in _FEATURE or not rows[node].is_unique):
        return _long(table, [node, *others])
    return _wide(table, [node, *others])


def _is_id(table: Table, column: int) -> bool:
    name = table.names.get(column, "")
    return (
        plain(name) in _NODE or name.endswith(("_id", "Id", "ID", " id")) or is_index(table, column)
    )


def _ids(table: Table, columns: list[int], linked: pd.Index) -> int:
    """The first column, unless the nodes are clearly in another."""
    names = {column: plain(table.names.get(column, "")) for column in columns}
    nodes = [column for column in columns if names[column] in _NODE]
    if len(columns) <= 3 and len(nodes) == 1 and _FEATURE.intersection(names.values()):
        return nodes[0]
    first, head = columns[0], table.rows.head(HEAD)
    rivals = [c for c in {*columns[1:20], *columns[-20:], *nodes} - {first} if head[c].is_unique]
    found = {c: linked.isin(table.rows[c]).mean() for c in [first, *sorted(rivals)]}
    best = max(found, key=lambda column: (found[column], _is_id(table, column)))
    if best == first or not found[best] or (found[best] == found[first] and not table.names):
        return first
    if found[first] < 0.5 and (found[best] > 0.9 or _is_id(table, best)):
        return best
    raise InputError(
        f"{table.cells.name}: the nodes' ids could be {table.label(first)} or {table.label(best)}; "
        f"pass --id-column {first + 1} or --id-column {best + 1}"
    )


def _saved_index(table: Table, columns: list[int], linked: pd.Index) -> bool:
    """A data frame's index is often the node's id itself, unless an id column follows it."""
    if len(columns) < 3 or not is_index(table, columns[0]):
        return False
    if plain(table.names.get(columns[1], "")) in _NODE:
        return True
    first, second = (linked.isin(table.rows[column]).sum() for column in columns[:2])
    return bool(second > first or (second == first > 0 and not table.names.get(columns[0], "?")))


def _unpacked(cells: Cells) -> Cells:
    """A list for each node: its values if they are a vector, or else the features that it has."""
    ((name, column),) = cells.nested.items()
    with reading_as(f"a list of values for each node, under {name!r}", cells.name):
        lists = column.combine_chunks()
        values, node = as_rows([lists.flatten()])[0], np.asarray(pc.list_parent_indices(lists))
    ids, sizes = cells.rows[0], np.bincount(node, minlength=len(lists))
    numbers = as_numbers(values)
    if sizes.min() == sizes.max() > 0 and numbers.notna().mean() > 0.5:
        vectors = numbers.to_numpy().reshape(len(ids), -1)
        repeats = (np.diff(np.sort(vectors), axis=1) == 0).any()
        if repeats or not values.str.isdecimal().all():
            places = (values.iloc[place :: sizes[0]] for place in range(sizes[0]))
            header = ["id", *(f"{name} {place}" for place in range(sizes[0]))]
            return Cells(cells.files, as_rows([ids, *places]), cells.form, header=header)
        # A feature's number turns up anywhere in a list; an age is never where the incomes are.
        if not np.isin(vectors[:, 0], vectors[:, 1:]).any():
            raise InputError(
                f"{cells.name}: each list may be a node's values or its features' numbers; save "
                "a table, with a column for each feature or with a node and a feature on each row"
            )
    elif (numbers % 1 > 0).any():
        raise InputError(
            f"{cells.name}: its vectors have from {sizes.min()} to {sizes.max()} values"
        )
    return Cells(
        cells.files, as_rows([ids.take(node), values]), cells.form, header=["id", "feature"]
    )


def _long(table: Table, columns: list[int]) -> tuple[pd.Index, csr_array, str]:
    node, ids = table.rows[columns[0]].factorize()
    feature, names = table.rows[columns[1]].factorize(sort=True)
    values = np.ones(len(node))
    if len(columns) > 2:
        values = np.nan_to_num(
            read_numbers(table.rows[columns[2]], table.cells, "value", "mend it")
        )
    entries = pd.DataFrame({"node": node, "feature": feature, "value": values}, table.rows.index)
    entries = entries.drop_duplicates()
    if len(clash := entries.index[entries.duplicated(["node", "feature"])]):
        raise table.cells.error(clash[0], "this node already has another value for this feature")
    matrix = csr_array((entries.value, (entries.node, entries.feature)), (len(ids), len(names)))
    return (
        ids,
        matrix,
        f"node, feature and value on each line, {len(node) - len(entries):,} repeated",
    )


def _wide(table: Table, columns: list[int]) -> tuple[pd.Index, csr_array, str]:
    rows = table.rows[columns]
    if not rows[columns[0]].is_unique:
        rows = rows.drop_duplicates()
    ids = rows[columns[0]]
    if len(again := ids[ids.duplicated()]):
        problem = f"node {again.iloc[0]!r} has a second, different row"
        advice = "the first column must hold node ids, or --id-column name the one that does"
        raise table.cells.error(again.index[0], f"{problem}; {advice}")
    # All cells as one column: a table may have thousands of columns.
    cells = pd.concat([rows[column] for column in columns[1:]])
    codes, distinct = cells.factorize()
    text = (as_numbers(pd.Series(distinct)).isna() & (distinct != "")).to_numpy()[codes]
    is_text = text.reshape(-1, len(rows)).mean(axis=1) > 0.5
    unused = is_text | [plain(table.names.get(column, "")) in _LABELS for column in columns[1:]]
    if unused.all():
        raise InputError(f"{table.cells.name} has no column of numbers beside the node ids")
    values = read_numbers(cells[~unused.repeat(len(rows))], table.cells, "value", "mend it")
    used = {columns[0], *np.array(columns[1:])[~unused]}
    left_out = [table.label(c) for c in table.rows if c not in used] + [
        *map(repr, table.cells.nested)
    ]
    form = f"a row a node, whose id is {table.label(columns[0])}"
    form += f"; unused (text, ids or labels): {', '.join(left_out)}" * bool(left_out)
    return pd.Index(ids), csr_array(np.nan_to_num(values).reshape(-1, len(rows)).T), form


def _array(file: File, linked: pd.Index) -> tuple[pd.Index, csr_array]:
    matrix, ids, _ = read_array(file, None, _ARRAY_NAMES)
    matrix, count = csr_array(matrix.astype(np.float64)), matrix.shape[0]
    if ids is not None:
        given = as_ids(ids.ravel().astype(str), linked)
        if len(given) != count or not given.is_unique:
            raise InputError(f"{file.name} must have one distinct id for each of its {count} rows")
        return given, matrix
    for start in (0, 1):
        if linked.isin(numbers := pd.RangeIndex(start, start + count).astype(str)).all():
            return numbers, matrix
    raise InputError(
        f"{file.name} has {count:,} rows, but the nodes are not numbered 0 to {count - 1:,}; "
        "save an .npz with an `ids` array, or a table with the ids first"
    )

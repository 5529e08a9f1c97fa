"""Node features: a wide or a long table, or an array."""

import io
import zipfile

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, load_npz

from trainables.data.cells import read_cells
from trainables.data.columns import is_index
from trainables.data.opening import File
from trainables.data.parts import Survey
from trainables.data.rows import Table, find_table, plain
from trainables.data.source import Source
from trainables.data.values import as_numbers, read_numbers
from trainables.errors import InputError

_NODE, _FEATURE = {"node", "nodeid", "id"}, {"feature", "featureid"}
_LABELS = {"label", "class", "classlabel", "target", "y"}


def read_features(
    file: File, source: Source, linked: pd.Index, survey: Survey
) -> tuple[pd.Index, csr_array]:
    """Node ids and their rows. `linked` are the nodes that the edges name."""
    if file.suffix in (".npy", ".npz"):
        ids, matrix, form = *_array(file, linked), "an array"
    else:
        # The other reading flags describe the edge list.
        cells = read_cells(file, Source(location=file.name, encoding=source.encoding))
        table = find_table(cells, {*_NODE, *_FEATURE, "value"}, None)
        columns = list(table.rows)
        if _saved_index(table, columns, linked):
            columns.pop(0)
        named_long = plain(table.names.get(columns[1], "")) in _FEATURE
        long = len(columns) <= 3 and (named_long or not table.rows[columns[0]].is_unique)
        ids, matrix, form = _long(table, columns) if long else _wide(table, columns)
    if not linked.isin(ids).any():
        raise InputError(
            f"{file.name} has none of the edge list's nodes, such as {linked[0]!r}; "
            "its first column must hold their ids"
        )
    with np.errstate(over="ignore"):
        matrix = csr_array(matrix, dtype=np.float32)
    if not np.isfinite(matrix.data).all():
        raise InputError(f"{file.name} has values that are missing, infinite or too large")
    matrix.eliminate_zeros()
    survey.files.append(f"{file.name}: {form}; {matrix.shape[1]:,} features")
    return ids, matrix


def _saved_index(table: Table, columns: list[int], linked: pd.Index) -> bool:
    """A data frame's index is often the node's id itself, unless an id column follows it."""
    if len(columns) < 3 or not is_index(table, columns[0]):
        return False
    if plain(table.names.get(columns[1], "")) in _NODE:
        return True
    first, second = (linked.isin(table.rows[column]).sum() for column in columns[:2])
    return bool(second > first or (second == first > 0 and not table.names.get(columns[0], "?")))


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
        raise table.cells.error(again.index[0], f"{problem}; the first column must hold node ids")
    # All cells as one column: a table may have thousands of columns.
    cells = pd.concat([rows[column] for column in columns[1:]])
    codes, distinct = cells.factorize()
    text = (as_numbers(pd.Series(distinct)).isna() & (distinct != "")).to_numpy()[codes]
    is_text = text.reshape(-1, len(rows)).mean(axis=1) > 0.5
    unused = is_text | [plain(table.names.get(column, "")) in _LABELS for column in columns[1:]]
    if unused.all():
        raise InputError(f"{table.cells.name} has no column of numbers after the node ids")
    values = read_numbers(cells[~unused.repeat(len(rows))], table.cells, "value", "mend it")
    left_out = ", ".join(table.label(c) for c, out in zip(columns[1:], unused, strict=True) if out)
    form = "a row a node" + (f", without {left_out} (text or labels)" if left_out else "")
    return pd.Index(ids), csr_array(np.nan_to_num(values).reshape(-1, len(rows)).T), form


def _array(file: File, linked: pd.Index) -> tuple[pd.Index, csr_array]:
    ids = None
    try:
        loaded = np.load(io.BytesIO(file.content), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            matrix = loaded
        elif "format" in loaded:
            matrix = load_npz(io.BytesIO(file.content))
        else:
            ids = next((loaded[key] for key in ("ids", "node_ids") if key in loaded), None)
            matrices = [array for array in loaded.values() if array.ndim == 2]
            if len(matrices) != 1:
                raise ValueError(f"it has {len(matrices)} matrices, not one")
            (matrix,) = matrices
    except (ValueError, OSError, EOFError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"{file.name} cannot be read as a matrix: {error}") from None
    count = matrix.shape[0] if matrix.ndim else 0
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not matrix.shape[1]:
        raise InputError(f"{file.name} must hold a matrix of numbers, with a row a node")
    matrix = csr_array(matrix.astype(np.float64))
    if ids is not None:
        given = pd.Index(ids.ravel().astype(str))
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

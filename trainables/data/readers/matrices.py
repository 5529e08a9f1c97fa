"""Matrices, with a row for each user or node: array files, and wide tables."""

import io
import re
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
from scipy.sparse import coo_array, issparse, load_npz

from trainables.data.readers.archive import (
    BYTES_PER_CELL,
    MAIN_TABLE,
    File,
    choose_table,
    reading_as,
    require_room,
    unzipped_size,
)
from trainables.data.readers.cells import Cells, as_rows, plain
from trainables.data.readers.header import HEAD, find_table
from trainables.data.readers.values import as_numbers, read_numbers
from trainables.errors import InputError

ARRAYS = (".npy", ".npz", ".mat")


def read_array(file: File, wanted: str | None, usual: re.Pattern[str]) -> tuple[Any, Any, str]:
    """A dense or sparse matrix, the ids of its rows if the file has them, and words for it."""
    with reading_as("a matrix", file.name):
        require_room(unzipped_size(file) * 4, file.name)
        stream = io.BytesIO(file.content)
        if file.suffix == ".mat":
            arrays = scipy.io.loadmat(stream, spmatrix=False)
        elif isinstance(arrays := np.load(stream, allow_pickle=False), np.ndarray):
            arrays = {file.name: arrays}
        elif "format" in arrays:
            arrays = {file.name: load_npz(io.BytesIO(file.content))}
        ids = next((arrays[key] for key in ("ids", "node_ids") if key in arrays), None)
        matrices = {
            key: array
            for key, array in arrays.items()
            if np.ndim(array) == 2 and array.dtype.kind in "biuf" and min(array.shape)
        }
        if not matrices:
            raise ValueError("it holds no two-dimensional array of numbers")
        # MATLAB saves even a single number as a matrix.
        names = [key for key in matrices if min(matrices[key].shape) > 1] or list(matrices)
        matrix = matrices[name := choose_table(file.name, names, wanted, usual)]
        if hasattr(matrix, "check_format"):
            matrix.check_format()
    form = f"a matrix of {matrix.shape[0]:,} by {matrix.shape[1]:,}"
    return matrix, ids, form + f", {name!r}" * (len(names) > 1)


def array_cells(file: File, wanted: str | None) -> Cells:
    matrix, ids, form = read_array(file, wanted, MAIN_TABLE)
    height, width = matrix.shape
    if not issparse(matrix) and min(height, width) < 5:  # rows of pairs, or an edge index
        require_room(matrix.size * BYTES_PER_CELL, file.name)
        return Cells((file.name,), as_rows(matrix.T if width < 5 else matrix), form)
    count = matrix.nnz if issparse(matrix) else np.count_nonzero(matrix)
    require_room(3 * int(count) * BYTES_PER_CELL, file.name)
    entries = coo_array(matrix, dtype=float)
    entries.data[np.isnan(entries.data)] = 0
    entries.eliminate_zeros()
    named = ids is not None and ids.size == height
    first = ids.ravel()[entries.row] if named else entries.row
    second = ids.ravel()[entries.col] if named and height == width else entries.col
    form += "" if named else "; rows and columns are counted from 0"
    rows = as_rows([first, second, entries.data])
    return Cells((file.name,), rows, form, layout="matrix", two_sided=height != width)


def unfold(cells: Cells, header: bool | None, known: set[str]) -> Cells:
    """A wide table as a row for each cell that is neither blank nor 0."""
    require_room(cells.rows.size * BYTES_PER_CELL, cells.name)
    table = find_table(cells, set(), False)
    rows, names = table.rows, table.names
    if not names and (header or (header is None and _has_header(rows, known))):
        rows, names = rows.iloc[1:], rows.iloc[0].to_dict()
        if names[rows.columns[0]] and not names[rows.columns[-1]]:  # R leaves out the corner
            names = {column + 1: name for column, name in names.items()}
    elif not names and cells.above and len(cells.above[-1]) == cells.rows.shape[1] - 1:
        names = dict(enumerate(cells.above[-1], start=1))
    second = rows.columns[1]
    if rows.shape[1] > 3 and plain(names.get(second, "")) in known and rows[second].is_unique:
        rows = rows.iloc[:, 1:]  # the ids follow a saved index
    first = rows.iloc[:, 0]
    has_ids = first.is_unique and not (as_numbers(first.head(HEAD)) % 1 > 0).any()
    columns = list(rows)[int(has_ids) :]
    text = pd.concat([rows[column] for column in columns])
    values = np.nan_to_num(read_numbers(text, cells, "value", "mend it, or check --layout"))
    filled = np.flatnonzero(values)
    _refuse_mark_for_none(values[filled], len(values), cells)

    items = pd.Index([names.get(column, str(column - has_ids)) for column in columns])
    users = pd.Index(first if has_ids else (rows.index - rows.index[0]).astype(str))
    if len(users) == len(items) and has_ids != bool(names):  # one list names both sides
        users = items = users if has_ids else items
    item, user = np.divmod(filled, len(rows))
    pairs = as_rows([users.take(user), items.take(item), values[filled]])
    form = f"a matrix of {len(users):,} by {len(items):,}"
    form += "" if has_ids and names else "; rows or columns with no id are counted from 0"
    return Cells(cells.files, pairs, form, layout="matrix", two_sided=set(users) != set(items))


def _has_header(rows: pd.DataFrame, known: set[str]) -> bool:
    """Ids are distinct. They follow a corner that is no id, or are unlike the values below."""
    corner, names = rows.iloc[0, 0], rows.iloc[0, 1:]
    numbers, below = as_numbers(names), as_numbers(rows.iloc[1:100, 1:].stack())
    unlike = not (numbers % 1 > 0).any() and numbers.isin(below.dropna()).mean() < 0.5
    counting = (numbers.diff().iloc[1:] == 1).all()
    return bool(names.is_unique and (not corner or plain(corner) in known or unlike or counting))


def _refuse_mark_for_none(values: Any, size: int, cells: Cells) -> None:
    seen = np.unique(values if len(values) > 0.9 * size else [])
    if len(seen) > 1 and seen[-1] > 2 * abs(seen[-2]) and (values == seen[-1]).mean() > 0.1:
        raise InputError(
            f"{cells.name} has nearly every cell filled, many of them with {seen[-1]:g}; "
            "if that stands for no rating, save those cells as blanks"
        )

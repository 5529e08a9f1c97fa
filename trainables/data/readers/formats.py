"""Which format a file has, and the formats that hold tables: Parquet, JSON and workbooks."""

import io
import json
import re
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet

from trainables.data.readers.archive import (
    BYTES_PER_CELL,
    File,
    as_utf8,
    choose_table,
    reading_as,
    require_room,
    unzipped_size,
)
from trainables.data.readers.cells import Cells, as_rows
from trainables.data.readers.delimited import UNIT, read_delimited, read_table
from trainables.data.readers.graph_files import graph_format, read_graph
from trainables.data.readers.matrices import ARRAYS, array_cells
from trainables.data.source import Source
from trainables.errors import InputError

# A key of a Parquet file's metadata: its first two columns are the two sides of a graph.
TWO_SIDED = b"two_sided"
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_JSON = re.compile(rb'\s*(\{\s*["\']|\[\s*[\[{])')
_MARKUP = re.compile(rb"\s*<([?!]|\w+( \w+=|>\s*<))")
# Memory for each byte of JSON that becomes Python objects.
_BYTES_PER_JSON_BYTE = 24


def read_cells(file: File, source: Source, known: set[str]) -> Cells:
    """`known` are the column names by which a header is told. Empties `file`, to save memory."""
    if file.suffix in (".parquet", ".pq") or file.content.startswith(b"PAR1"):
        return _parquet(file, source)
    if file.suffix in _WORKBOOKS:
        return _workbook(file, source)
    if file.suffix in ARRAYS:
        return array_cells(file, source.sheet)
    if file.suffix in (".pkl", ".pickle", ".pt", ".pth", ".gpickle"):
        raise InputError(
            f"{file.name} is a pickle, which could run code; save it as Parquet or .npz, "
            "or load it yourself and pass it to search.api.search"
        )
    (text, legacy), file.content = as_utf8(file, source.encoding), b""
    if _JSON.match(text):
        cells = _json(file.name, text, source.sheet)
    elif form := graph_format(text):
        cells = read_graph(file.name, text, form)
    elif _MARKUP.match(text):
        raise InputError(f"{file.name} looks like markup; save it as CSV, Parquet or GraphML")
    else:
        cells = read_delimited(file.name, text, source, known)
    if legacy:
        cells.notes.append(
            f"{file.name} has bytes that are not UTF-8; they are read as Windows-1252, and "
            "--encoding names one encoding for the whole file"
        )
    return cells


def _from_arrow(name: str, table: pa.Table, form: str) -> Cells:
    columns = list(zip(table.column_names, table.columns, strict=True))
    nested = {key: column for key, column in columns if pa.types.is_nested(column.type)}
    flat = [(key, column) for key, column in columns if key not in nested]
    rows = as_rows([column for _, column in flat])
    return Cells((name,), rows, form, header=[key for key, _ in flat], nested=nested)


def _parquet(file: File, source: Source) -> Cells:
    with reading_as("Parquet", file.name):
        parquet = pyarrow.parquet.ParquetFile(pa.BufferReader(file.content))
        sizes, schema = parquet.metadata, parquet.schema_arrow
        require_room(sizes.num_rows * sizes.num_columns * BYTES_PER_CELL, file.name)
        table = parquet.read()
        if source.layout == "matrix" and schema.pandas_metadata:
            frame = table.to_pandas()  # a pivot table's ids are in its index
            if frame.index.name or not isinstance(frame.index, pd.RangeIndex):
                table = pa.Table.from_pandas(frame.reset_index(), preserve_index=False)
        unnamed = [key for key in table.column_names if key.startswith("__index_level_")]
        cells = _from_arrow(file.name, table.drop_columns(unnamed), "Parquet")
    return replace(cells, two_sided=TWO_SIDED in (schema.metadata or {}))


def _json(name: str, text: bytes, wanted: str | None) -> Cells:
    with reading_as("JSON", name):
        if not re.match(rb"\s*\{.*\}\s*\n\s*\{", text):
            cells = _from_arrow(name, _json_document(name, text, wanted), "JSON")
            return replace(cells, header=None) if re.match(rb"\s*\[\s*\[", text) else cells
        try:
            options = pyarrow.json.ReadOptions(block_size=1 << 24)
            table = pyarrow.json.read_json(pa.BufferReader(text), options)
        except pa.ArrowInvalid:  # it wants one type in a column, and ids are often mixed
            lines = re.sub(rb"\}(?=\s*\n\s*\{)", b"},", text)
            table = _json_document(name, b"[" + lines + b"]", None)
        return _from_arrow(name, table, "JSON Lines")


def _json_document(name: str, text: bytes, wanted: str | None) -> pa.Table:
    """A list of records or rows, alone or under a key; or a list of values under each id."""
    require_room(len(text) * _BYTES_PER_JSON_BYTE, name)
    found: Any = json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
    if isinstance(found, dict):
        lists = {key: value for key, value in found.items() if isinstance(value, list)}
        if tables := [key for key, value in lists.items() if value and type(value[0]) is dict]:
            found = found[choose_table(name, tables, wanted)]
        elif len(lists) == len(found):
            return pa.table({"id": list(lists), "list": list(lists.values())})
        elif all(isinstance(value, dict) for value in found.values()):
            raise ValueError("it must hold records, one for each row")
        else:
            found = [found]
    frame = pd.DataFrame(found, dtype=object)
    columns = {}
    for key, column in frame.items():
        nested = any(isinstance(cell, list | dict) for cell in column.dropna().head(100))
        columns[str(key)] = pa.nulls(len(frame), pa.struct([])) if nested else column.astype(str)
    return pa.table(columns)


def _workbook(file: File, source: Source) -> Cells:
    with reading_as("a workbook", file.name):
        require_room(2 * unzipped_size(file), file.name)
        sheets = pd.read_excel(
            io.BytesIO(file.content),
            None,
            header=None,
            dtype=str,
            na_filter=False,
            engine="calamine",
        )
    tables = [name for name, sheet in sheets.items() if sheet.shape[1] > 1]
    sheet = sheets[choose_table(file.name, tables, source.sheet)]
    text = sheet.to_csv(sep=UNIT, header=False, index=False, lineterminator="\n").encode()
    if source.layout in ("lists", "baskets"):
        return read_delimited(file.name, text, source.model_copy(update={"separator": UNIT}), set())
    return read_table(file.name, text, UNIT, "a sheet")

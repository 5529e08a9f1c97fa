"""A file as cells of text. What the rows and columns mean is decided elsewhere."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trainables.errors import InputError

COMMENT = re.compile(r"(#+|%+|//)(\s|$)")
# In a table of several files, a row's index is its line plus this much for each earlier file.
LINES_PER_FILE = 1 << 40


class NoRowsError(InputError):
    """Among the parts of a table, an empty one is no fault."""


@dataclass
class Cells:
    # Usually one.
    files: tuple[str, ...]
    # Columns are numbered from 0, and the index is the line in the file.
    rows: pd.DataFrame
    form: str
    # Lines above the table that do not have its width: titles, comments, sometimes the header.
    above: list[list[str]] = field(default_factory=list)
    separator: str = ""
    # Set where the format itself names the columns.
    header: list[str] | None = None
    # Columns of lists or records, which are not among `rows`.
    nested: dict[str, pa.ChunkedArray] = field(default_factory=dict)
    # Any other than "table" has been unfolded: `rows` has the pairs, and perhaps their ratings.
    layout: str = "table"
    # The format says that the first two columns are the two sides of a graph.
    two_sided: bool = False
    # The format does not say which end of a pair comes first.
    undirected: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        more = len(self.files) - 1
        return self.files[0] + (f" and {more:,} more" if more else "")

    def error(self, line: int, problem: str) -> InputError:
        return line_error(self.files, line, problem)


def line_error(files: Sequence[str], line: int, problem: str) -> InputError:
    file, line = divmod(line, LINES_PER_FILE)
    return InputError(f"{files[file]}, line {line}: {problem}")


def plain(name: str) -> str:
    """A column's name without case, punctuation or RecBole's `:type`."""
    return re.sub(r"[\W_]", "", re.sub(r":(token|float)\w*$", "", name.strip().lower()))


def is_comment(text: pd.Series | pa.Array) -> Any:
    # `str.match` would hand this pattern to Python, a cell at a time.
    return np.asarray(pc.match_substring_regex(pa.array(text), f"^{COMMENT.pattern}"))


def as_rows(columns: Sequence[Any], lines: Any = None) -> pd.DataFrame:
    """Arrays of any type as columns of text. Without `lines`, the rows count from 1."""
    texts = [_as_text(column) for column in columns]
    rows = pa.table(texts, names=list(map(str, range(len(texts))))).to_pandas()
    rows.columns, rows.index = range(len(texts)), rows.index + 1 if lines is None else lines
    return rows


def _as_text(column: Any) -> pa.Array | pa.ChunkedArray:
    column = column if isinstance(column, pa.Array | pa.ChunkedArray) else pa.array(column)
    # One missing id makes floats of a whole column, and long ones would be given an exponent.
    if pa.types.is_float64(column.type):
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64()) if (pc.max(column).as_py() or 0) < 2**53 else column
    return column.cast(pa.large_string()).fill_null("")

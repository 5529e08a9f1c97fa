"""A file that lists items: one on each line, or in a table's column of items."""

import csv
from pathlib import Path

import pandas as pd

from trainables.data.readers.archive import as_utf8, open_file
from trainables.data.readers.cells import COMMENT, plain
from trainables.data.readers.columns import INTERACTIONS
from trainables.errors import InputError

_NAMES = [*" ".join(INTERACTIONS["item"]).split(), "id", "node", "nodeid"]
_SEPARATORS = "\t;,|"
# A header may stand below a title.
_TOP_LINES = 5


def read_id_list(path: Path, known: pd.Index) -> list[str]:
    """A line that is one of the `known` ids is never taken for a header, or split."""
    file = open_file(path)
    if file.suffix in (".parquet", ".xlsx", ".xls", ".ods", ".json", ".jsonl", ".npy"):
        raise InputError(f"{path} must be text, with an item on each line")
    lines = as_utf8(file, None)[0].decode().splitlines()
    lines = [line for line in lines if line.strip(f' "{_SEPARATORS}')]
    lines = [line for line in lines if line.strip() in known or not COMMENT.match(line)]
    if not (ids := [one for one in _column(lines, known) if one]):
        raise InputError(f"{path} lists no items, so there is nothing to offer")
    return ids


def _column(lines: list[str], known: pd.Index) -> list[str]:
    for place, line in enumerate(lines[:_TOP_LINES]):
        if line.strip() in known:
            break
        separator = max(_SEPARATORS, key=line.count)
        header, *rows = csv.reader(lines[place:], delimiter=separator, skipinitialspace=True)
        names = list(map(plain, header))
        if named := [name for name in _NAMES if name in names]:
            if len(header) == 1:
                return _whole_lines(lines[place + 1 :], known)
            column = names.index(named[0])
            return [row[column].strip() for row in rows if column < len(row)]
    return _whole_lines(lines, known)


def _whole_lines(lines: list[str], known: pd.Index) -> list[str]:
    """A spreadsheet may have quoted each, or added empty cells."""

    def bare(line: str) -> str:
        cell = line.strip(f" {_SEPARATORS}")
        return cell[1:-1].replace('""', '"').strip() if cell[0] == cell[-1] == '"' else cell

    return [line.strip() if line.strip() in known else bare(line) for line in lines]

"""A file as cells of text. What the rows and columns mean is decided elsewhere."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet

from trainables.data.opening import BYTES_PER_BYTE, File, as_utf8, choose_table
from trainables.data.source import Source
from trainables.errors import InputError
from trainables.memory import require_memory

COMMENT = re.compile(r"(#+|%+|//)(\s|$)")
_EXCEL = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
# Stands in for a separator of several characters, which the parser cannot take.
_UNIT = "\x1f"
_SAMPLE_BYTES, _SAMPLE_LINES = 1 << 20, 200


@dataclass
class Cells:
    name: str
    # Columns are numbered from 0, and the index is the line in the file.
    rows: pd.DataFrame
    # Lines above the table that do not have its width: titles, comments, sometimes the header.
    above: list[list[str]] = field(default_factory=list)
    # Set where the format itself names the columns.
    header: list[str] | None = None
    form: str = ""
    separator: str = ""
    # Each line was one user and then their items; `rows` has the pairs.
    lists: bool = False
    # The format says that the first two columns are the two sides of a graph.
    two_sided: bool = False

    def error(self, line: object, problem: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {problem}")


def is_comment(text: pd.Series) -> pd.Series:
    # `str.match` would hand this pattern to Python, a cell at a time.
    found = pyarrow.compute.match_substring_regex(pa.array(text), f"^{COMMENT.pattern}")
    return pd.Series(np.asarray(found), text.index)


def read_cells(file: File, source: Source, *, lists: bool | None = False) -> Cells:
    """With `lists=None` the layout is worked out from the text. Empties `file`, to save memory."""
    if file.suffix in (".parquet", ".pq") or file.content.startswith(b"PAR1"):
        return _parquet(file)
    if file.suffix in _EXCEL:
        return _delimited(file.name, _sheet_as_text(file, source), _UNIT, "a sheet")
    text, encoding = as_utf8(file, source.encoding)
    file.content = b""
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if text.startswith(b"%%MatrixMarket"):  # its first line of numbers gives sizes
        text = re.sub(rb"(?m)^ *\d", b"% ", text, count=1)
    sample = _sample(text)
    if not sample:
        raise InputError(f"{file.name} has no rows")
    if re.match(r"\s*[{[<]", sample[0]) and re.search(r"[}\]>][, ]*$", sample[-1]):
        raise InputError(f"{file.name} looks like JSON or markup; save it as CSV or Parquet")
    if lists or (lists is None and not source.separator and _looks_like_lists(sample)):
        return _lists(file.name, text, source.separator)
    separator = source.separator or _sniff(file.name, sample)
    cells = _delimited(file.name, text, separator, f"{encoding}, separated by {separator!r}")
    return replace(cells, two_sided=bool(re.match(rb"% *bip\b", text)))  # KONECT's first line


def _sample(text: bytes) -> list[str]:
    """The first lines that hold data, with quoted text blanked out."""
    head = re.sub(r'"[^"]*"', "x", text[:_SAMPLE_BYTES].decode(errors="ignore"))
    lines = head.split("\n")[: -1 if len(text) > _SAMPLE_BYTES and "\n" in head else None]
    data = (line for line in lines if line.strip(" \t,;") and not COMMENT.match(line))
    return list(islice(data, _SAMPLE_LINES))


def _sniff(name: str, sample: list[str]) -> str:
    # The later half, which is past any title.
    lines = (re.sub(" +", " ", line).strip(" ") for line in sample[len(sample) // 2 :])
    sniffer = csv.Sniffer()
    # Where several fit, a comma may be a decimal one, and a space part of a name or a date.
    sniffer.preferred = [_UNIT, "\t", ";", ",", "|", " "]
    text = re.sub("[\"']", "", "\n".join(lines)).replace("::", _UNIT)
    try:
        return sniffer.sniff(text, "".join(sniffer.preferred)).delimiter.replace(_UNIT, "::")
    except csv.Error:
        raise InputError(
            f"{name}: no separator gives its lines two or more columns, and the same number each; "
            "name one with --separator"
        ) from None


def _looks_like_lists(sample: list[str]) -> bool:
    """Lines of many lengths, each for another user, with nothing but blanks between the ids."""
    words = [line.split() for line in sample]
    tabs = Counter(line.count("\t") for line in sample).most_common(1)[0]
    if re.search("[,;|]|::", "".join(sample)) or (tabs[0] and tabs[1] > 0.8 * len(sample)):
        return False
    widths = Counter(map(len, words))
    ragged = len(widths) > 2 and max(widths.values()) < 0.8 * len(words)
    return len({line[0] for line in words}) == len(words) and (ragged or min(widths) > 8)


def _lists(name: str, text: bytes, separator: str | None) -> Cells:
    lines = pd.Series(text.decode().split("\n"), dtype=pd.ArrowDtype(pa.large_string())).str.strip()
    lines.index += 1
    lines = lines[(lines != "") & ~is_comment(lines)]
    words = lines.str.split(None if separator == " " else separator).explode().astype(str)
    first = ~words.index.duplicated()
    items = words[~first]
    rows = pd.DataFrame({0: words[first].loc[items.index].array, 1: items.array}, items.index)
    return Cells(name, rows, form="a user and their items on each line", lists=True)


def _delimited(name: str, text: bytes, separator: str, form: str) -> Cells:
    text, separator = _plain(text, separator)
    lines = _sample(text)
    counts = Counter(line.count(separator) + 1 for line in lines[len(lines) // 2 :])
    width = max(counts, key=lambda count: (counts[count], count), default=0)
    if width < 2:
        raise InputError(f"{name} has fewer than two columns; is --separator right?")
    odd: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[row.number] = row.text
        return "skip"

    names = [str(column) for column in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            # On one thread it knows each row's number.
            pyarrow.csv.ReadOptions(use_threads=False, column_names=names, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=b'"' in text,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowException as error:
        raise InputError(f"{name} is not a table; is a quote left open? ({error})") from None
    rows = table.to_pandas().set_axis(range(width), axis=1)
    rows.index += 1
    cells = _with_odd_rows(Cells(name, rows, form=form, separator=separator), odd, separator)
    if b'"' in text:
        _refuse_swallowed_rows(cells)
    return cells


def _refuse_swallowed_rows(cells: Cells) -> None:
    """A stray quote makes one cell of the lines below it. A real cell's lines are not rows."""
    mark, width = f"\\x{ord(cells.separator):02x}", cells.rows.shape[1]
    part_line, row = "[^\n]*", f"\n[^{mark} \n]*(?:{mark}[^{mark}\n]*){{{width - 1},}}"
    for _, column in cells.rows.items():
        long = column[column.str.contains("\n", regex=False)]
        if len(bad := long[long.str.fullmatch(f"{part_line}(?:\n*{row})+(?:\n+{part_line})?")]):
            raise cells.error(bad.index[0], "a quote is left open, and swallows the lines below")


def _plain(text: bytes, separator: str) -> tuple[bytes, str]:
    """Rewrite what the parser cannot take: long separators, padding and backslash escapes."""
    if len(separator.encode()) > 1:
        text, separator = text.replace(separator.encode(), _UNIT.encode()), _UNIT
    mark = separator.encode()
    if separator == " ":
        text = text.replace(b"\t", b" ")
        while b"  " in text:
            text = text.replace(b"  ", b" ")
        text = text.replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")
    elif mark + b" " in text and b' "' in text:
        text = re.sub(b"(?<=" + re.escape(mark) + b') +"', b'"', text)
    if b'\\"' in text:
        text = re.sub(rb'\\"(?!' + re.escape(mark) + rb"|\n|$)", b'""', text)
    return text, separator


def _with_odd_rows(cells: Cells, odd: dict[int, str], separator: str) -> Cells:
    """Place the lines that have more or fewer cells than the rest, or say which cannot be."""
    rows, width = cells.rows, cells.rows.shape[1]
    if not odd:
        return cells
    rows.index = np.delete(np.arange(1, len(rows) + len(odd) + 1), np.array(list(odd)) - 1)
    filled = rows.head(1000).pipe(lambda head: head[(head[1] != "") & ~is_comment(head[0])])
    start = filled.index[0] if len(filled) else np.inf
    # Some programs leave empty cells off the end of a line.
    least = 2 if (filled[width - 1] == "").any() else min(3, width)
    mended = {}
    for line, text in odd.items():
        found = [
            cell.strip()
            for cell in next(csv.reader([text[:100_000].replace("\n", " ")], delimiter=separator))
        ]
        while found and not found[-1]:
            found.pop()
        if separator == "\t" and len(found) != width and len(text.split()) == width:
            found = text.split()
        ids = len(found) > 1 and all(re.fullmatch(r"\S*\d\S*", cell) for cell in found[:2])
        comment = text.lstrip().startswith(("#", "%", "//"))
        if line < start and (comment or not ids):
            cells.above.append(found)
        elif not found or comment:
            continue
        elif least <= len(found) <= max([width, *map(len, cells.above[-1:])]) and "\n" not in text:
            mended[line] = (found + [""] * width)[:width]
        else:
            raise cells.error(
                line,
                f"{len(found)} cells where other lines have {width}: {text[:60]!r}; "
                "mend that line, or check --separator",
            )
    if mended:
        extra = pd.DataFrame.from_dict(mended, orient="index", dtype=str)
        cells.rows = pd.concat([rows, extra]).sort_index()
    return cells


def _parquet(file: File) -> Cells:
    try:
        parquet = pyarrow.parquet.ParquetFile(pa.BufferReader(file.content))
        size = parquet.metadata.num_rows * parquet.metadata.num_columns * 8
        require_memory(size * BYTES_PER_BYTE, f"reading {file.name}", "use part of the file")
        table = parquet.read()
        names = [f.name for f in table.schema if not pa.types.is_nested(f.type)]
        names = [name for name in names if not name.startswith("__index_level_")]
        columns = [table[name].cast(pa.large_string()).fill_null("") for name in names]
    except (pa.ArrowException, OSError, KeyError) as error:
        raise InputError(f"{file.name} cannot be read as Parquet: {error}") from None
    rows = pa.table(columns, names=names).to_pandas().set_axis(range(len(names)), axis=1)
    rows.index += 1
    return Cells(file.name, rows, header=names, form="Parquet")


def _sheet_as_text(file: File, source: Source) -> bytes:
    from python_calamine import CalamineError

    try:
        sheets = pd.read_excel(
            io.BytesIO(file.content),
            None,
            header=None,
            dtype=str,
            na_filter=False,
            engine="calamine",
        )
    except (CalamineError, ValueError) as error:
        raise InputError(f"{file.name} cannot be read as a workbook: {error}") from None
    tables = [name for name, sheet in sheets.items() if sheet.shape[1] > 1]
    sheet = sheets[choose_table(file.name, tables, source.sheet)]
    return sheet.to_csv(sep=_UNIT, header=False, index=False, lineterminator="\n").encode()

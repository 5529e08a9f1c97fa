"""Text with a separator: a table, or a list of ids on each line."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from trainables.data.readers.archive import BYTES_PER_BYTE, require_room
from trainables.data.readers.cells import COMMENT, Cells, NoRowsError, as_rows, is_comment, plain
from trainables.data.source import Source
from trainables.errors import InputError

# Stands in for a separator of several characters, which the parsers cannot take.
UNIT = "\x1f"
LISTS = (
    "--layout lists if each line is a user and their items, "
    "--layout baskets if each is a basket with no id"
)
# Where several fit, a comma may be a decimal one.
_SEPARATORS = ("::", "\t", ";", ",", "|")
_SAMPLE_BYTES, _SAMPLE_LINES, _MOST = 1 << 20, 200, 0.8
# A review may be longer than the csv module allows.
csv.field_size_limit(2**31 - 1)


def read_delimited(name: str, text: bytes, source: Source, known: set[str]) -> Cells:
    """`known` are the column names by which a header is told."""
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    sizes = text.startswith(b"%%MatrixMarket") and re.search(rb"(?m)^ *(\d+)\s+(\d+)", text)
    if sizes:
        text = text[: sizes.start()] + b"% " + text[sizes.start() :]
    if not (sample := _sample(text)):
        raise NoRowsError(f"{name} has no rows")
    first_line = text[:1000].decode(errors="ignore").partition("\n")[0]
    headed = len(known.intersection(map(plain, re.split(r"[\s,;|]+", first_line)))) > 1
    layout, separator = source.layout, source.separator or _sniff(sample)
    if not (layout or headed or source.separator) and _looks_like_lists(sample):
        layout = "lists"
    if layout in ("lists", "baskets"):
        # The papers' lists may have a tab after the user, and spaces between the items.
        blanks = separator == " " or (separator, layout, source.separator) == ("\t", "lists", None)
        return _lists(name, text, None if blanks else separator, layout, bool(source.header))
    width, share = _usual_width(sample[len(sample) // 2 :], separator)
    if share < _MOST and not (layout or headed):
        raise InputError(
            f"{name}: split at {separator!r}, its lines have different numbers of cells. Pass "
            f"{LISTS}, --layout table if a line may end early, or another --separator"
        )
    if width < 2:
        raise InputError(f"{name} has fewer than two columns; name the right --separator")
    cells = read_table(name, text, separator, f"text separated by {separator!r}")
    # KONECT's first line says so. A matrix's sizes do too, if the ids count from 1 as they should.
    oblong = sizes and sizes[1] != sizes[2] and not (cells.rows[[0, 1]] == "0").any(axis=None)
    cells.two_sided = bool(oblong or re.match(rb"% *bip\b", text))
    return cells


def _sample(text: bytes) -> list[str]:
    """The first lines that hold data, with quoted cells blanked out."""
    head = text[:_SAMPLE_BYTES].decode(errors="ignore")
    head = re.sub(r'(?<!\w)(?:"[^"]*")+', "x", head)
    lines = head.split("\n")[: -1 if len(text) > _SAMPLE_BYTES and "\n" in head else None]
    data = (line for line in lines if line.strip(" \t,;") and not COMMENT.match(line))
    return list(islice(data, _SAMPLE_LINES))


def _usual_width(lines: list[str], separator: str) -> tuple[int, float]:
    """The commonest number of cells, and the share of the lines that have it."""
    counts = Counter(len(line.split(None if separator == " " else separator)) for line in lines)
    width = max(counts, key=lambda width: (counts[width], width), default=0)
    return width, counts[width] / max(len(lines), 1)


def _sniff(sample: list[str]) -> str:
    """The mark that splits most lines evenly. A space is the last resort: names have them too."""
    later = sample[len(sample) // 2 :]  # past any title

    def evenness(mark: str) -> tuple[int, int]:
        width, share = _usual_width(later, mark)
        even = sum(line.count(mark) + 1 == width for line in sample)
        return even * (width > 1 and share >= _MOST), sum(mark in line for line in later)

    even, present = evenness(best := max(_SEPARATORS, key=evenness))
    width, share = _usual_width(later, " ")
    spaces = width > 1 and share >= _MOST and (best == "\t" or present < _MOST * len(later))
    return best if even or (present > len(later) / 4 and not spaces) else " "


def _looks_like_lists(sample: list[str]) -> bool:
    """Lines of many lengths, each for another user, with nothing but blanks between the ids."""
    words = [line.split() for line in sample]
    cells, share = _usual_width(sample, "\t")
    if re.search("[,;|]|::", "".join(sample)) or (cells > 1 and share > _MOST):
        return False
    widths = Counter(map(len, words))
    ragged = len(widths) > 2 and max(widths.values()) < _MOST * len(words)
    # The rows of a matrix are long too, but they repeat values or have fractions.
    long = min(widths) > 8 and (
        len(widths) > 2
        or all(len({*line[1:]}) == len(line) - 1 and "." not in "".join(line) for line in words)
    )
    return len({line[0] for line in words}) == len(words) and (ragged or long)


def _lists(name: str, text: bytes, separator: str | None, layout: str, header: bool) -> Cells:
    require_room(len(text) * 2 * BYTES_PER_BYTE, name)  # twice the pairs of a table of its size
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
    lines = pc.utf8_trim_whitespace(lines)
    numbers = np.flatnonzero(~is_comment(lines) & (np.asarray(pc.binary_length(lines)) > 0))
    lines = lines.take(numbers := numbers[header:])
    if separator is None:
        lists = pc.utf8_split_whitespace(lines)
    elif b'"' in text and len(separator) == 1:
        quoted = (next(_records(line.encode(), separator)) for line in lines.to_pylist())
        lists = pa.array(quoted, pa.list_(pa.large_string()))
    else:
        lists = pc.split_pattern(lines, separator)
    if layout == "lists":
        owners, lists = pc.list_element(lists, 0), pc.list_slice(lists, 1)
        form = "a user and their items on each line"
    else:
        owners, form = pa.array(np.arange(len(lists)) + 1), "a basket on each line, counted from 1"
    items, line = pc.utf8_trim_whitespace(lists.flatten()), pc.list_parent_indices(lists)
    filled = pc.not_equal(items, "")
    items, line = items.filter(filled), np.asarray(line.filter(filled))
    return Cells(
        (name,), as_rows([owners.take(line), items], numbers[line] + 1), form, layout=layout
    )


def read_table(name: str, text: bytes, separator: str, form: str) -> Cells:
    text, separator = _standard(text, separator)
    sample = _sample(unpadded := _unpadded(text, separator))
    width, _ = _usual_width(sample[len(sample) // 2 :], separator)
    names = [str(column) for column in range(max(width, 2))]
    odd: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[row.number] = row.text
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(unpadded),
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
    cells = Cells((name,), as_rows(table.columns), form, separator=separator)
    lines = text.count(b"\n") + (not text.endswith(b"\n")) if b'"' in text else 0
    if lines > len(table) + len(odd):
        if line := _first_invalid(text, separator):
            raise cells.error(line, "a quote is left open, and swallows the lines below")
        cells.notes.append(f"{name} has quoted cells that run over several lines")
    if odd:
        _place_odd_rows(cells, odd, separator)
    return cells


def _records(text: bytes, separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    lines = io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _first_invalid(text: bytes, separator: str) -> int | None:
    """The first row that breaks the standard's rules for quotes. Arrow would let it pass."""
    passed = 0
    try:
        for _ in _records(text, separator, strict=True):
            passed += 1
    except csv.Error:
        return passed + 1
    return None


def _standard(text: bytes, separator: str) -> tuple[bytes, str]:
    """Other dialects as standard CSV. The cells of valid CSV stay as they are."""
    if len(separator.encode()) > 1 or separator in '"\n':
        text, separator = text.replace(separator.encode(), UNIT.encode()), UNIT
    if separator == " ":
        text = text.replace(b"\t", b" ")
        while b"  " in text:
            text = text.replace(b"  ", b" ")
        text = text.replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")
    if b'\\"' in text and _first_invalid(text, separator):
        text = text.replace(b'\\"', b'""')
    return text, separator


def _unpadded(text: bytes, separator: str) -> bytes:
    """Arrow sees no quote that follows a space, as in `1, "a"`."""
    if f'{separator} "'.encode() not in text:
        return text
    writer = csv.writer(written := io.StringIO(), delimiter=separator, lineterminator="\n")
    writer.writerows(_records(text, separator))
    return written.getvalue().encode()


def _place_odd_rows(cells: Cells, odd: dict[int, str], separator: str) -> None:
    """Place the lines that have more or fewer cells than the rest, or say which cannot be."""
    rows, width = cells.rows, cells.rows.shape[1]
    rows.index = np.delete(np.arange(1, len(rows) + len(odd) + 1), np.array(list(odd)) - 1)
    filled = rows.head(1000).pipe(lambda head: head[(head[1] != "") & ~is_comment(head[0])])
    start = filled.index[0] if len(filled) else np.inf
    # Some programs leave empty cells off the end of a line.
    least = 2 if (filled[width - 1] == "").any() else min(3, width)
    mended = {}
    for line, text in odd.items():
        found = [cell.strip() for cell in next(csv.reader([text], delimiter=separator))]
        while found and not found[-1]:
            found.pop()
        if separator == "\t" and len(found) != width and len(text.split()) == width:
            found = text.split()
        ids = len(found) > 1 and all(re.fullmatch(r"\S*\d\S*", cell) for cell in found[:2])
        # Word vectors begin with their number and their length.
        sizes = found == [str(len(rows)), str(width - 1)]
        comment = text.lstrip().startswith(("#", "%", "//"))
        if line < start and (comment or sizes or not ids):
            cells.above.append(found)
        elif not found or comment:
            continue
        elif least <= len(found) <= max([width, *map(len, cells.above[-1:])]) and "\n" not in text:
            mended[line] = (found + [""] * width)[:width]
        else:
            raise cells.error(
                line,
                f"{len(found)} cells where other lines have {width}: {text[:60]!r}; "
                f"mend that line, check --separator, or pass {LISTS}",
            )
    if mended:
        extra = pd.DataFrame.from_dict(mended, orient="index", dtype=str)
        cells.rows = pd.concat([rows, extra]).sort_index()

"""Numbers and dates, as people write them."""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from trainables.data.readers.cells import Cells

BLANKS = ["", "na", "n/a", "nan", "null", "none", "\\n", "#n/a", "-"]
DATE = r"\d+[-/. ]\w+[-/., ]+\d+"
_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0", "y": "1", "n": "0"}
# Numbers whose marks can only be grouping thousands, and those marks.
_THOUSANDS = {
    r"-?\d{1,3}(?:[ ']\d{3})+(?:[.,]\d+)?": "[ ']",
    r"-?\d{1,3}(?:,\d{3})+(?:,\d{3}|\.\d+)": ",",
    r"-?\d{1,3}(?:\.\d{3})+(?:\.\d{3}|,\d+)": r"\.",
}
_DAY_AND_MONTH = r"^(?P<a>\d{1,2})(?P<mark>[-/.]) ?(?P<b>\d{1,2})[-/.] ?\d{2,4}\b"


def as_numbers(text: pd.Series) -> pd.Series:
    """NaN where a cell is no finite number. A lone comma is a decimal comma."""
    try:
        numbers = pd.Series(np.asarray(pa.array(text).cast(pa.float64())), text.index)
    except pa.ArrowInvalid:
        text = text if text.str.isascii().all() else text.str.normalize("NFKC")
        text = text.str.lower().replace(_WORDS).str.replace("\u2212", "-")
        text = text.str.replace(r"^(?:\(([\d.,]+)\)|([\d.,]+)-)$", r"-\1\2", regex=True)
        for pattern, mark in _THOUSANDS.items():
            if (grouped := text.str.fullmatch(pattern)).any():
                text = text.mask(grouped, text.str.replace(mark, "", regex=True))
        numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce").astype(float)
    return numbers.where(np.isfinite(numbers))


def _each_distinct(text: pd.Series, parse: Callable[[pd.Series], pd.Series]) -> NDArray[np.float64]:
    """Parse each distinct cell once. `parse` sees them indexed by the first line that has each."""
    codes, distinct = text.factorize()
    first = np.empty(len(distinct), np.intp)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    return parse(pd.Series(distinct, text.index[first])).to_numpy(float)[codes]


def read_numbers(text: pd.Series, cells: Cells, what: str, advice: str) -> NDArray[np.float64]:
    """NaN for a blank cell, and an error for one that is no number or could be two."""

    def parse(text: pd.Series) -> pd.Series:
        numbers = as_numbers(text)
        if len(bad := text[numbers.isna() & ~text.str.lower().isin(BLANKS)]):
            problem = f"{what} {bad.iloc[0][:60]!r} is not a number; {advice}"
            if "\n" in bad.iloc[0]:
                problem = "a quote is left open, and swallows the lines below"
            raise cells.error(bad.index[0], problem)
        for mark in ",.":
            marked = text[text.str.contains(mark, regex=False)]
            # A point is a decimal one, unless the file shows that it is not.
            doubted = mark == "," or text.str.contains(r",|\..*\.").any()
            grouped = marked.str.match(rf"-?[1-9]\d{{0,2}}[{mark}]\d{{3}}\b").all()
            if doubted and grouped and len(either := marked[marked.str.count("[.,]") == 1]):
                problem = f"the {mark!r} in {either.iloc[0]!r} may mark thousands or decimals"
                raise cells.error(either.index[0], f"{problem}; save the numbers without it")
        return numbers

    return _each_distinct(text, parse)


def read_times(text: pd.Series, cells: Cells, order: str | None) -> NDArray[np.float64]:
    """Numbers that sort as the times do."""
    with suppress(pa.ArrowInvalid):  # epoch numbers are nearly all distinct
        if np.isfinite(epochs := np.asarray(pa.array(text).cast(pa.float64()))).all():
            return epochs

    def parse(text: pd.Series) -> pd.Series:
        if as_numbers(text.head(100)).notna().mean() > 0.5:
            times = as_numbers(text)
        else:
            dates = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
            if dates.isna().any():
                day_first = _day_first(text, cells, order)
                # A date that begins with its year always has its month next.
                groups = text.groupby(text.str.match(_DAY_AND_MONTH).to_numpy() & day_first)
                with warnings.catch_warnings(action="ignore"):
                    dates = pd.concat(
                        pd.to_datetime(
                            part, format="mixed", dayfirst=bool(flip), utc=True, errors="coerce"
                        )
                        for flip, part in groups
                    ).loc[text.index]
            times = (dates - pd.Timestamp("1970-01-01", tz="UTC")).dt.total_seconds()
        if len(bad := text[times.isna()]):
            problem = (
                f"{bad.iloc[0][:60]!r} is not a time; mend it, or name the column with --columns"
            )
            raise cells.error(bad.index[0], problem)
        return times

    return _each_distinct(text, parse)


def _day_first(text: pd.Series, cells: Cells, order: str | None) -> bool:
    parts = text.str.extract(re.compile(_DAY_AND_MONTH)).dropna()
    a, b = parts.a.astype(int), parts.b.astype(int)
    if order is None and not ((a > 12) | (b > 12)).any():
        if (a != b).any() and (parts.mark != ".").any():
            line = parts.index[a != b][0]
            problem = f"{text[line]!r} may be day/month or month/day; say which with --date-order"
            raise cells.error(line, f"{problem} dmy or mdy")
        return True
    day_first = order == "dmy" if order else bool((a > 12).any())
    if len(wrong := parts.index[(b if day_first else a) > 12]):
        kind = "day/month" if day_first else "month/day"
        problem = f"{text[wrong[0]]!r} is not {kind}, as other lines or --date-order have it"
        raise cells.error(wrong[0], problem)
    return day_first

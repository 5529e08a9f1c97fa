"""Numbering ids. They are text, so a number that was reformatted on the way is another id."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trainables.errors import InputError

_WHOLE_WITH_POINT = r"\d+[.,]0{1,2}|\d+\.0+"
_GROUPED = "[1-9]\\d{0,2}([,.' \u00a0\u202f]\\d{3})+"
_EXPONENT = r"\d[.,]\d+[eE]\+\d+"
_ADVICE = "save the ids as text or as plain whole numbers"


def number_ids(columns: Sequence[pd.Series]) -> tuple[NDArray[np.intp], pd.Index]:
    """Codes for all cells, and the ids, sorted so that the order of the rows decides nothing.

    The columns share their ids. Each is named after its file, and indexed by line.
    """
    codes, ids = pd.concat(columns).factorize(sort=True)
    odd = ids[ids.str.fullmatch(f"{_WHOLE_WITH_POINT}|{_GROUPED}|{_EXPONENT}")]
    if len(odd) and len(odd) + ids.str.isdecimal().sum() > 0.9 * len(ids):
        _refuse_reformatted(columns, odd)
    return codes, ids


def _refuse_reformatted(columns: Sequence[pd.Series], odd: pd.Index) -> None:
    grouped = odd.str.fullmatch(_GROUPED)
    plain = odd.str.replace(r"[.,]0+$", "", regex=True).where(
        ~grouped, odd.str.replace(r"\D", "", regex=True)
    )
    rounded = odd[odd.str.fullmatch(_EXPONENT)]
    present = [(odd.isin(column.unique()), plain.isin(column.unique())) for column in columns]
    for column, (has_odd, has_plain) in zip(columns, present, strict=True):
        if len(lost := column[column.isin(rounded)]):
            problem = f"the id {lost.iloc[0]!r} was saved with an exponent, which loses digits"
            raise InputError(f"{column.name}, line {lost.index[0]}: {problem}; {_ADVICE}")
        for other_odd, other_plain in present:
            if (clash := has_odd & ~has_plain & other_plain & ~other_odd).any():
                here, there = odd[clash][0], plain[clash][0]
                problem = f"the id {here!r} is written {there!r} in another column or file"
                line = column.index[column == here][0]
                raise InputError(f"{column.name}, line {line}: {problem}; {_ADVICE}")

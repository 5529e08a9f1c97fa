"""Numbering ids. They are text, so a number that was reformatted on the way is another id."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trainables.data.readers.cells import line_error
from trainables.errors import InputError

_WHOLE_WITH_POINT = r"\d+[.,]0{1,2}|\d+\.0+"
_GROUPED = "[1-9]\\d{0,2}([,.' \u00a0\u202f]\\d{3})+"
_EXPONENT = r"\d[.,]\d+[eE]\+\d+"
_ADVICE = "save the ids as text or as plain whole numbers"


def number_ids(columns: Sequence[pd.Series]) -> tuple[NDArray[np.intp], pd.Index]:
    """Codes for all cells, and the ids, sorted so that the order of the rows decides nothing.

    The columns share their ids. Each is named after its files, and indexed by line.
    """
    codes, ids = pd.concat(columns).factorize(sort=True)
    odd = ids[ids.str.fullmatch(f"{_WHOLE_WITH_POINT}|{_GROUPED}|{_EXPONENT}")]
    if len(odd) and len(odd) + ids.str.isdecimal().sum() > 0.9 * len(ids):
        _refuse_reformatted(columns, odd)
    return codes, ids


def is_composed(ids: pd.Series) -> bool:
    """Whether all are in Unicode's usual form, as nearly always."""
    return unicodedata.is_normalized("NFC", " ".join(ids[~ids.str.isascii()].unique().tolist()))


def respell(ids: pd.Series, spellings: dict[str, str]) -> pd.Series:
    """An id that has several Unicode forms, in the one met first. Adds to `spellings`."""
    accented = sorted(ids[~ids.str.isascii()].unique(), key=lambda one: (len(one), one))
    usual = {one: spellings.setdefault(unicodedata.normalize("NFC", one), one) for one in accented}
    changed = {one: spelling for one, spelling in usual.items() if spelling != one}
    return ids.mask(ids.isin(changed), ids.map(changed)) if changed else ids


def as_ids(values: Any, known: pd.Index) -> pd.Index:
    """Numbers, tensors or text as ids, each spelt as in `known` if it is there."""
    if not (isinstance(values, pd.Series) and values.dtype == "str" and not values.hasnans):
        values = values.reshape(-1).tolist() if hasattr(values, "detach") else values
        values = [_as_id(one, known) for one in values]
    ids = pd.Series(values, dtype="str")
    if not (found := ids.str.isascii()).all() and not (found := found | ids.isin(known)).all():
        spellings: dict[str, str] = {}
        respell(known.to_series(), spellings)
        ids = ids.where(found, respell(ids, spellings))
    return pd.Index(ids)


def _as_id(value: Any, known: pd.Index) -> str:
    if not isinstance(value, str):
        value = value.item() if hasattr(value, "detach") else value
        if pd.api.types.is_list_like(value) or isinstance(value, bytes) or pd.isna(value):
            raise InputError(f"{value!r:.60} is not an id: give text or a whole number")
        # A column of whole numbers turns into floats when it has a gap.
        if isinstance(value, float | np.floating) and value % 1 == 0 and str(value) not in known:
            value = int(value)
    if not (text := str(value).strip()):
        raise InputError("an id is blank")
    return text


def as_pairs(pairs: Any) -> pd.DataFrame:
    """A frame, a list of pairs, or a tensor with a pair in each row or, as in PyG, each column."""
    if hasattr(pairs, "detach"):
        rows = np.atleast_2d(pairs.cpu().numpy())
        pairs = rows.T if len(rows) == 2 != rows.shape[1] else rows
    return pairs if isinstance(pairs, pd.DataFrame) else pd.DataFrame(list(pairs), dtype=object)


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
            raise line_error(column.name, lost.index[0], f"{problem}; {_ADVICE}")
        for other_odd, other_plain in present:
            if (clash := has_odd & ~has_plain & other_plain & ~other_odd).any():
                here, there = odd[clash][0], plain[clash][0]
                problem = f"the id {here!r} is written {there!r} in another column or file"
                line = column.index[column == here][0]
                raise line_error(column.name, line, f"{problem}; {_ADVICE}")

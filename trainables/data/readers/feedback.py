"""Which rows count: what their ratings, labels and kinds of event say."""

import re
import shlex

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trainables.data.dataset import Survey
from trainables.data.readers.cells import plain
from trainables.data.readers.header import HEAD, Table
from trainables.data.readers.values import BLANKS, as_numbers, read_numbers
from trainables.data.source import Source
from trainables.errors import InputError, unknown

MAX_KINDS = 50
_YES = (
    "like liked love loved positive pos good up upvote thumbsup recommended trust friend support "
    "accepted agree t"
)
_NO = (
    "dislike disliked hate hated negative neg bad down downvote thumbsdown notrecommended distrust "
    "foe enemy oppose declined disagree f"
)
_SIGNS = dict.fromkeys(_YES.split(), "1") | dict.fromkeys(_NO.split(), "0")
# Stems of the kinds of event that show an interest, and of those that show the opposite.
_FOR = (
    "view|pv|click|cart|basket|buy|bought|purchas|order|transact|checkout|like|love|fav|play|watch|"
    "listen|read|shar|comment|follow|save|bookmark|wish|rat(e|ing)|download|install|subscri|visit|"
    "open|collect|search|detail|star|appl(y|ied)|complet|upvot"
)
_AGAINST = (
    rf"\b(un|dis|not? |non |didn t )({_FOR}|friend|interest|recommend|relevant|trust)|remov|delet|"
    r"cancel|refund|dismiss|reject|ignor|abandon|down ?vot|thumbs? ?down|"
    r"\b(return(ed)?|skip(ped)?|hide|hidden|block(ed)?|hated?)\b"
)


def _words(kind: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", kind).lower()


def is_against(kind: str) -> bool:
    return len(kind) < 40 and bool(re.search(_AGAINST, _words(kind)))


def _is_for(kind: str) -> bool:
    doubtful = is_against(kind) or {*_NO.split(), "low", "failed"} & {*_words(kind).split()}
    return bool(re.search(_FOR, kind.lower())) and not doubtful


def _are_events(kinds: pd.Series) -> bool:
    """Whether these values alone show a column of events. A film may be called The Return."""
    good, bad = sum(map(_is_for, kinds)), sum(map(is_against, kinds))
    return good == len(kinds) > 1 or (
        len(kinds) > bad > 0 and (len(kinds) < 6 or good + bad > len(kinds) / 2)
    )


def _kinds(text: pd.Series) -> pd.Series:
    """The distinct cells that are not blank."""
    kinds = pd.Series(text.unique())
    return kinds[~kinds.str.lower().isin(BLANKS) | ((kinds == "-") & (kinds == "+").any())]


def _signs(kinds: pd.Series) -> dict[str, str]:
    """The words for yes and no among these, as 1 and 0. Among numbers, a word is a fault."""
    if as_numbers(kinds.head(MAX_KINDS)).notna().mean() > 0.5:
        return {}
    marks = {"+": "1", "-": "0"}
    found = {kind: marks.get(kind, _SIGNS.get(plain(kind))) for kind in kinds.head(MAX_KINDS)}
    return {kind: sign for kind, sign in found.items() if sign}


def _grades(text: pd.Series) -> pd.Series:
    """The distinct values as numbers, or NaN."""
    kinds = _kinds(text)
    return as_numbers(kinds.replace(_signs(kinds)))


def is_binary(text: pd.Series) -> bool:
    """Whether a column says yes or no. A stray word among its numbers is found later."""
    grades = _grades(text) if text.head(HEAD).nunique() < 10 else pd.Series([2])
    return bool(grades.notna().mean() > 0.5 and grades.dropna().isin([-1, 0, 1]).all())


def find_feedback(table: Table, chosen: dict[str, int], source: Source) -> None:
    """Give the role of event to a column of kinds, and refuse one that may mark dislikes."""
    roles = {column: role for role, column in chosen.items()}
    few = {
        column: kinds
        for column, text in table.rows.items()
        if roles.get(column, "label") in ("rating", "label")
        and text.head(HEAD).nunique() <= MAX_KINDS
        and len(kinds := _kinds(text)) <= MAX_KINDS
    }
    for column in sorted(few, key=lambda column: roles.get(column) != "label"):
        role, kinds, signs = roles.get(column), few[column], _signs(few[column])
        words = as_numbers(kinds).isna().mean() > 0.5
        if source.events:
            fits = (words or role == "label") and kinds.str.lower().isin(_wanted(source)).any()
        elif role:
            doubted = role == "label" or "0" in signs.values() or _are_events(kinds)
            fits = words and len(signs) < len(kinds) and doubted
        else:
            fits = _are_events(kinds) and not source.columns_in_order
        if fits and "event" not in chosen:
            chosen["event"] = chosen.pop(role) if role else column
    for column, kinds in {} if source.columns_in_order else few.items():
        if column not in chosen.values() and _may_mark_dislikes(table, chosen, column, kinds):
            raise InputError(
                f"{table.cells.name}: {table.label(column)} holds {_counted(table.rows[column])}, "
                f"and may mark dislikes. Pass {table.flag(chosen | {'label': column})} to keep the "
                f"rows that say yes, {table.flag(chosen | {'event': column})} with --events to "
                f"choose the values that count, or {table.exact_flag(chosen)} if every row counts"
            )


def _may_mark_dislikes(table: Table, chosen: dict[str, int], column: int, kinds: pd.Series) -> bool:
    if _are_events(kinds):
        return any(map(is_against, kinds))
    # Beside stars or a label, a yes or no is about something else, such as a verified purchase.
    name, rating = (table.names.get(c, "") for c in (column, chosen.get("rating", -1)))
    graded = "label" in chosen or re.search("(?i)rating|overall|stars|score", rating)
    if graded and not (is_against(name) or re.search("(?i)recommend|like|enjoy|again", name)):
        return False
    grades = _grades(kinds)
    alone = table.rows.shape[1] == len(chosen) + 1 and (grades < 0).any()
    signed = grades.notna().mean() > 0.5 and (alone or grades.dropna().isin([-1, 0, 1]).all())
    return bool(signed and (grades > 0).any() and (grades <= 0).any())


def _wanted(source: Source) -> list[str]:
    return [kind.strip().lower() for kind in (source.events or "").split(",") if kind.strip()]


def _counted(text: pd.Series) -> str:
    counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    shown = ", ".join(f"{count:,} {kind[:40]!r}" for kind, count in counts.head(MAX_KINDS).items())
    return shown + ", ..." * (len(counts) > MAX_KINDS)


def wanted_events(
    table: Table, chosen: dict[str, int], source: Source, survey: Survey, *, held_out: bool
) -> NDArray[np.bool_]:
    """Which rows are of a kind that counts."""
    name = table.cells.name
    if "event" not in chosen:
        if source.events and not held_out:
            problem = f"{name} has no column that holds {source.events!r}, for --events to act on"
            raise InputError(f"{problem}; name one with --columns event=NAME")
        return np.ones(len(table.rows), bool)
    text = table.rows[chosen["event"]]
    kinds, found = _kinds(text), f"{table.label(chosen['event'])} holds {_counted(text)}"
    if source.events:
        for kind in set() if held_out else set(_wanted(source)) - set(kinds.str.lower()):
            raise unknown(f"kind of event in {name}", kind, sorted(kinds)[:MAX_KINDS])
        survey.notes.append(f"{name}: {found}; --events keeps {source.events}")
        keep = text.str.lower().isin(_wanted(source)).to_numpy()
        survey.drop("of other kinds", (~keep).sum())
        return keep
    good = kinds[kinds.map(_is_for).astype(bool) | (as_numbers(kinds) > 0)]
    if any(map(is_against, kinds)) or (len(good) < len(kinds) and text.nunique() > 1):
        some = shlex.quote(",".join(sorted(good)[:MAX_KINDS]) or "KIND,KIND")
        rest = {role: column for role, column in chosen.items() if role != "event"}
        raise InputError(
            f"{name}: {found}, and not all of these are clearly likes. Name those that count, as "
            f"in --events {some}; or pass {table.exact_flag(rest)} if every row counts"
        )
    if len(kinds) > 1:
        survey.notes.append(f"{name}: {found}; all count, and --events keeps some")
    return np.ones(len(text), bool)


def liked(
    table: Table,
    chosen: dict[str, int],
    min_rating: float | None,
    survey: Survey,
    *,
    held_out: bool,
) -> NDArray[np.bool_]:
    """Which rows count: those not labelled 0, and rated high enough."""
    graded = [role for role in ("rating", "label") if role in chosen]
    if min_rating is not None and not graded:
        problem = f"{table.cells.name} has no rating column for --min-rating to act on"
        raise InputError(f"{problem}; name one with --columns")
    keep = np.ones(len(table.rows), bool)
    for role in graded:
        text, least = table.rows[chosen[role]], min_rating if role == graded[0] else None
        signed = role == "label" and (_grades(text) < 0).any()
        if least is None and not (signed or is_binary(text)):
            _refuse_dislikes(table, chosen, role, first=role == graded[0])
            continue
        signs = _signs(_kinds(text))
        text = text.replace(signs) if signs else text
        values = read_numbers(text, table.cells, role, "mend that line, or check --columns")
        passes = values > 0 if least is None else values >= least
        against = " or ".join(sorted(repr(word) for word in signs if signs[word] == "0"))
        against = against or ("0 or less" if (values < -1).any() else "0")
        reason = f"labelled {against}" if least is None else f"rated below {least:g}"
        survey.drop("with no rating", (keep & np.isnan(values)).sum())
        survey.drop(reason, (keep & ~passes & ~np.isnan(values)).sum())
        keep &= passes
        if role == "label" and least is None and not passes.all() and not held_out:
            flag = table.exact_flag({r: column for r, column in chosen.items() if r != role})
            survey.notes.append(f"to count rows whatever their label, pass {flag}")
    return keep


def _refuse_dislikes(table: Table, chosen: dict[str, int], role: str, *, first: bool) -> None:
    """Only the user knows where liking begins. A rating of 0 often stands for no rating."""
    counts = table.rows[chosen[role]].value_counts()
    values = as_numbers(counts.index.to_series())
    low = (
        (values < 0)
        if role == "rating"
        else (values <= 0) | counts.index.map(is_against).astype(bool)
    )
    if low.any():
        rest = {other: column for other, column in chosen.items() if other != role}
        flags = f"--min-rating {values[values > 0].min():g} to keep those above 0, or "
        flags *= bool(first and (values > 0).any())
        raise InputError(
            f"{table.cells.name}: {counts[low].sum():,} rows have a {role} such as "
            f"{counts.index[low][0]!r} in {table.label(chosen[role])}, and may be dislikes. Pass "
            f"{flags}{table.exact_flag(rest)} if every row counts"
        )

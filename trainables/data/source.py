"""Where data comes from and how it is read and split: enough to get the same parts again."""

import codecs
import math
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from trainables.data.datasets.registry import PUBLIC
from trainables.data.holdout import Holdout
from trainables.errors import InputError, unknown

SAMPLE = "sample"
NAMES = [*PUBLIC, SAMPLE]
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_ENDINGS = r"(\.(csv|tsv|txt|dat|inter|jsonl?))?\.\w+$"


def _flag(placeholder: str | None, meaning: str, default: Any = None, **limits: Any) -> Any:
    return Field(default, title=placeholder, description=meaning, **limits)


class Source(BaseModel):
    """Every field but `location` is the flag of the same name."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # One of NAMES, or a path.
    location: str
    features: str | None = _flag(
        "FILE", "node features for a link model: a table, JSON lists or an array"
    )
    id_column: str | None = _flag("NAME|N", "the column of --features that holds the nodes")
    columns: str | None = _flag(
        "ROLES", "in order, as item,user,rating,time; or by name, as user=who,item=what"
    )
    header: bool | None = _flag(None, "whether the first row names the columns")
    layout: Literal["table", "lists", "baskets", "matrix"] | None = _flag(
        "KIND", "table (a pair a line), lists (a user, then items), baskets or matrix"
    )
    separator: str | None = _flag("TEXT", "such as ';', '::', tab or space", min_length=1)
    encoding: str | None = _flag(
        "NAME", "such as cp1251; UTF-8, UTF-16 and Windows-1252 need no flag"
    )
    sheet: str | None = _flag(
        "NAME", "which sheet, zipped file, matrix or split, where there are several"
    )
    date_order: Literal["dmy", "mdy"] | None = _flag(
        "dmy|mdy", "how to read dates such as 01/02/2024"
    )
    events: str | None = _flag("KIND,KIND", "the kinds of event that count, such as purchase,cart")
    weights: str | None = _flag(
        "COLUMN|KIND=N,...", "what a row counts for: a column of counts, or as in purchase=5,cart=2"
    )
    min_rating: float | None = _flag("X", "keep rows rated X or more")
    k_core: int = _flag("N", "keep users and items, or nodes, that have N pairs or more", 0, ge=0)
    # These three are None until the data has settled them.
    split: Literal["random", "user", "time", "latest", "leave-one-out"] | None = _flag(
        "KIND", "random, user, time, latest or leave-one-out (default: time, if there are times)"
    )
    bipartite: bool | None = _flag(None, "whether a graph has two sides, such as drugs and targets")
    non_edges: Literal["uniform", "matched", "given"] | None = _flag(
        "KIND",
        "uniform; matched: isolated nodes are as common as in the held-out edges; "
        "or given: rows labelled 0, or a split's negatives folder",
    )
    valid_edges: bool = _flag(
        None, "let a link model see the validation edges in the test (default: yes)", True
    )
    directed: bool = _flag(None, "an edge goes from its first node to its second", False)
    scale_features: bool = _flag(
        None, "put each feature column on a scale of 0 to 1 (default: yes)", True
    )
    ratios: tuple[float, float, float] = _flag(
        "A/B/C", "train, validation and test shares (default: 80/10/10)", (0.8, 0.1, 0.1)
    )
    holdout: str | None = _flag(
        "TIME|DATES",
        "split by time: validation and test last 7d each, or 14d,7d; "
        "or begin on 2024-05-01,2024-05-08",
    )
    cold_users: Literal["miss", "fallback"] = _flag(
        "miss|fallback",
        "score held-out users who have no history as misses (default), or on the fallback list",
        "miss",
    )
    split_seed: int = _flag("N", "decides the split (default: 0)", 0, ge=0)

    @field_validator("separator")
    @classmethod
    def _spelt_out(cls, text: str | None) -> str | None:
        return text and _SEPARATOR_NAMES.get(text, text)

    @field_validator("events", "id_column", "weights", mode="before")
    @classmethod
    def _as_typed(cls, value: Any) -> Any:
        """From Python, these may be lists, mappings or numbers."""
        if isinstance(value, dict):
            value = [f"{name}={number}" for name, number in value.items()]
        if isinstance(value, list | tuple | set):
            value = ",".join(sorted(map(str, value)))
        if value is not None and not str(value).strip(", "):
            raise ValueError("it names nothing")
        return value if value is None else str(value)

    @field_validator("weights")
    @classmethod
    def _readable_weights(cls, text: str | None) -> str | None:
        _weighting(text)
        return text

    @field_validator("holdout", mode="before")
    @classmethod
    def _readable_holdout(cls, value: Any) -> Any:
        if value is None:
            return None
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        Holdout.parse(text)
        return text

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError("no such encoding") from None

    @field_validator("ratios", mode="before")
    @classmethod
    def _split_text(cls, value: Any) -> Any:
        if isinstance(value, str) and len(value := re.split("[/,: ]+", value.strip())) != 3:
            raise ValueError("give three numbers, such as 80/10/10")
        return value

    @field_validator("ratios")
    @classmethod
    def _shares(cls, parts: tuple[float, ...]) -> tuple[float, ...]:
        if min(parts) <= 0:
            raise ValueError("each of the three must be above 0")
        return (
            tuple(round(part / sum(parts), 9) for part in parts)
            if round(sum(parts), 6) != 1
            else parts
        )

    @property
    def name(self) -> str:
        path = Path(self.location)
        return path.name if path.is_dir() else re.sub(_ENDINGS, "", path.name)

    @property
    def synthetic(self) -> bool:
        return self.location == SAMPLE

    @property
    def columns_in_order(self) -> bool:
        """`--columns` lists the columns, and so says that the others have no role."""
        return bool(self.columns) and "=" not in str(self.columns)

    @property
    def weighting(self) -> tuple[str | None, dict[str, float]]:
        """The column that `--weights` names, and what it says that each kind of event is worth."""
        return _weighting(self.weights)

    def refuse(self, reason: str, *fields: str) -> None:
        """A flag that would have no effect is an error, not a silence."""
        for name in fields:
            if getattr(self, name) != Source.model_fields[name].default:
                raise InputError(f"--{name.replace('_', '-')} does not apply: {reason}")


def _weighting(text: str | None) -> tuple[str | None, dict[str, float]]:
    entries = [entry.strip() for entry in (text or "").split(",") if entry.strip()]
    columns = [entry for entry in entries if "=" not in entry]
    kinds = [entry.lower().rpartition("=") for entry in entries if "=" in entry]
    try:
        worth = {kind.strip(): float(number) for kind, _, number in kinds}
    except ValueError:
        worth = {"": math.nan}
    if len(columns) > 1 or not all(1e-6 <= number <= 1e6 for number in worth.values()):
        raise ValueError("name one column, or give kinds numbers above 0, as in purchase=5,cart=2")
    return next(iter(columns), None), worth


READING_FIELDS = [name for name in Source.model_fields if name != "location"]


def locate(data: str) -> str:
    """A name stays a name; a path is made absolute, so that it holds from any folder."""
    if data in NAMES:
        return data
    path = Path(data).expanduser()
    if data and path.exists():
        return str(path.absolute() if path.is_file() else path.resolve())
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"no such file or folder: {data}")
    raise unknown("data set, file or folder", data, NAMES)

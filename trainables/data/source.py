"""Where data comes from and how it is read and split: enough to get the same parts again."""

import codecs
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from trainables.data.datasets.registry import PUBLIC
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
    min_rating: float | None = _flag("X", "keep rows rated X or more")
    k_core: int = _flag("N", "keep users and items, or nodes, that have N pairs or more", 0, ge=0)
    # These three are None until the data has settled them.
    split: Literal["random", "user", "time", "latest", "leave-one-out"] | None = _flag(
        "KIND", "random, user, time, latest or leave-one-out (default: time, if there are times)"
    )
    bipartite: bool | None = _flag(None, "whether a graph has two sides, such as drugs and targets")
    non_edges: Literal["uniform", "matched"] | None = _flag(
        "KIND", "uniform, or matched: isolated nodes are as common as in the held-out edges"
    )
    scale_features: bool = _flag(
        None, "put each feature column on a scale of 0 to 1 (default: yes)", True
    )
    ratios: tuple[float, float, float] = _flag(
        "A/B/C", "train, validation and test shares (default: 80/10/10)", (0.8, 0.1, 0.1)
    )
    split_seed: int = _flag("N", "decides the split (default: 0)", 0, ge=0)

    @field_validator("separator")
    @classmethod
    def _spelt_out(cls, text: str | None) -> str | None:
        return text and _SEPARATOR_NAMES.get(text, text)

    @field_validator("events", "id_column", mode="before")
    @classmethod
    def _as_typed(cls, value: Any) -> Any:
        """From Python, these may be lists or numbers."""
        if isinstance(value, list | tuple | set):
            value = ",".join(sorted(map(str, value)))
        if value is not None and not str(value).strip(", "):
            raise ValueError("it names nothing")
        return value if value is None else str(value)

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

    def refuse(self, reason: str, *fields: str) -> None:
        """A flag that would have no effect is an error, not a silence."""
        for name in fields:
            if getattr(self, name) != Source.model_fields[name].default:
                raise InputError(f"--{name.replace('_', '-')} does not apply: {reason}")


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

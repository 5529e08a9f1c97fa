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


class Source(BaseModel):
    """Every field but `location` is the flag of the same name."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # One of NAMES, or a path.
    location: str
    features: str | None = None
    id_column: str | None = None
    columns: str | None = None
    header: bool | None = None
    layout: Literal["table", "lists", "baskets", "matrix"] | None = None
    separator: str | None = Field(default=None, min_length=1)
    encoding: str | None = None
    sheet: str | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    events: str | None = None
    min_rating: float | None = None
    k_core: int = Field(default=0, ge=0)
    # These three are None until the data has settled them.
    split: Literal["random", "user", "time", "latest", "leave-one-out"] | None = None
    bipartite: bool | None = None
    non_edges: Literal["uniform", "matched"] | None = None
    scale_features: bool = True
    ratios: tuple[float, float, float] = (0.8, 0.1, 0.1)
    split_seed: int = Field(default=0, ge=0)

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

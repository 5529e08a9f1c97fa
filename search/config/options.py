"""What a search can be asked. The flags of `search.run` and the keywords of the API are these."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from trainables.errors import InputError, unknown

_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(value: object) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([smhd]?)", str(value).strip().lower())
    if not match or not float(match[1]):
        raise ValueError("give a time such as 90s, 10m or 2h")
    return float(match[1]) * _UNIT_SECONDS[match[2]]


Duration = Annotated[float | str, BeforeValidator(_seconds)]


class Options(TypedDict, total=False):
    task: Literal["recommend", "link"]
    metric: str
    seed: Annotated[int, Field(ge=0, lt=2**63)]
    # Fixed values, by parameter.
    set: Mapping[str, Any]
    # Ranges, lists and values by parameter, or a YAML file of them.
    space: Mapping[str, Any] | Path | str
    warm_start: Path | str
    # The flags that say how to read and split the data, as in {"min_rating": 4}.
    reading: Mapping[str, Any]
    out: Path | str
    trials: Annotated[int, Field(ge=1)]
    time: Duration
    confirm_seeds: Annotated[int, Field(ge=0, le=100)]
    baselines: bool
    refit: bool
    checkpoint_every: Duration
    address: str
    cpus_per_trial: Annotated[int, Field(ge=1)]
    gpus_per_trial: Annotated[float, Field(ge=0, le=1)]


def checked(options: Mapping[str, Any]) -> Options:
    """None stands for an option that is not given. Times come back as seconds."""
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() - Options.__annotations__.keys():
        raise unknown("option", name, Options.__annotations__)
    try:
        return TypeAdapter(Options).validate_python(given)
    except ValidationError as error:
        raise refused(error, given) from None


def refused(error: ValidationError, given: Mapping[str, Any]) -> InputError:
    first = error.errors()[0]
    name, rule = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
    return InputError(f"{flag(name)} {given[name]}: {rule[0].lower()}{rule[1:]}")


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"

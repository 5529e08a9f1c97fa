"""What a search can be asked. The flags of `search.run` and the keywords of the API are these."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from trainables.errors import InputError, unknown

_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(value: object) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([smhd]?)", str(value).strip().lower())
    if not match or not float(match[1]):
        raise ValueError("give a time such as 90s, 10m or 2h")
    return float(match[1]) * _UNIT_SECONDS[match[2]]


def _with_commas(value: object) -> object:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


def _flag(placeholder: str | None, meaning: str, **limits: Any) -> Any:
    return Field(title=placeholder, description=meaning, **limits)


Duration = Annotated[float | str, BeforeValidator(_seconds)]
Names = Annotated[str | Sequence[str], BeforeValidator(_with_commas)]


class Options(TypedDict, total=False):
    """A field's title and description are its flag's placeholder and help."""

    task: Annotated[
        Literal["recommend", "link"],
        _flag("recommend|link", "for auto (default: link if there are features)"),
    ]
    metric: Annotated[
        str,
        _flag(
            "METRIC",
            "recall@K (default: recall@20), ndcg@K, precision@K, hit@K, map@K or mrr@K; "
            "for links auc (default), ap, hits@K or mrr, or one of those of each node's list",
        ),
    ]
    metrics: Annotated[
        Names, _flag("METRIC,METRIC", "also test at these, such as recall@10,ndcg@50,coverage@20")
    ]
    seed: Annotated[int, _flag("N", "for the sampler and training (default: 0)", ge=0, lt=2**63)]
    set: Annotated[Mapping[str, Any], _flag("NAME=VALUE", "fix a parameter")]
    # From Python, the ranges themselves will do.
    space: Annotated[Mapping[str, Any] | Path | str, _flag("FILE", "YAML file of ranges to search")]
    grid: Annotated[
        bool,
        _flag(
            None,
            "train and test every point of the lists in --space or --set, as in layers=1,2,3; "
            "nothing else varies",
        ),
    ]
    presets: Annotated[
        bool, _flag(None, "start from configurations that did well on other data (default: yes)")
    ]
    warm_start: Annotated[Path | str, _flag("DIR", "first try the best of this earlier search")]
    # The flags that say how to read and split the data, as in {"min_rating": 4}.
    reading: Mapping[str, Any]
    out: Annotated[Path | str, _flag("DIR", "output folder (default: runs/MODEL-DATA)")]
    trials: Annotated[int, _flag("N", "total number of trials in the output folder", ge=1)]
    time: Annotated[
        Duration, _flag("TIME", "total time, such as 90s or 2h (default: 3m, if no --trials)")
    ]
    confirm_seeds: Annotated[
        int, _flag("N", "reruns of each finalist (default: 2, if there is time)", ge=0, le=100)
    ]
    baselines: Annotated[bool, _flag(None, "compare the winner with simple models (default: yes)")]
    refit: Annotated[
        bool,
        _flag(
            None,
            "train again on train and validation before the test (default: only when validation "
            "was taken out of a train file)",
        ),
    ]
    track: Annotated[
        Literal["mlflow", "tensorboard"],
        _flag("mlflow|tensorboard", "also write each trial and the export to this tracker"),
    ]
    track_to: Annotated[
        str | Path,
        _flag("DIR|URI", "its store (default: $MLFLOW_TRACKING_URI, else in the output folder)"),
    ]
    checkpoint_every: Annotated[Duration, _flag("TIME", "how often a trial is saved (default: 1m)")]
    address: Annotated[
        str, _flag("HOST:PORT", "Ray cluster to join (default: $RAY_ADDRESS, else this machine)")
    ]
    cpus_per_trial: Annotated[int, _flag("N", "cores for each trial (default: 1)", ge=1)]
    gpus_per_trial: Annotated[
        float,
        _flag("F", "share of a GPU for each trial (default: 0.25 to 1, by memory)", ge=0, le=1),
    ]


# A comparison settles these itself, or they would favour one of its models.
NOT_IN_COMPARISONS = ("task", "grid", "warm_start", "confirm_seeds", "baselines")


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

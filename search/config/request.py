"""What a search was asked. Flags that a later command leaves out keep these values."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from search.config.options import Options, checked, flag
from search.storage.files import read_json
from search.storage.folder import Folder
from search.storage.format_1 import ATTACHED_THEN, request_then
from trainables.data.source import Source

AUTO = "auto"
SPACE_FILE = "space.yaml"
# Where and on what a search runs is not among them: a folder may move to another machine.
_KEPT = (
    "task",
    "metric",
    "metrics",
    "seed",
    "confirm_seeds",
    "refit",
    "baselines",
    "presets",
    "grid",
    "set",
)
_BUDGET = ("trials", "time")


@dataclass(frozen=True)
class Request:
    models: list[str]
    # A name, a path, data in memory, or None for the task's default.
    data: Any
    options: Options


def stored_search(out: Path) -> dict[str, Any] | None:
    """The folder's search.json, if it has one."""
    file = Folder(out).about
    if not file.is_file():
        return None
    about = read_json(file)
    return about if "request" in about else about | {"request": request_then(about)}


def completed(asked: Request, about: Mapping[str, Any], out: Path) -> Request:
    """`asked`, with the stored search's value for whatever it leaves out."""
    stored, given = about["request"], dict(asked.options)

    def found(path: str) -> str:
        """Data from memory lies in the folder, and moves with it."""
        own = out / Path(path).name
        return (
            str(own) if own.name in about.get("attached", ATTACHED_THEN) and own.exists() else path
        )

    options = with_stored(given, stored)
    if "space" in stored and (out / SPACE_FILE).exists():
        options.setdefault("space", out / SPACE_FILE)
    if "warm_start" in stored and Folder(Path(stored["warm_start"])).journal.exists():
        options.setdefault("warm_start", stored["warm_start"])
    reading = dict(stored["reading"])
    if (features := reading.pop("features", None)) and isinstance(asked.data, str | Path | None):
        reading["features"] = found(features)
    reading |= {k: v for k, v in asked.options.get("reading", {}).items() if v is not None}
    own = [str(out / f"{name}.py") if name in about["code"] else name for name in about["space"]]
    return Request(
        asked.models or ([AUTO] if stored["model"] == AUTO else own),
        found(stored["data"]) if asked.data is None else asked.data,
        checked(options | {"reading": reading}),
    )


def with_stored(given: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """Either of `--time` and `--trials` replaces both."""
    names = [*_KEPT, *(() if given.keys() & set(_BUDGET) else _BUDGET)]
    options = {name: stored[name] for name in names if name in stored} | dict(given)
    return options | {"set": stored.get("set", {}) | options.get("set", {})}


def to_store(models: Sequence[str], source: Source, options: Options, home: Path) -> dict[str, Any]:
    """In plain values, by the names of the flags."""
    reading = source.model_dump(exclude={"location"}, exclude_defaults=True)
    if "ratios" in reading:
        reading["ratios"] = "/".join(map(str, reading["ratios"]))
    stored: dict[str, Any] = {
        "model": ",".join(models),
        "data": source.location,
        "reading": reading,
    }
    given: Mapping[str, Any] = options
    stored |= {name: given[name] for name in (*_KEPT, *_BUDGET, "cpus_per_trial") if name in given}
    if "time" in options:
        stored["time"] = f"{float(options['time']):.10g}s"
    if "warm_start" in options:
        stored["warm_start"] = str(Path(options["warm_start"]).expanduser().absolute())
    if options.get("space"):
        stored["space"] = str(home / SPACE_FILE)
    return stored | {"set": json.loads(json.dumps(dict(options.get("set", {})), default=str))}


def as_flags(request: Mapping[str, Any]) -> str:
    """Of a stored request, or a part of one."""
    words = []
    given = {k: request[k] for k in ("model", "data") if k in request} | request.get("reading", {})
    given |= {name: value for name, value in request.items() if name not in ("reading", "set")}
    for name, value in given.items():
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        elif str(value).startswith("-"):
            words.append(f"{flag(name)}={value}")
        else:
            words += [flag(name), str(value)]
    if fixed := request.get("set"):
        texts = (",".join(map(str, v)) if isinstance(v, list) else v for v in fixed.values())
        words += ["--set", *(f"{name}={text}" for name, text in zip(fixed, texts, strict=True))]
    return shlex.join(words)


def left_out(asked: Request, stored: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a stored request that `asked` does not give."""
    given: dict[str, Any] = dict(asked.options)
    parts = {
        part: {k: v for k, v in stored[part].items() if given.get(part, {}).get(k) is None}
        for part in ("reading", "set")
    }
    given |= {"model": asked.models or None, "data": asked.data}
    unsaid = ["task", "cpus_per_trial", *(_BUDGET if given.keys() & set(_BUDGET) else ())]
    given |= dict.fromkeys(unsaid, True)
    return {name: value for name, value in stored.items() if given.get(name) is None} | parts

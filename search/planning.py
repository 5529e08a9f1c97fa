"""From what a user asked for to a checked plan."""

import shlex
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from search.files import read_yaml
from search.folder import Folder
from search.options import Options, flag
from search.plan import Entrant, Plan
from search.reading import read_data
from search.space import Space
from search.standings import FINALISTS
from search.study import read_journal
from search.tabling import as_files, usual_task
from trainables.data.parts import Dataset, Task
from trainables.data.source import Source
from trainables.errors import InputError, unknown
from trainables.metrics import Metric
from trainables.model import Model
from trainables.models import find_model, model_names, read_model
from trainables.params import Range

AUTO = "auto"
_SPACE_FILE = "space.yaml"
_IN_COMMAND = ("task", "metric", "seed", "trials", "confirm_seeds", "cpus_per_trial")


def make_plan(asked: str | Sequence[str], data: Any, options: Options) -> tuple[Plan, Path]:
    """Returns the output folder too. Nothing is written there yet."""
    words = [word.strip() for word in (asked.split(",") if isinstance(asked, str) else asked)]
    auto = [word.lower() for word in words] == [AUTO]
    codes = _searchable(_task_of(data, options)) if auto else _read_models(words)
    kinds = {name: find_model(name, code) for name, code in codes.items()}
    task = _common_task(kinds, options)
    files = {} if data is None or isinstance(data, str | Path) else as_files(data, task)
    metric = Metric.parse(task, options.get("metric"))

    space = options.get("space", {})
    ranges = dict(space) if isinstance(space, Mapping) else read_yaml(Path(space).expanduser())
    entries = _by_model(ranges, kinds), _by_model(options.get("set", {}), kinds)
    warm = _warm_points(options.get("warm_start"), kinds)
    entrants = {
        name: Entrant(
            name,
            Space.build(kind.Params, entries[0][name] | entries[1][name], warm.get(name, ())),
            codes[name],
        )
        for name, kind in kinds.items()
    }

    reading = options.get("reading", {})
    source, dataset = _read_files(files, reading, task) if files else read_data(data, reading, task)
    name = f"{AUTO if auto else '+'.join(codes)}-{source.name}{'-synthetic' * source.synthetic}"
    out = Path(options.get("out", Path("runs", name))).expanduser()
    home = out.absolute()
    if files:
        source = source.model_copy(update=_places(files, home))
    files |= {one.file: one.code.encode() for one in entrants.values() if one.file and one.code}
    if ranges:
        files[_SPACE_FILE] = yaml.safe_dump(_as_given(ranges, entrants)).encode()
    models = [str(home / one.file) if one.file else one.name for one in entrants.values()]
    plan = Plan(
        entrants=entrants,
        metric=metric.name,
        seed=options.get("seed", 0),
        source=source,
        dataset=dataset,
        refit=options.get("refit", dataset.carved),
        blend=auto and task == "recommend",
        baselines=options.get("baselines", True),
        reruns=options.get("confirm_seeds"),
        command=_command(AUTO if auto else ",".join(models), source, options, home),
        attachments=files,
    )
    return plan, out


def _task_of(data: Any, options: Options) -> Task:
    return options.get("task") or usual_task(data, options.get("reading", {}).get("features"))


def _searchable(task: Task) -> dict[str, str | None]:
    kinds = {name: find_model(name) for name in model_names()}
    return dict.fromkeys(
        name
        for name, kind in kinds.items()
        if kind.task == task and any(isinstance(d, Range) for d in kind.Params.domains().values())
    )


def _read_models(words: Sequence[str]) -> dict[str, str | None]:
    codes: dict[str, str | None] = {}
    for name, code in map(read_model, words):
        if name == AUTO and code is None:
            raise InputError("auto chooses its own models, and cannot stand in a list")
        if code is None and name not in model_names():
            raise unknown("model", name, [*model_names(), AUTO])
        if codes.setdefault(name, code) != code:
            raise InputError(f"two of the models are named {name}; rename the file")
    if not codes:
        raise InputError("name a model")
    return codes


def _common_task(kinds: Mapping[str, type[Model]], options: Options) -> Task:
    task = options.get("task", next(iter(kinds.values())).task)
    for name, kind in kinds.items():
        if kind.task != task:
            raise InputError(f"{name} is a {kind.task} model, in a search of {task} models")
    return task


def _by_model(
    entries: Mapping[Any, Any], kinds: Mapping[str, type[Model]]
) -> dict[str, dict[str, Any]]:
    """A name goes to every model that has it, and `model.name` to that model alone."""
    known = [name for kind in kinds.values() for name in kind.Params.model_fields]
    shares: dict[str, dict[str, Any]] = {model: {} for model in kinds}
    for key in sorted(entries, key=lambda key: "." in str(key)):
        model, _, name = str(key).rpartition(".")
        if model and model not in kinds:
            raise unknown("model of this search", model, kinds)
        if name not in known:
            raise unknown("parameter", name, dict.fromkeys(known))
        for one, kind in kinds.items():
            if one == model or (not model and name in kind.Params.model_fields):
                shares[one][name] = entries[key]
    return shares


def _as_given(ranges: Mapping[str, Any], entrants: Mapping[str, Entrant]) -> dict[str, Any]:
    """The user's ranges in plain values, whatever types they came in."""
    shares = _by_model(ranges, {name: one.kind for name, one in entrants.items()})
    return {
        f"{model}.{name}": entrants[model].space.entries()[name]
        for model, share in shares.items()
        for name in share
    }


def _warm_points(
    folder: Path | str | None, kinds: Mapping[str, type[Model]]
) -> dict[str, list[dict[str, Any]]]:
    if folder is None:
        return {}
    records = read_journal(Folder.of_search(folder).journal)
    points: dict[str, list[dict[str, Any]]] = {}
    for record in sorted((r for r in records if r.score is not None), key=lambda r: r.rank):
        if record.model in kinds and len(points.setdefault(record.model, [])) < FINALISTS:
            known = kinds[record.model].Params.model_fields
            points[record.model].append({k: v for k, v in record.params.items() if k in known})
    if not points:
        raise InputError(f"{folder} has no scored trial of {' or '.join(kinds)} to start from")
    return points


def _read_files(
    files: Mapping[str, bytes], reading: Mapping[str, Any], task: Task
) -> tuple[Source, Dataset]:
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in files.items():
            Path(scratch, name).write_bytes(content)
        places = _places(files, Path(scratch))
        return read_data(places.pop("location"), {**reading, **places}, task)


def _places(files: Mapping[str, bytes], folder: Path) -> dict[str, str]:
    """Of the files that `as_files` makes."""
    return dict(zip(("location", "features"), (str(folder / name) for name in files), strict=False))


def _command(model: str, source: Source, options: Options, home: Path) -> str:
    words = ["python", "-m", "search.run", "--model", model, "--data", source.location]
    given: dict[str, Any] = source.model_dump(exclude={"location"}, exclude_defaults=True)
    given |= {name: value for name, value in options.items() if name in _IN_COMMAND}
    given |= {name: value for name, value in options.items() if name in ("refit", "baselines")}
    if "ratios" in given:
        given["ratios"] = "/".join(map(str, given["ratios"]))
    if "time" in options:
        given["time"] = f"{float(options['time']):.10g}s"
    if "warm_start" in options:
        given["warm_start"] = Path(options["warm_start"]).expanduser().absolute()
    if options.get("space"):
        given["space"] = home / _SPACE_FILE
    for name, value in given.items():
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        else:
            words += [flag(name), str(value)]
    if fixed := options.get("set"):
        words += ["--set", *(f"{name}={value}" for name, value in fixed.items())]
    return shlex.join(words)

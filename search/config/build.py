"""From what a user asked for to a checked `SearchConfig`."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

import yaml

from search.config import policy
from search.config.budget import time_limit
from search.config.grid import held_values, require_grid, with_lists
from search.config.inherited import ignored, refuse_ignored
from search.config.inputs import make_source, places, read_data, read_memory
from search.config.options import Options
from search.config.request import (
    AUTO,
    SPACE_FILE,
    Request,
    as_flags,
    completed,
    left_out,
    stored_search,
    to_store,
)
from search.config.search_config import ModelSpec, SearchConfig
from search.config.space import Space
from search.config.tracking import Tracking
from search.config.warm_start import warm_points
from search.storage.files import read_yaml
from trainables.data.dataset import Dataset, Task
from trainables.data.load import DEFAULT_DATA
from trainables.data.readers.in_memory import as_files, usual_task
from trainables.data.source import SAMPLE, Source
from trainables.errors import InputError, unknown
from trainables.evaluation.further import metric_names
from trainables.evaluation.metrics import Metric
from trainables.evaluation.users import users_within
from trainables.log import log
from trainables.model import Model
from trainables.models import find_model, model_names, read_model
from trainables.params import Range
from trainables.trends import ages


def build_config(
    asked: str | Sequence[str] | None, data: Any, options: Options, precision: str = "float32"
) -> tuple[SearchConfig, Path]:
    """Returns the output folder too. Nothing is written there yet."""
    configure = partial(configure_search, precision)
    request = Request(model_words(asked), data, options)
    out = Path(options["out"]).expanduser() if "out" in options else _default_out(request)
    if not (about := stored_search(out)):
        config = configure(request, out, {})
        if "out" in options or data is not None or not config.source.synthetic:
            return config, out
        # The default data could not be had, so this is a search of the sample, in its folder.
        out = _default_out(Request(request.models, SAMPLE, options))
        if not (about := stored_search(out)):
            return configure(Request(request.models, SAMPLE, options), out, {}, config.dataset), out
    named = () if _is_auto(request) else read_models(request.models).keys()
    if named and named != about["space"].keys():
        return configure(request, out, {}), out  # the folder will refuse it, naming its own models
    if flags := as_flags(left_out(request, about["request"])):
        log.info(f"Taken from {out}: {flags}")
    return configure(completed(request, about, out), out, about), out


def model_words(asked: str | Sequence[str] | None) -> list[str]:
    words = asked.split(",") if isinstance(asked, str) else asked or ()
    if asked is not None and not words:
        raise InputError("name a model")
    return [str(word).strip() for word in words]


def _default_out(request: Request) -> Path:
    codes, task = _models(request)
    data = DEFAULT_DATA[task] if request.data is None else request.data
    if isinstance(data, str | Path):
        source = make_source(data, {})
    else:
        source = Source(location="graph" if hasattr(data, "edge_stores") else "frame")
    models = AUTO if _is_auto(request) else "+".join(codes)
    return Path("runs", f"{models}-{source.name}{'-synthetic' * source.synthetic}")


def configure_search(
    precision: str,
    request: Request,
    out: Path,
    about: Mapping[str, Any],
    dataset: Dataset | None = None,
) -> SearchConfig:
    """`about` is the search.json of a folder that exists."""
    data, options, home = request.data, request.options, out.absolute()
    stored_spaces = about.get("space", {})
    codes, task = _models(request)
    files = {} if data is None or isinstance(data, str | Path) else as_files(data, task)
    kinds = {name: find_model(name, code) for name, code in codes.items()}
    metric = Metric.parse(task, options.get("metric"))

    metrics = metric_names(task, cast(str | None, options.get("metrics")))
    grid, ranges = options.get("grid", False), given_ranges(options)
    presets = options.get("presets", True) and not grid
    ranged, fixed = by_model(ranges, kinds), by_model(options.get("set", {}), kinds)
    fixed = {name: with_lists(values) if grid else values for name, values in fixed.items()}
    warm, won = warm_points(options.get("warm_start"), kinds)
    entries = {
        name: _own_entries(kind, stored_spaces.get(name, {})) | ranged[name] | fixed[name]
        for name, kind in kinds.items()
    }
    for name, kind in kinds.items():  # so that a wrong value is refused before the data is read
        Space.build(kind.Params, entries[name])
        if codes[name] and name not in stored_spaces:
            refuse_ignored(name, kind, ranged[name] | fixed[name])

    reading = options.get("reading", {})
    dataset = dataset or (
        read_memory(files, reading, task) if files else read_data(data, reading, task)
    )
    source = dataset.source.model_copy(update=places(files, home))
    models = {}
    for name, kind in kinds.items():
        # A folder keeps the models that it began with.
        timed = not kind.needs_times or ages(dataset.training) is not None
        suits = timed and kind.suits(dataset.training)
        if _is_auto(request) and not (name in stored_spaces if stored_spaces else suits):
            continue
        # A model file may read a parameter that is idle in the class that it builds on.
        active = entries[name] if codes[name] else ()
        idle = kind.idle_on(dataset.training)
        settings: dict[str, Any] = {}
        if name not in stored_spaces:  # a folder keeps the values that it began with
            settings |= kind.settings_on(dataset.training, metric)
            if codes[name] and not grid:
                settings |= _unsearched(name, kind)
            # A user's own code may not be written for bfloat16.
            if "precision" in kind.Params.model_fields and not codes[name]:
                settings["precision"] = precision
            if grid:
                settings = held_values(kind.Params, settings, warm.get(name, ()))
        # Its training may also read what the class that it builds on reads in the scorer alone.
        in_scorer = () if codes[name] or not presets else kind.Params.in_scorer()
        given, starts = settings | entries[name], kind.starts_on(dataset.training)
        first, wins = ((), False) if grid else (warm.get(name, ()), name in won)
        built = Space.build(
            kind.Params, given, first, idle, active, in_scorer, starts, wins, presets
        )
        models[name] = ModelSpec(name, built, codes[name])
        for unused in (ranged[name].keys() & built.domains.keys()) - built.searched.keys():
            log.info(f"{name}'s {unused} has no effect under the other values, and is not searched")
    if grid:
        require_grid({name: one.space for name, one in models.items()})
    files |= {one.file: one.code.encode() for one in models.values() if one.file and one.code}
    if ranges:
        files[SPACE_FILE] = yaml.safe_dump(_as_given(ranges, models)).encode()
    names = [str(home / one.file) if one.file else one.name for one in models.values()]
    auto, training = _is_auto(request), dataset.training
    valid_users = users_within(policy.VALIDATION_SECONDS, training, training.valid)
    test_seconds = max(policy.VALIDATION_SECONDS, policy.TEST_SHARE * time_limit(options))
    return SearchConfig(
        models=models,
        metric=metric.name,
        metrics=metrics,
        seed=options.get("seed", 0),
        source=source,
        dataset=dataset,
        refit=options.get("refit", dataset.carved),
        blend=auto,
        grid=grid,
        baselines=options.get("baselines", True),
        reruns=options.get("confirm_seeds"),
        # A folder keeps the sample that it began with, or the lack of one.
        valid_users=about.get("valid_users") if about else valid_users,
        test_users=users_within(test_seconds, training, dataset.test),
        tracking=Tracking.of(options, out),
        request=to_store([AUTO] if auto else names, source, options | {"task": task}, home),
        attachments=files,
    )


def _unsearched(name: str, kind: type[Model]) -> dict[str, Any]:
    """The defaults of a model file's inherited ranges that would have no effect."""
    if names := sorted(ignored(kind) & kind.Params.domains().keys()):
        log.info(f"{name}.py never reads {' or '.join(names)}, which it inherits: not searched")
    return {one: kind.Params.model_fields[one].default for one in names}


def given_ranges(options: Options) -> dict[Any, Any]:
    space = options.get("space", {})
    return dict(space) if isinstance(space, Mapping) else read_yaml(Path(space).expanduser())


def _is_auto(request: Request) -> bool:
    return [word.lower() for word in request.models] in ([], [AUTO])


def _models(request: Request) -> tuple[dict[str, str | None], Task]:
    """Each model's name, with its source if it is the user's own; and their task."""
    if _is_auto(request):
        codes = _searchable(_task_of(request.data, request.options))
    else:
        codes = read_models(request.models)
    kinds = {name: find_model(name, code) for name, code in codes.items()}
    return codes, common_task(kinds, request.options)


def _own_entries(kind: type[Model], stored: Mapping[str, Any]) -> dict[str, Any]:
    """Where a folder's space differs from the one that the model declares.

    A parameter that is newer than the folder stays at its default, as its trials in effect had it.
    """
    declared = Space.build(kind.Params, {}).entries()
    entries = kind.Params().model_dump() | dict(stored) if stored else {}
    return {name: entry for name, entry in entries.items() if declared.get(name, entry) != entry}


def _task_of(data: Any, options: Options) -> Task:
    return options.get("task") or usual_task(data, options.get("reading", {}).get("features"))


def _searchable(task: Task) -> dict[str, str | None]:
    kinds = {name: find_model(name) for name in model_names()}
    return dict.fromkeys(
        name
        for name, kind in kinds.items()
        if kind.task == task and any(isinstance(d, Range) for d in kind.Params.domains().values())
    )


def read_models(words: Sequence[str]) -> dict[str, str | None]:
    codes: dict[str, str | None] = {}
    for name, code in map(read_model, words):
        if name == AUTO and code is None:
            raise InputError("auto chooses its own models, and cannot stand in a list")
        if code is None and name not in model_names():
            raise unknown("model", name, [*model_names(), AUTO])
        if codes.setdefault(name, code) != code:
            raise InputError(f"two of the models are named {name}; rename the file")
    return codes


def common_task(kinds: Mapping[str, type[Model]], options: Options) -> Task:
    task = options.get("task", next(iter(kinds.values())).task)
    for name, kind in kinds.items():
        if kind.task != task:
            raise InputError(f"{name} is a {kind.task} model, in a search of {task} models")
    return task


def by_model(
    entries: Mapping[Any, Any], kinds: Mapping[str, type[Model]]
) -> dict[str, dict[str, Any]]:
    """A name goes to all models that mean the same by it, and `model.name` to that one alone."""
    known = [name for kind in kinds.values() for name in kind.Params.model_fields]
    shares: dict[str, dict[str, Any]] = {model: {} for model in kinds}
    for key in sorted(entries, key=lambda key: "." in str(key)):
        model, _, name = str(key).rpartition(".")
        if model and model not in kinds:
            raise unknown("model of this search", model, kinds)
        if name not in known:
            raise unknown("parameter", name, dict.fromkeys(known))
        having = [one for one, kind in kinds.items() if name in kind.Params.model_fields]
        alike = [one for one in having if name not in kinds[one].Params.own_meanings()]
        for one in [model] if model else alike or having:
            shares[one][name] = entries[key]
    return shares


def _as_given(ranges: Mapping[str, Any], models: Mapping[str, ModelSpec]) -> dict[str, Any]:
    """The user's ranges in plain values, whatever types they came in."""
    shares = by_model(ranges, {name: one.kind for name, one in models.items()})
    return {
        f"{model}.{name}": models[model].space.entries()[name]
        for model, share in shares.items()
        for name in share
    }

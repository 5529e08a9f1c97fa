"""What a comparison is: a search for each model on each data set, all on the same terms."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from search.config.build import (
    by_model,
    common_task,
    configure_search,
    given_ranges,
    model_words,
    read_models,
)
from search.config.inputs import make_source
from search.config.options import NOT_IN_COMPARISONS, Options, checked, flag
from search.config.request import Request, completed, stored_search, with_stored
from search.config.search_config import SearchConfig
from search.config.tracking import Tracking
from search.storage.files import read_json
from search.storage.folder import Folder
from trainables.data.dataset import Dataset, Task
from trainables.data.load import DEFAULT_DATA
from trainables.errors import InputError
from trainables.evaluation.further import is_objective, metric_names
from trainables.evaluation.metrics import Metric
from trainables.model import Model
from trainables.models import digest, find_model

ABOUT = "compare.json"
_DEFAULT_OUT = Path("runs", "compare")
_DEFAULT_SEEDS, _MOST_SEEDS = 5, 100
# What every search must share, also those that a later command adds.
_TERMS = {"metric": None, "seed": 0, "presets": True}
_STORED = (*_TERMS, "metrics", "refit", "trials", "time", "set", "space")


@dataclass(frozen=True)
class Cell:
    """One model on one data set."""

    data: str
    model: str
    config: SearchConfig
    path: Path


@dataclass(frozen=True, kw_only=True)
class Plan:
    out: Path
    # By data set, and then by model.
    cells: list[Cell]
    seeds: int
    options: Options

    def about(self) -> dict[str, Any]:
        """For compare.json. Each search's own folder says what its data and its model are."""
        given: Mapping[str, Any] = self.options
        stored = {name: given[name] for name in _STORED if name in given}
        return {
            "models": list(dict.fromkeys(cell.model for cell in self.cells)),
            "data": list(dict.fromkeys(cell.data for cell in self.cells)),
            "seeds": self.seeds,
            "options": json.loads(json.dumps(stored, default=str)),
        }


def plan_comparison(
    models: str | Sequence[str] | None, data: Any, seeds: int | None, given: Options, precision: str
) -> Plan:
    """Reads all the data and checks all the input. Nothing is written yet."""
    for name in given.keys() & set(NOT_IN_COMPARISONS):
        raise InputError(f"{flag(name)} does not apply to a comparison")
    out = Path(given.get("out", _DEFAULT_OUT)).expanduser()
    about = _stored(out)
    seeds = about.get("seeds", _DEFAULT_SEEDS) if seeds is None else seeds
    if not (isinstance(seeds, int) and 1 <= seeds <= _MOST_SEEDS):
        raise InputError(f"--seeds {seeds}: give a whole number from 1 to {_MOST_SEEDS}")

    words = model_words(models) or [_stored_model(out, name) for name in about.get("models", ())]
    if not words:
        raise InputError("--model is required: name the models to compare, with commas")
    codes = read_models(words)
    word_of = {next(iter(read_models([word]))): word for word in words}
    kinds = {name: find_model(name, code) for name, code in codes.items()}
    task = common_task(kinds, given)
    options = _terms(given, _for_models(about.get("options", {}), kinds), task, out)
    fixed, ranged = by_model(options["set"], kinds), by_model(given_ranges(options), kinds)
    # A model file trains in float32, and would get fewer steps than the others in the same time.
    precision = "float32" if any(codes.values()) else precision

    cells, tracking = [], Tracking.of(options, out)
    for label, source in _labelled(data, about.get("data"), task).items():
        place, dataset = out / "searches" / _folder_name(label), cast(Dataset | None, None)
        source, reading = _with_stored_reading(source, options, place)
        for name, word in word_of.items():
            own = options | {"set": fixed[name], "reading": reading, "baselines": False}
            own |= {"confirm_seeds": seeds - 1, "space": ranged[name]}
            request, path = Request([word], source, own), place / _folder_name(name)
            if stored := stored_search(path):
                request = completed(request, stored, path)
            config = configure_search(precision, request, path, stored or {}, dataset)
            dataset = config.dataset
            config = replace(config, compared=True, test_users=None, tracking=tracking)
            cells.append(Cell(label, name, config, path))
    return Plan(out=out, cells=cells, seeds=seeds, options=options)


def _stored(out: Path) -> dict[str, Any]:
    if (out / ABOUT).is_file():
        return read_json(out / ABOUT)
    if out.is_file() or Folder(out).has_files():
        raise InputError(f"{out} holds other files; choose a new or empty folder with --out")
    return {}


def _for_models(stored: Mapping[str, Any], kinds: Mapping[str, type[Model]]) -> dict[str, Any]:
    """Without the stored values and ranges of models that this command leaves out."""
    known = {
        key
        for model, kind in kinds.items()
        for name in kind.Params.model_fields
        for key in (name, f"{model}.{name}")
    }
    parts = (part for part in ("set", "space") if part in stored)
    return dict(stored) | {p: {k: v for k, v in stored[p].items() if k in known} for p in parts}


def _terms(given: Options, stored: Mapping[str, Any], task: Task, out: Path) -> Options:
    options = with_stored(given, stored)
    options["space"] = given_ranges(given) if "space" in given else stored.get("space", {})
    metrics = metric_names(task, options.get("metrics"))
    objective = Metric.parse(task, options.get("metric", next(filter(is_objective, metrics), None)))
    usual = dict.fromkeys([objective.name, *list(objective.formulas())[:2]])
    options |= {"metric": objective.name, "metrics": ",".join(metrics or usual)}
    for name, default in _TERMS.items() if stored else ():
        if (old := stored.get(name, default)) != (new := options.get(name, default)):
            raise InputError(
                f"{out} holds another comparison: its {flag(name)} is {old}, not {new}. "
                "Choose another with --out."
            )
    return checked(options)


def _labelled(data: Any, stored: Iterable[str] | None, task: Task) -> dict[str, Any]:
    """By the name that the table shows. None stands for the data that the folder has."""
    if data is None and stored:
        return dict.fromkeys(stored)
    data = DEFAULT_DATA[task] if data is None else data
    data = [data] if isinstance(data, str | Path) else data
    if not isinstance(data, list | tuple | dict):
        return {"data": data}
    if not data:
        raise InputError("name a data set")
    if isinstance(data, dict):
        return {str(label): source for label, source in data.items()}
    if not all(isinstance(one, str | Path) for one in data):
        raise InputError('give data from memory with its names, as in {"shop": frame}')
    sources = {source.location: source for source in (make_source(one, {}) for one in data)}
    uses = Counter(source.name for source in sources.values())
    labelled: dict[str, str] = {}
    for location, source in sources.items():
        parent = f"{Path(location).parent.name}/" if uses[source.name] > 1 else ""
        label = f"{parent}{source.name}".lstrip("/")
        if labelled.setdefault(label, location) != location:
            raise InputError(f"two of the data sets are named {label}; rename one")
    return labelled


def _with_stored_reading(source: Any, options: Options, place: Path) -> tuple[Any, Any]:
    """A model that is added later gets the data and the split that the others had."""
    for file in sorted(place.glob("*/search.json"))[:1]:
        about = read_json(file)
        request = completed(Request([], source, options), about, file.parent)
        return request.data, request.options["reading"]
    if source is None:
        raise InputError(f"{place} is gone; name the data sets again with --data")
    return source, options.get("reading", {})


def _stored_model(out: Path, name: str) -> str:
    """Its name or, of a model file, a search's copy."""
    for place in sorted(out.glob("searches/*")):
        if about := stored_search(path := place / _folder_name(name)):
            return str(path / f"{name}.py") if name in about["code"] else name
    raise InputError(f"the searches of {name} are gone; name the models again with --model")


def _folder_name(name: str) -> str:
    """A name may hold anything, and must stay inside the output folder."""
    plain = re.sub(r"^\.|[^\w.-]", "_", name)[:60]
    return name if plain == name and name else f"{plain}-{digest(name)[:8]}"

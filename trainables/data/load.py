"""The one way in: a `Source` becomes a `Dataset`."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from trainables.data import splits, tables
from trainables.data.named import PUBLIC, fetch
from trainables.data.parts import Dataset, Task
from trainables.data.planetoid import read_planetoid
from trainables.data.sample import sample_interactions, sample_network
from trainables.errors import InputError, unknown

SAMPLE = "sample"
NAMES = [*PUBLIC, SAMPLE]
DEFAULT_DATA: dict[Task, str] = {"recommend": "movielens-small", "link": "citeseer"}
_PART_NAMES = {"train": ["train"], "valid": ["valid", "val", "validation"], "test": ["test"]}


class Source(BaseModel):
    """Where data comes from and how it is read and split: enough to get the same parts again."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # One of NAMES, or a path.
    location: str
    min_rating: float | None = None
    split: Literal["random"] = "random"
    split_seed: int = Field(default=0, ge=0)

    @property
    def name(self) -> str:
        path = Path(self.location)
        return path.name if path.is_dir() else path.stem

    @property
    def synthetic(self) -> bool:
        return self.location == SAMPLE


def locate(data: str) -> str:
    """A name stays a name; a path is made absolute, so that it holds from any folder."""
    if data in NAMES:
        return data
    path = Path(data).expanduser()
    if data and path.exists():
        return str(path.resolve())
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"no such file or folder: {data}")
    raise unknown("data set, file or folder", data, NAMES)


def load(source: Source, task: Task) -> Dataset:
    if source.location in PUBLIC and PUBLIC[source.location].task != task:
        suited = [name for name, public in PUBLIC.items() if public.task == task]
        raise InputError(f"{source.name} does not suit this model; try {' or '.join(suited)}")
    return _network(source) if task == "link" else _interactions(source)


def _network(source: Source) -> Dataset:
    if source.location not in NAMES:
        raise InputError("link models take citeseer, cora or sample; they cannot read files")
    _refuse_min_rating(source)
    if source.synthetic:
        edges, features = sample_network()
    else:
        edges, features = read_planetoid(source.location, fetch(source.location))
    ids = [str(node) for node in range(features.shape[0])]
    return splits.split_network(edges, features, ids, source.split_seed)


def _interactions(source: Source) -> Dataset:
    path, min_rating = Path(source.location), source.min_rating
    if source.synthetic:
        _refuse_min_rating(source)
        return splits.split_interactions(sample_interactions(), source.split_seed)
    if source.location in PUBLIC:
        ((name, content),) = fetch(source.location).items()
        min_rating = PUBLIC[source.location].min_rating if min_rating is None else min_rating
    elif path.is_dir():
        return _folder(path, source)
    else:
        name, content = path.name, path.read_bytes()
    table, notes = tables.read_table(tables.decode(content, name), name, min_rating)
    return _noted(splits.split_interactions(table, source.split_seed), notes)


def _folder(folder: Path, source: Source) -> Dataset:
    texts = {}
    for part, stems in _PART_NAMES.items():
        files = sorted(f for f in folder.iterdir() if f.stem.lower() in stems and f.is_file())
        if len(files) > 1:
            names = " and ".join(file.name for file in files)
            raise InputError(f"{folder} has more than one {part} file: {names}")
        if files:
            texts[part] = tables.decode(files[0].read_bytes(), files[0].name), files[0].name
        elif part != "valid":
            raise InputError(
                f"{folder} has no {part}.* file: a split folder holds train.* and test.*"
            )
    # Train settles the layout: a held-out file with two items a user would pass for a table.
    lists = tables.looks_like_lists(texts["train"][0])
    if lists:
        _refuse_min_rating(source)
    parts, notes = {}, []
    for part, (text, name) in texts.items():
        if lists:
            parts[part] = tables.read_lists(text)
        else:
            parts[part], dropped = tables.read_table(text, name, source.min_rating)
            notes += dropped
    train, valid, test = parts["train"], parts.get("valid"), parts["test"]
    return _noted(splits.given_interactions(train, valid, test, source.split_seed), notes)


def _refuse_min_rating(source: Source) -> None:
    if source.min_rating is not None:
        raise InputError(f"{source.name} has no ratings for --min-rating to act on")


def _noted(dataset: Dataset, notes: list[str]) -> Dataset:
    return replace(dataset, notes=(*notes, *dataset.notes))

"""The one way in: a `Source` becomes a `Dataset`."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from trainables.data.building import build_interactions, build_network
from trainables.data.features import read_features
from trainables.data.named import fetch
from trainables.data.opening import File, open_file
from trainables.data.parts import Dataset, Survey, Task
from trainables.data.planetoid import read_planetoid
from trainables.data.public import PUBLIC
from trainables.data.sample import sample_interactions, sample_network
from trainables.data.source import NAMES, Source
from trainables.data.tables import Events, read_events
from trainables.errors import InputError

DEFAULT_DATA: dict[Task, str] = {"recommend": "movielens-small", "link": "citeseer"}
_PART_NAMES = {"train": {"train"}, "valid": {"valid", "val", "validation"}, "test": {"test"}}
_READING = ("features", "columns", "header", "layout", "separator", "encoding", "sheet")


def load(source: Source, task: Task) -> Dataset:
    if task == "recommend":
        source.refuse("only link models take node features", "features", "scale_features")
        source.refuse("it is for link models", "bipartite", "non_edges")
    elif source.split in ("user", "leave-one-out"):
        source.refuse("a graph is split at random or by time", "split")
    if source.split == "leave-one-out":
        source.refuse("leave-one-out holds out one pair a user", "ratios")
    survey = Survey()
    path = Path(source.location)
    if source.location in NAMES or path.is_dir():  # these stay comparable with published figures
        source = source.model_copy(update={"split": source.split or "random"})
    if source.location in NAMES:
        return _named(source, task, survey)
    if path.is_dir():
        tables = _folder(path, source, task, survey)
    else:
        tables = [read_events(open_file(path, source.sheet), source, task, survey)]
    if task == "recommend":
        return build_interactions(tables, source, survey)
    features = None
    if source.features:
        features = partial(read_features, open_file(Path(source.features)), source, survey=survey)
    return build_network(tables, features, source, survey)


def _named(source: Source, task: Task, survey: Survey) -> Dataset:
    name = source.location
    source.refuse(f"{name} is not a file of yours", *_READING)
    if name in PUBLIC and PUBLIC[name].task != task:
        suited = [other for other, public in PUBLIC.items() if public.task == task]
        raise InputError(f"{name} does not suit this model; try {' or '.join(suited)}")
    if name in PUBLIC and task == "recommend":
        ((file, content),) = fetch(name).items()
        if source.min_rating is None:
            source = source.model_copy(update={"min_rating": PUBLIC[name].min_rating})
        events = read_events(File(file, content), source, task, survey)
        return build_interactions([events], source, survey)

    source.refuse(f"{name} has no ratings", "min_rating")
    if source.split in ("time", "latest"):
        source.refuse(f"{name} has no times", "split")
    if task == "recommend":
        table = sample_interactions()
        survey.rows = len(table)
        return build_interactions([Events(table.user, table.item)], source, survey)
    graph = sample_network() if source.synthetic else read_planetoid(name, fetch(name))
    return _numbered_network(*graph, source, survey)


def _numbered_network(
    edges: NDArray[np.int64], features: csr_array, source: Source, survey: Survey
) -> Dataset:
    survey.rows = len(edges)
    events = Events(pd.Series(edges[:, 0]).astype(str), pd.Series(edges[:, 1]).astype(str))
    ids = pd.RangeIndex(features.shape[0]).astype(str)
    return build_network([events], lambda _: (ids, features), source, survey)


def _folder(folder: Path, source: Source, task: Task, survey: Survey) -> list[Events]:
    source.refuse("a folder's split is used as given", "k_core")
    if source.split != "random":
        source.refuse("a folder's split is used as given", "split")
    tables: list[Events] = []
    for part, names in _PART_NAMES.items():
        # train.csv, train.csv.gz and RecBole's name.train.inter
        files = sorted(
            file
            for file in folder.iterdir()
            if names & set(file.name.lower().split("."))
            and file.is_file()
            and file.name[0].isalnum()
        )
        if len(files) > 1:
            listed = " and ".join(file.name for file in files)
            raise InputError(f"{folder} has more than one {part} file: {listed}")
        if files:
            if part == "valid":
                source.refuse("the folder has all three parts", "ratios")
            file = open_file(files[0], source.sheet)
            tables.append(
                read_events(file, source, task, survey, tables[0].layout if tables else None)
            )
        elif part != "valid":
            raise InputError(
                f"{folder} has no {part}.* file: a split folder holds train.* and test.*; "
                "to split one file, give that file's path"
            )
    return tables

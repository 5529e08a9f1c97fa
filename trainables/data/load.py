"""The one way in: a `Source` becomes a `Dataset`."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from trainables.data.build import build_interactions, build_network
from trainables.data.dataset import Dataset, Survey, Task
from trainables.data.datasets.download import fetch
from trainables.data.datasets.planetoid import read_planetoid
from trainables.data.datasets.registry import PUBLIC
from trainables.data.datasets.synthetic import sample_interactions, sample_network
from trainables.data.ids import is_composed, respell
from trainables.data.readers.archive import BYTES_PER_BYTE, File, open_file, require_room
from trainables.data.readers.features import read_features
from trainables.data.readers.folders import entries, find_parts, find_split, partition
from trainables.data.readers.given_non_edges import add_non_edges
from trainables.data.readers.pairs import Events, read_events
from trainables.data.source import NAMES, Source
from trainables.errors import InputError

DEFAULT_DATA: dict[Task, str] = {"recommend": "movielens-small", "link": "citeseer"}
_READING = ("features", "columns", "header", "layout", "separator", "encoding", "sheet", "events")


def load(source: Source, task: Task) -> Dataset:
    if task == "recommend":
        source.refuse("only link models take node features", "features", "scale_features")
        source.refuse("it is for link models", "bipartite", "non_edges", "valid_edges", "directed")
    else:
        source.refuse("it is for recommenders", "weights", "cold_users")
        if source.bipartite:
            source.refuse("the edges of a graph with two sides all go one way", "directed")
        if source.split in ("user", "leave-one-out"):
            source.refuse("a graph is split at random or by time", "split")
    if source.holdout:
        source.refuse("--holdout says how long the parts are", "ratios")
        if source.split not in (None, "time"):
            source.refuse(f"it splits by time, and --split is {source.split}", "holdout")
        source = source.model_copy(update={"split": "time"})
    if source.split == "leave-one-out":
        source.refuse("leave-one-out holds out one pair a user", "ratios")
    if not source.features:
        source.refuse("it names a column of --features", "id_column")
    survey, path = Survey(), Path(source.location)
    # These stay comparable with published figures.
    at_random = source.model_copy(update={"split": source.split or "random"})
    if source.location in NAMES:
        return _named(at_random, task, survey)
    if not path.is_dir():
        tables = [read_events(open_file(path, source.sheet), source, task, survey)]
    elif (split := find_split(path, source.sheet))[0]:
        tables = _given_split(path, *split, source := at_random, task, survey)
    else:
        tables = [read_events(_opened(find_parts(path), path, source), source, task, survey)]
    labelled = any(table.layout and {"label", "event"} & {*table.layout.chosen} for table in tables)
    if re.search(r"(?i)(^|,) *label *(=|,|$)", source.columns or "") and not labelled:
        raise InputError(f"--columns {source.columns}: {path.name} has no such label column")
    _spell_alike(tables)
    if task == "recommend":
        return build_interactions(tables, source, survey)
    add_non_edges(path, tables, source, survey)
    features = None
    if source.features:
        features = partial(read_features, open_file(Path(source.features)), source, survey=survey)
    return build_network(tables, features, source, survey)


def _named(source: Source, task: Task, survey: Survey) -> Dataset:
    name = source.location
    source.refuse(f"{name} is not a file of yours", *_READING, "weights")
    if name in PUBLIC and PUBLIC[name].task != task:
        suited = [other for other, public in PUBLIC.items() if public.task == task]
        raise InputError(f"{name} does not suit this model; try {' or '.join(suited)}")
    if name in PUBLIC and PUBLIC[name].lists:
        source.refuse(f"{name} has a published split", "k_core", "holdout", "min_rating")
        if source.split != "random":
            source.refuse(f"{name} has a published split", "split")
        files = (File(file, content) for file, content in fetch(name).items())
        as_lists = source.model_copy(update={"layout": "lists"})
        tables = [read_events(file, as_lists, task, survey) for file in files]
        return build_interactions(tables, source, survey)
    if name in PUBLIC and task == "recommend":
        ((file, content),) = fetch(name).items()
        if source.min_rating is None:
            source = source.model_copy(update={"min_rating": PUBLIC[name].min_rating})
        events = read_events(File(file, content), source, task, survey)
        return build_interactions([events], source, survey)

    source.refuse(f"{name} has no ratings", "min_rating")
    source.refuse(f"{name} is undirected", "directed")
    if source.non_edges == "given":
        source.refuse(f"{name} comes with none", "non_edges")
    if source.split in ("time", "latest"):
        source.refuse(f"{name} has no times", "holdout", "split")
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


def _given_split(
    folder: Path,
    split: dict[str, list[Path]],
    sheet_used: bool,
    source: Source,
    task: Task,
    survey: Survey,
) -> list[Events]:
    source.refuse("a folder's split is used as given", "k_core", "holdout")
    if source.split != "random":
        source.refuse("a folder's split is used as given", "split")
    if "valid" in split:
        source.refuse("the folder has all three parts", "ratios")
    else:
        source.refuse("validation is carved from the train file", "valid_edges")
    source = source.model_copy(update={"sheet": None}) if sheet_used else source
    read = {path.relative_to(folder).parts[0] for paths in split.values() for path in paths}
    read.add(Path(source.features or "").name)
    if unread := [e.name for e in entries(folder) if e.is_file() and e.name not in read]:
        survey.notes.append(f"not read: {', '.join(unread[:10])}" + ", ..." * (len(unread) > 10))
    tables: list[Events] = []
    for paths in split.values():
        like = tables[0].layout if tables else None
        # Validation that is drawn from the train file at random could not judge recency.
        timed = task == "recommend" and "valid" in split
        files = _opened(paths, folder, source)
        tables.append(read_events(files, source, task, survey, like, wants_times=timed))
    return tables


def _opened(paths: list[Path], folder: Path, source: Source) -> Iterator[File]:
    """One at a time, so that only one is in memory as bytes."""
    require_room(sum(path.stat().st_size for path in paths) * BYTES_PER_BYTE, folder.name)
    for path in paths:
        file = open_file(path, source.sheet)
        file.name, file.partition = (
            str(path.relative_to(folder).with_name(file.name)),
            partition(path, folder),
        )
        yield file


def _spell_alike(tables: list[Events]) -> None:
    if all(is_composed(ids) for t in tables for ids in (t.left, t.right, *(t.unwanted or ()))):
        return
    spellings: dict[str, str] = {}
    for table in tables:
        table.left, table.right = respell(table.left, spellings), respell(table.right, spellings)
        if table.unwanted:
            left, right = table.unwanted
            table.unwanted = respell(left, spellings), respell(right, spellings)

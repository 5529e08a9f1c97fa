"""Reading the data that a command was given."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from search.config.options import refused
from trainables.data.adequacy import why_untrainable, why_untunable
from trainables.data.dataset import Dataset, Task
from trainables.data.datasets.download import UnavailableError
from trainables.data.load import DEFAULT_DATA, load
from trainables.data.source import READING_FIELDS, SAMPLE, Source, locate
from trainables.data.summary import short_form
from trainables.errors import InputError, unknown
from trainables.log import log


def make_source(data: str | Path, reading: Mapping[str, Any]) -> Source:
    given = {name: value for name, value in reading.items() if value is not None}
    for name in given.keys() - set(READING_FIELDS):
        raise unknown("reading option", name, READING_FIELDS)
    if "features" in given:
        given["features"] = str(Path(given["features"]).expanduser().absolute())
    location = locate(data if isinstance(data, str) else str(data.expanduser().absolute()))
    try:
        return Source(location=location, **given)
    except ValidationError as error:
        raise refused(error, given) from None


def read_data(
    data: str | Path | None, reading: Mapping[str, Any], task: Task, *, held_out: bool = True
) -> Dataset:
    """Load data to train on. Only data that nobody asked for may give way to the sample.

    Without `held_out`, all rows will be trained on, so the split may be of any quality.
    """
    source = make_source(DEFAULT_DATA[task] if data is None else data, reading)
    try:
        dataset = load(source, task)
    except UnavailableError as error:
        if data is not None:
            raise
        log.info(f"{error}\nUsing synthetic sample data instead.")
        source = source.model_copy(update={"location": SAMPLE, "min_rating": None})
        dataset = load(source, task)
    log.info(short_form(source, dataset, split=held_out))
    if problem := why_untunable(dataset) if held_out else why_untrainable(dataset.whole()):
        raise InputError(problem)
    return dataset


def read_memory(
    files: Mapping[str, bytes], reading: Mapping[str, Any], task: Task, *, held_out: bool = True
) -> Dataset:
    """The same for the files that `as_files` makes."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in files.items():
            Path(scratch, name).write_bytes(content)
        found = places(files, Path(scratch))
        return read_data(found.pop("location"), {**reading, **found}, task, held_out=held_out)


def places(files: Mapping[str, bytes], folder: Path) -> dict[str, str]:
    """Of the files that `as_files` makes."""
    return dict(zip(("location", "features"), (str(folder / name) for name in files), strict=False))

"""Reading the data that a command was given."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from search.config.options import refused
from trainables.data.build import why_untunable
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


def read_data(data: str | Path | None, reading: Mapping[str, Any], task: Task) -> Dataset:
    """Load data to train on. Only data that nobody asked for may give way to the sample."""
    source = make_source(DEFAULT_DATA[task] if data is None else data, reading)
    try:
        dataset = load(source, task)
    except UnavailableError as error:
        if data is not None:
            raise
        log.info(f"{error}\nUsing synthetic sample data instead.")
        source = source.model_copy(update={"location": SAMPLE, "min_rating": None})
        dataset = load(source, task)
    log.info(short_form(source, dataset))
    if problem := why_untunable(dataset):
        raise InputError(problem)
    return dataset

"""The flags that say which data to read and how, for every command."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from search.cli import say
from trainables.errors import InputError

if TYPE_CHECKING:
    from trainables.data.parts import Dataset, Task
    from trainables.data.source import Source

# By field of `Source`, which checks the values.
FLAGS = {
    "features": ("FILE", "node features for a link model: a table, .npy or .npz"),
    "columns": ("ROLES", "in order, as item,user,rating,time; or by name, as user=who,item=what"),
    "header": ("", "whether the first row names the columns"),
    "layout": ("KIND", "table (a pair on each line) or lists (a user, then their items)"),
    "separator": ("TEXT", "such as ';', '::', tab or space"),
    "encoding": ("NAME", "such as cp1251; UTF-8, UTF-16 and Windows-1252 need no flag"),
    "sheet": ("NAME", "which sheet of a workbook, or which file of a zip archive"),
    "date_order": ("dmy|mdy", "how to read dates such as 01/02/2024"),
    "min_rating": ("X", "keep rows rated X or more"),
    "k_core": ("N", "keep users and items, or nodes, that have N pairs or more"),
    "split": ("KIND", "random (default), user, time or leave-one-out"),
    "ratios": ("A/B/C", "train, validation and test shares (default: 80/10/10)"),
    "split_seed": ("N", "decides the split (default: 0)"),
}


def add_data_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading and splitting the data")
    for name, (metavar, text) in FLAGS.items():
        kind: dict[str, Any] = {"metavar": metavar}
        if not metavar:
            kind = {"action": argparse.BooleanOptionalAction}
        group.add_argument(f"--{name.replace('_', '-')}", help=text, **kind)


def source_from(args: argparse.Namespace, data: str) -> "Source":
    from pydantic import ValidationError

    from trainables.data.source import Source, locate

    given = {name: value for name in FLAGS if (value := getattr(args, name)) is not None}
    if args.features:
        given["features"] = str(Path(args.features).expanduser().absolute())
    try:
        return Source(location=locate(data), **given)
    except ValidationError as error:
        first = error.errors()[0]
        name, rule = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
        flag = f"--{name.replace('_', '-')} {given[name]}"
        raise InputError(f"{flag}: {rule[0].lower()}{rule[1:]}") from None


def read_data(args: argparse.Namespace, task: "Task") -> "tuple[Source, Dataset]":
    """Load data to train on. Only data that nobody asked for may give way to the sample."""
    from search.survey import short_form
    from trainables.data.building import why_untunable
    from trainables.data.load import DEFAULT_DATA, load
    from trainables.data.named import UnavailableError
    from trainables.data.source import SAMPLE

    source = source_from(args, DEFAULT_DATA[task] if args.data is None else args.data)
    try:
        dataset = load(source, task)
    except UnavailableError as error:
        if args.data is not None:
            raise
        say(f"{error}\nUsing synthetic sample data instead.")
        source = source.model_copy(update={"location": SAMPLE, "min_rating": None})
        dataset = load(source, task)
    say(short_form(source, dataset))
    if problem := why_untunable(dataset):
        raise InputError(problem)
    return source, dataset

"""What the commands share. Nothing heavy is imported here, so that `--help` is quick."""

import argparse
import math
import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from trainables.errors import DivergedError, InputError, SearchError
from trainables.models import find_model, model_names

if TYPE_CHECKING:
    from trainables.data.load import Source
    from trainables.data.parts import Dataset, Task

_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Parser(argparse.ArgumentParser):
    """Has the flags that name a model, its data and its parameters."""

    def __init__(self, command: str, description: str) -> None:
        super().__init__(f"python -m {command}", description=description, add_help=False)
        add = self.add_argument
        add("-h", "--help", action="store_true", help="show this; with --model, its parameters too")
        add("--model", type=str.lower, help=", ".join(model_names()))
        add(
            "--data",
            metavar="NAME|FILE|FOLDER",
            help="movielens-small, citeseer, cora, sample, a ratings file or a split folder "
            "(default: movielens-small, or citeseer for link models)",
        )
        add("--min-rating", type=number(float), metavar="X", help="keep rows rated X or more")
        add("--split", choices=["random"], help="how one file is split (default: random, 80/10/10)")
        add("--split-seed", type=SEED, metavar="N", help="decides the split (default: 0)")
        add("--seed", type=SEED, metavar="N", help="drives sampler and training (default: 0)")
        add("--metric", help="recall@K, ndcg@K or auc (default: recall@20, or auc for links)")
        add(
            "--set",
            type=_setting,
            nargs="+",
            action="extend",
            metavar="NAME=VALUE",
            help="fix a parameter",
        )
        add(
            "--refit",
            action=argparse.BooleanOptionalAction,
            help="train again on train and validation before the test (default: only when "
            "validation was carved from a train file)",
        )
        add("--json", action="store_true", help="print the result as one JSON object")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see --help)")

    def run(self, command: Callable[[argparse.Namespace], int]) -> int:
        """Parse, run, and turn the errors that users are meant to read into exit codes."""
        try:
            args = self.parse_args()
            return self._help(args.model) if args.help else command(args)
        except (InputError, SearchError, DivergedError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 2 if isinstance(error, InputError) else 1
        except KeyboardInterrupt:
            print("interrupted", file=sys.stderr)
            return 130

    def _help(self, model: str | None) -> int:
        self.print_help()
        if model:
            print(f"\nparameters of {model} (name, default, searched values, meaning):")
            for name, default, searched, meaning in find_model(model).Params.table():
                print(f"  {name:<14} {default:<7} {searched:<24} {meaning}")
        return 0


def number(kind: type, low: float = -math.inf, high: float = math.inf) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        value = kind(text)
        if not low <= value <= high or abs(value) == math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not within {low} to {high}")
        return value

    parse.__name__ = "whole number" if kind is int else "number"  # argparse names it in errors
    return parse


SEED = number(int, 0, 2**63 - 1)


def duration(text: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([smhd]?)", text.strip().lower())
    if not match or not float(match[1]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 90s, 10m or 2h")
    return float(match[1]) * _UNIT_SECONDS[match[2]]


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name.strip(), value.strip()


def read_data(args: argparse.Namespace, task: "Task") -> "tuple[Source, Dataset]":
    """Load what the flags ask for. Only data that nobody asked for may give way to the sample."""
    from search import console
    from trainables.data.load import DEFAULT_DATA, SAMPLE, Source, load, locate
    from trainables.data.named import UnavailableError

    source = Source(
        location=DEFAULT_DATA[task] if args.data is None else locate(args.data),
        min_rating=args.min_rating,
        split_seed=args.split_seed or 0,
    )
    try:
        dataset = load(source, task)
    except UnavailableError as error:
        if args.data is not None:
            raise
        console.say(f"{error}\nUsing synthetic sample data instead.")
        source = Source(location=SAMPLE, split_seed=source.split_seed)
        dataset = load(source, task)
    console.describe_data(source, dataset)
    return source, dataset

"""What the commands share. Nothing heavy is imported here, so that `--help` is quick."""

import argparse
import math
import re
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from trainables.errors import DivergedError, InputError, SearchError
from trainables.models import find_model, model_names

DATA_HELP = "movielens-small, citeseer, cora, sample, a file of pairs or a split folder"
_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def say(line: str) -> None:
    """Progress goes to standard error, and only results to standard output."""
    print(line, file=sys.stderr, flush=True)


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str) -> None:
        super().__init__(f"python -m {command}", description=description, add_help=False)
        self.set_defaults(model=None)
        self.add_argument("-h", "--help", action="store_true", help="show this")
        self.add_argument("--json", action="store_true", help="print one JSON object")

    def add_training_flags(self) -> None:
        add = self.add_argument
        add(
            "--model",
            type=str.lower,
            help=f"{', '.join(model_names())}; with --help, lists its parameters",
        )
        add(
            "--data",
            metavar="NAME|FILE|FOLDER",
            help=f"{DATA_HELP} (default: movielens-small, or citeseer for link models)",
        )
        add(
            "--seed",
            type=number(int, 0, 2**63 - 1),
            metavar="N",
            help="drives sampler and training (default: 0)",
        )
        add(
            "--metric",
            help="recall@K (default: recall@20), ndcg@K, precision@K, hit@K, map@K or mrr@K; "
            "for links auc (default), ap, hits@K or mrr",
        )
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

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see --help)")

    def run(self, command: Callable[[argparse.Namespace], int]) -> int:
        """Parse, run, and turn the errors that users are meant to read into exit codes."""
        try:
            args = self.parse_args()
            return self._help(args.model) if args.help else command(args)
        except (InputError, SearchError, DivergedError, OSError) as error:
            say(f"error: {error}")
            return 2 if isinstance(error, InputError) else 1
        except MemoryError:
            say("error: the machine ran out of memory")
            return 1
        except KeyboardInterrupt:
            say("interrupted")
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

"""What the commands share. Nothing heavy is imported here, so that `--help` is quick."""

import argparse
import math
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn, TextIO

from trainables.errors import DivergedError, InputError, SearchError, reason_for
from trainables.models import find_model, model_names, read_model

DATA_HELP = "movielens-small, citeseer, cora, sample, a file of pairs or a split folder"


def say(line: str) -> None:
    """TrialReport goes to standard error, and only results to standard output."""
    try:
        print(line, file=sys.stderr, flush=True)
    except BrokenPipeError:  # Ctrl-C ends a `tee` too, and the export is still to be written
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str, *, json: bool = True) -> None:
        super().__init__(f"python -m {command}", description=description, add_help=False)
        self.set_defaults(model=None)
        self.add_argument("-h", "--help", action="store_true", help="show this")
        if json:
            self.add_argument("--json", action="store_true", help="print one JSON object")

    def add_training_flags(self, more_models: str = "") -> None:
        add = self.add_argument
        add(
            "--model",
            help=f"{', '.join(model_names())}, or a .py file of your own{more_models}; "
            "with --help, lists its parameters",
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
            args = self.parse_args(_joined(sys.argv[1:]))
            return self._help(args.model) if args.help else command(args)
        except BrokenPipeError:  # results are printed last, and `| head` has seen enough
            _discard(sys.stdout)
            return 0
        except (InputError, SearchError, DivergedError, OSError) as error:
            say(f"error: {error}")
            return 2 if isinstance(error, InputError) else 1
        except SystemExit as error:  # only a model file can raise it here
            say(f"error: {reason_for(error)}")
            return 1
        except MemoryError:
            say("error: the machine ran out of memory")
            return 1
        except KeyboardInterrupt:
            say("interrupted")
            return 130

    def _help(self, model: str | None) -> int:
        self.print_help()
        for one in model.split(",") if model and model != "auto" else ():
            print(f"\nparameters of {one} (name, default, searched values, meaning):")
            for name, default, searched, meaning in find_model(*read_model(one)).Params.table():
                print(f"  {name:<14} {default:<8} {searched:<24} {meaning}")
        return 0


def _joined(words: list[str]) -> list[str]:
    """argparse would take the value in `--columns -,source,target` for a flag."""
    joined: list[str] = []
    for word in words:
        if word.startswith("-,") and joined and joined[-1].startswith("--"):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def number(kind: type, low: float = -math.inf, high: float = math.inf) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        value = kind(text)
        if not low <= value <= high or abs(value) == math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not within {low} to {high}")
        return value

    parse.__name__ = "whole number" if kind is int else "number"  # argparse names it in errors
    return parse


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name.strip(), value.strip()

"""What the commands share. Nothing heavy is imported here, so that `--help` is quick."""

import argparse
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from trainables.errors import DivergedError, InputError, SearchError, reason_for
from trainables.log import discard, log, showing_progress
from trainables.models import find_model, model_names, read_model

DATA_HELP = (
    "movielens-small, gowalla, yelp2018, citeseer, cora, sample, a file of pairs or a split folder"
)


class Parser(argparse.ArgumentParser):
    def __init__(self, program: str, description: str, *, json: bool = True) -> None:
        super().__init__(program, description=description, add_help=False)
        self.set_defaults(model=None)
        self.add_argument("-h", "--help", action="store_true", help="show this")
        if json:
            self.add_argument("--json", action="store_true", help="print one JSON object")

    def add_model_and_data(self, more_models: str = "", *, several_data: bool = False) -> None:
        add = self.add_argument
        add(
            "--model",
            help=f"{', '.join(model_names())}, or a .py file of your own{more_models}; "
            "with --help, lists its parameters",
        )
        add(
            "--data",
            metavar="NAME|FILE|FOLDER",
            nargs="+" if several_data else None,
            help=f"{DATA_HELP} (default: movielens-small, or citeseer for link models)",
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see --help)")

    @showing_progress()
    def run(self, command: Callable[[argparse.Namespace], int], words: Sequence[str] | None) -> int:
        """Parse, run, and turn the errors that users are meant to read into exit codes."""
        try:
            args = self.parse_args(_joined(sys.argv[1:] if words is None else words))
            return self._help(args.model) if args.help else command(args)
        except BrokenPipeError:  # results are printed last, and `| head` has seen enough
            discard(sys.stdout)
            return 0
        except (InputError, SearchError, DivergedError, OSError) as error:
            log.error(f"error: {error}")
            return 2 if isinstance(error, InputError) else 1
        except SystemExit as error:  # only a model file can raise it here
            log.error(f"error: {reason_for(error)}")
            return 1
        except MemoryError:
            log.error("error: the machine ran out of memory")
            return 1
        except KeyboardInterrupt:
            log.error("interrupted")
            return 130

    def _help(self, model: str | None) -> int:
        self.print_help()
        for one in model.split(",") if model and model != "auto" else ():
            print(f"\nparameters of {one} (name, default, searched values, meaning):")
            for name, default, searched, meaning in find_model(*read_model(one)).Params.table():
                print(f"  {name:<14} {default:<8} {searched:<24} {meaning}")
        return 0


def _joined(words: Sequence[str]) -> list[str]:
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

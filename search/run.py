"""Search models' parameters on validation data, and export the best configuration."""

import argparse
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

from search.cli.flags import add_data_flags, add_option_flags, options_from
from search.cli.parser import Parser
from trainables.errors import InputError
from trainables.models import model_names


def main(words: list[str] | None = None, program: str = "python -m search.run") -> int:
    parser = Parser(program, __doc__)
    parser.add_model_and_data("; several, with commas; or auto")
    add_option_flags(parser)
    add_data_flags(parser)
    return parser.run(_search, words)


def _search(args: argparse.Namespace) -> int:
    if not (args.model or (args.out and Path(args.out, "search.json").expanduser().is_file())):
        raise InputError(f"--model is required: {', '.join(model_names())} or auto")

    from search.api import search

    # Ray prints its notices, such as of a lost node, to standard output.
    with redirect_stdout(sys.stderr):
        result = search(args.model or None, args.data, **options_from(args))
    if args.json:
        print(json.dumps(result.summary))
    else:
        from search.cli.console import print_winner

        print_winner(result.summary, result.folder)
    return 130 if result.interrupted else 0


if __name__ == "__main__":
    sys.exit(main())

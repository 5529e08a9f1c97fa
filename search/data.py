"""Show what would be read from a file, folder or named data set, and how it would be split."""

import argparse
import json
import sys

from search.cli.flags import add_data_flags, reading_from
from search.cli.parser import DATA_HELP, Parser
from trainables.errors import InputError


def main(words: list[str] | None = None, program: str = "python -m search.data") -> int:
    parser = Parser(program, __doc__)
    parser.add_argument("data", nargs="?", metavar="NAME|FILE|FOLDER", help=DATA_HELP)
    parser.add_argument("--task", choices=["recommend", "link"], help="link reads it as a graph")
    add_data_flags(parser)
    return parser.run(_show, words)


def _show(args: argparse.Namespace) -> int:
    if args.data is None:
        raise InputError(f"name the data: {DATA_HELP}")

    from search.config.inputs import make_source
    from trainables.data.load import load
    from trainables.data.readers.in_memory import usual_task
    from trainables.data.summary import long_form, survey

    source = make_source(args.data, reading_from(args))
    dataset = load(source, args.task or usual_task(source.location, source.features))
    print(json.dumps(survey(source, dataset)) if args.json else long_form(source, dataset))
    return 0


if __name__ == "__main__":
    sys.exit(main())

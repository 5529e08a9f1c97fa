"""Write a search's report.html anew. The search may still be running."""

import argparse
import sys

from search.cli.parser import Parser
from trainables.errors import InputError


def main(words: list[str] | None = None, program: str = "python -m search.report") -> int:
    parser = Parser(program, __doc__, json=False)
    parser.add_argument("folder", nargs="?", metavar="DIR", help="a search's output folder")
    return parser.run(_report, words)


def _report(args: argparse.Namespace) -> int:
    if args.folder is None:
        raise InputError("name the output folder of a search")

    from search.api import report

    print(report(args.folder))
    return 0


if __name__ == "__main__":
    sys.exit(main())

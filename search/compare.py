"""Give several models the same search on several data sets, and write the table of their tests."""

import argparse
import json
import sys
from contextlib import redirect_stdout

from search.cli.flags import add_data_flags, add_option_flags, options_from
from search.cli.parser import Parser
from search.config.options import NOT_IN_COMPARISONS

_HELP = {
    "time": "search time for each model on each data set; reruns and tests come on top "
    "(default: 3m, if no --trials)",
    "trials": "number of trials for each model on each data set",
    "metric": "what the searches maximise on validation (default: the first of --metrics)",
    "metrics": "the table's metrics (default: recall@20,ndcg@20; for links auc,ap)",
    "out": "output folder (default: runs/compare)",
}


def main(words: list[str] | None = None, program: str = "python -m search.compare") -> int:
    parser = Parser(program, __doc__)
    parser.add_model_and_data("; several, with commas", several_data=True)
    parser.add_argument(
        "--seeds", type=int, metavar="N", help="trainings of each best configuration (default: 5)"
    )
    add_option_flags(parser, without=NOT_IN_COMPARISONS, meanings=_HELP)
    add_data_flags(parser)
    return parser.run(_compare, words)


def _compare(args: argparse.Namespace) -> int:
    from search.api import compare

    # Ray prints its notices, such as of a lost node, to standard output.
    with redirect_stdout(sys.stderr):
        result = compare(args.model or None, args.data, seeds=args.seeds, **options_from(args))
    if args.json:
        print(json.dumps({"rows": result.rows, "protocol": result.protocol}))
    else:
        print((result.folder / "table.md").read_text(encoding="utf-8"))
        print(f"Written to {result.folder}: table.csv, table.md, table.tex and report.html")
    return 1 if result.failed else 0


if __name__ == "__main__":
    sys.exit(main())

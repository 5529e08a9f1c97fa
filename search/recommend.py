"""Recommend with an exported model: top-k lists, similar items, or scores of given pairs."""

import argparse
import sys
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from search.cli.parser import Parser, number
from trainables.errors import InputError
from trainables.log import log

if TYPE_CHECKING:
    import pandas as pd

    from search.serving.fitted import Fitted


def main(words: list[str] | None = None, program: str = "python -m search.recommend") -> int:
    parser = Parser(program, __doc__, json=False)
    add = parser.add_argument
    add("folder", nargs="?", type=Path, metavar="DIR", help="output folder of a search or training")
    add("--k", type=number(int, 1), default=10, help="items for each user (default: 10)")
    add("--output", type=Path, metavar="FILE", help="CSV file (default: standard output)")
    add("--tested", action="store_true", help="use the model as it was tested, without all rows")
    add(
        "--features",
        type=Path,
        metavar="FILE",
        help="a link model's features, with new nodes added",
    )
    add("--among", type=Path, metavar="FILE", help="offer only these items, one on each line")
    add("--keep-seen", action="store_true", help="also offer items that a user has already")
    add("--strict", action="store_true", help="stop at an unknown id, with no fallback")
    only = parser.add_mutually_exclusive_group().add_argument
    only("--users", nargs="+", action="extend", metavar="ID", help="users or nodes (default: all)")
    ids: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "ITEM"}
    only("--history", **ids, help="a list for someone new, who has these items")
    only("--similar", **ids, help="the items most like each of these")
    only("--pairs", type=Path, metavar="FILE", help="score these pairs instead")
    return parser.run(_recommend, words)


def _recommend(args: argparse.Namespace) -> int:
    if args.folder is None:
        raise InputError("name the output folder of a search")
    if args.output and not args.output.parent.is_dir():
        raise InputError(f"no such folder: {args.output.parent}")
    if args.pairs and (args.among or args.keep_seen):
        raise InputError("--among and --keep-seen are for lists; --pairs scores every row")
    if args.similar and args.keep_seen:
        raise InputError("--keep-seen does not apply: --similar is for items, not for a user")

    from search.api import load
    from search.storage.files import replacing
    from search.storage.folder import Folder

    fitted = load(args.folder, tested=args.tested, features=args.features)
    if args.output and Folder(args.folder.expanduser()).owns(args.output):
        raise InputError(f"{args.output} belongs to the search; choose another --output")
    table = _pair_scores(fitted, args) if args.pairs else _lists(fitted, args)
    if args.output:
        # A device, a pipe or a link must be written through, not replaced.
        special = args.output.is_symlink() or (args.output.exists() and not args.output.is_file())
        with args.output.open("wb") if special else replacing(args.output) as file:
            _write_csv(table, file)
    else:
        _write_csv(table, sys.stdout.buffer)
    return 0


def _lists(fitted: "Fitted", args: argparse.Namespace) -> "pd.DataFrame":
    from trainables.data.readers.id_lists import read_id_list

    among = read_id_list(args.among, fitted.items) if args.among else None
    if args.similar:
        return fitted.similar(args.similar, args.k, among=among)
    options = {"history": args.history, "keep_seen": args.keep_seen, "strict": args.strict}
    return fitted.recommend(args.users, args.k, among=among, **options)


def _pair_scores(fitted: "Fitted", args: argparse.Namespace) -> "pd.DataFrame":
    from trainables.data.dataset import Survey
    from trainables.data.readers.archive import open_file
    from trainables.data.readers.pairs import read_events
    from trainables.data.source import Source

    source, found = Source(location=str(args.pairs), split="random"), Survey()
    events = read_events(open_file(args.pairs), source, fitted.task, found, every_row=True)
    for reason, count in found.dropped.items():
        log.info(f"left out of {args.pairs}: {count:,} {reason}")
    return fitted.score(zip(events.left, events.right, strict=True), args.strict)


def _write_csv(table: "pd.DataFrame", file: IO[bytes]) -> None:
    from search.storage.files import as_cell

    for side in ("user", "item"):
        table[side] = table[side].astype("category").cat.rename_categories(as_cell)
    table.to_csv(file, index=False, lineterminator="\n")


if __name__ == "__main__":
    sys.exit(main())

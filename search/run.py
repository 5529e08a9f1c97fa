"""Search models' parameters on validation data, and export the best configuration."""

import argparse
import json
import sys
from pathlib import Path

from search.cli.flags import add_data_flags, reading_from
from search.cli.parser import Parser
from trainables.errors import InputError
from trainables.models import model_names


def main() -> int:
    parser = Parser("search.run", __doc__)
    parser.add_training_flags("; several, with commas; or auto")
    add = parser.add_argument
    add("--task", metavar="recommend|link", help="for auto (default: link if there are features)")
    add("--space", metavar="FILE", help="YAML file of ranges to search instead")
    add("--warm-start", metavar="DIR", help="try an earlier search's best configurations first")
    add("--out", metavar="DIR", help="output folder (default: runs/MODEL-DATA)")
    add("--trials", metavar="N", help="trials in all, for the folder")
    add("--time", help="time in all, such as 90s or 2h (default: 3m, if no --trials)")
    add("--confirm-seeds", metavar="N", help="reruns of each finalist (default: 2, if they fit)")
    add("--baselines", action=argparse.BooleanOptionalAction, help="compare with simple models")
    add("--checkpoint-every", metavar="TIME", help="how often a trial is saved (default: 1m)")
    add("--address", help="Ray cluster to join (default: $RAY_ADDRESS, else this machine)")
    add("--cpus-per-trial", metavar="N", help="default: 1")
    add("--gpus-per-trial", metavar="F", help="default: 1 if there are GPUs; 0.25 for small trials")
    add_data_flags(parser)
    return parser.run(_search)


def _search(args: argparse.Namespace) -> int:
    if not (args.model or (args.out and Path(args.out, "search.json").expanduser().is_file())):
        raise InputError(f"--model is required: {', '.join(model_names())} or auto")

    from search.api import search
    from search.config.options import Options

    args.set, args.reading = dict(args.set or []), reading_from(args)
    given = vars(args)
    result = search(
        args.model or None, args.data, **{key: given[key] for key in Options.__annotations__}
    )
    if args.json:
        print(json.dumps(result.summary))
    else:
        from search.cli.console import print_winner

        print_winner(result.summary, result.folder)
    return 130 if result.interrupted else 0


if __name__ == "__main__":
    sys.exit(main())

"""Search a model's parameters on validation data, and export the best configuration."""

import argparse
import json
import math
import os
import sys
import time
from pathlib import Path

from search.cli import Parser, duration, number
from search.data_flags import add_data_flags, read_data
from trainables.errors import InputError
from trainables.models import find_model, model_names

_DEFAULT_SECONDS = 180.0


def main() -> int:
    parser = Parser("search.run", __doc__)
    parser.add_training_flags()
    add = parser.add_argument
    add("--space", type=Path, metavar="FILE", help="YAML file of ranges to search instead")
    add("--out", type=Path, metavar="DIR", help="output folder (default: runs/MODEL-DATA)")
    add("--trials", type=number(int, 1), metavar="N", help="trials in all, for the folder")
    add(
        "--time", type=duration, help="time in all, such as 90s or 2h (default: 3m, if no --trials)"
    )
    add("--address", help="Ray cluster to join (default: $RAY_ADDRESS, else this machine)")
    add("--cpus-per-trial", type=number(int, 1), metavar="N", help="default: 1")
    add(
        "--gpus-per-trial",
        type=number(float, 0, 1),
        metavar="F",
        help="default: 1 if there are GPUs, or 0.25 for small trials",
    )
    add_data_flags(parser)
    return parser.run(_search)


def _search(args: argparse.Namespace) -> int:
    started = time.time()
    if not args.model:
        raise InputError(f"--model is required: {', '.join(model_names())}")
    model = find_model(args.model)

    from search import console
    from search.budget import Budget
    from search.cluster import Machines
    from search.final import refit_ratio
    from search.plan import Plan
    from search.searching import search
    from search.space import Space
    from trainables.metrics import Metric

    metric = Metric.parse(model.task, args.metric)
    space = Space.build(model.Params, dict(args.set or []), args.space)
    source, dataset = read_data(args, model.task)
    plan = Plan(
        model=args.model,
        metric=metric.name,
        seed=args.seed or 0,
        space=space,
        source=source,
        dataset=dataset,
        refit=dataset.carved if args.refit is None else args.refit,
    )
    budget = Budget(
        trials=args.trials or math.inf,
        seconds=args.time or (math.inf if args.trials else _DEFAULT_SECONDS),
        start=started,
        refit_ratio=refit_ratio(dataset) if plan.refit else 0,
    )
    address = args.address or os.environ.get("RAY_ADDRESS")
    machines = Machines(
        address=None if address == "local" else address,
        cpus_per_trial=args.cpus_per_trial,
        gpus_per_trial=args.gpus_per_trial,
    )
    name = source.name + ("-synthetic" if source.synthetic else "")
    out = (args.out or Path("runs", f"{args.model}-{name}")).expanduser()
    summary, interrupted = search(plan, out, budget, machines)
    if args.json:
        print(json.dumps(summary))
    else:
        console.print_winner(summary, out)
    return 130 if interrupted else 0


if __name__ == "__main__":
    sys.exit(main())

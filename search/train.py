"""Train one configuration without Ray: an export's best.yaml, or a model with --set values."""

import argparse
import json
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from search.cli.flags import add_data_flags, add_option_flags, reading_from
from search.cli.parser import Parser, number
from search.config.options import checked
from trainables.errors import InputError

_SETTLED_BY_EXPORT = ("model", "metric", "set")


def main(words: list[str] | None = None, program: str = "python -m search.train") -> int:
    parser = Parser(program, __doc__)
    parser.add_model_and_data()
    add_option_flags(parser, ["metric", "metrics", "seed", "set", "refit"])
    add = parser.add_argument
    add("export", nargs="?", type=Path, metavar="best.yaml", help="an export, or its folder")
    add("--all", action="store_true", help="train on every row, even of new data; score nothing")
    add("--out", type=Path, metavar="DIR", help="save the model there, for search.recommend")
    add("--threads", type=number(int, 1, 1024), help="default: the export's, else every core")
    add_data_flags(parser)
    return parser.run(_train, words)


def _train(args: argparse.Namespace) -> int:
    _check(args)
    seed, out = checked({"seed": args.seed}).get("seed"), args.out and args.out.expanduser()

    from search.results.text import scores_text
    from search.single import output, training
    from search.single.job import from_export, from_model
    from trainables import runtime
    from trainables.evaluation.further import metric_names

    if out:
        output.require_free(out)
    reading, given = reading_from(args), dict(args.set or [])
    if args.export:
        job = from_export(args.export, args.data, reading, seed, args.all)
    else:
        job = from_model(args.model, args.data, reading, given, args.metric, seed or 0, args.all)
    refit = job.refit if args.refit is None else args.refit
    metrics = metric_names(job.task, args.metrics)
    job = replace(job, threads=args.threads or job.threads, refit=refit, metrics=metrics)
    runtime.configure(job.threads)
    with output.claimed(out) if out else nullcontext() as folder:
        trained = training.on_every_row(job) if args.all else training.on_the_split(job, bool(out))
        if folder:
            output.save(folder, job, trained, args.all)

    facts = trained.facts
    if args.json:
        print(json.dumps(facts))
        return 0
    if not args.all:
        cold = "  (cold users get the fallback list)" * (facts.get("cold_users") == "fallback")
        print(f"validation  {scores_text(facts['valid'])}  (epoch {facts['best_epoch']})")
        print(f"test        {scores_text(facts['test'])}{cold}")
    if out:
        print(f"written to  {out}")
    return 0


def _check(args: argparse.Namespace) -> None:
    if not (args.export or args.model):
        raise InputError("give the path of a best.yaml, or --model")
    for name in _SETTLED_BY_EXPORT if args.export else ():
        if getattr(args, name) is not None:
            raise InputError(f"--{name} is settled by {args.export}")
    if args.all and not args.out:
        raise InputError("--all scores nothing, so it needs --out to save the model in")
    if args.all and args.metrics is not None:
        raise InputError("--metrics does not apply: --all scores nothing")
    if args.all and args.refit is not None:
        raise InputError("--refit does not apply: --all trains on every row")


if __name__ == "__main__":
    sys.exit(main())

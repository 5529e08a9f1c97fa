"""Train one configuration without Ray: an export's best.yaml, or a model with --set values."""

import argparse
import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from search.cli.flags import add_data_flags, add_option_flags, reading_from
from search.cli.parser import Parser, number
from search.config.options import checked
from trainables.errors import InputError
from trainables.log import log
from trainables.models import find_model, read_model

if TYPE_CHECKING:
    from trainables.data.dataset import Dataset
    from trainables.training.trainer import Recipe

_SETTLED_BY_EXPORT = ("model", "metric", "set")


@dataclass(frozen=True)
class _Job:
    recipe: "Recipe"
    dataset: "Dataset"
    refit: bool
    threads: int
    device: str
    # From an export: where to stop, and how often to validate.
    steps: int | None = None
    validate_every: int | None = None


def main(words: list[str] | None = None, program: str = "python -m search.train") -> int:
    parser = Parser(program, __doc__)
    parser.add_model_and_data()
    add_option_flags(parser, ["metric", "seed", "set", "refit"])
    add = parser.add_argument
    add("export", nargs="?", type=Path, metavar="best.yaml", help="an export, or its folder")
    add("--threads", type=number(int, 1, 1024), help="default: the export's, else every core")
    add_data_flags(parser)
    return parser.run(_train, words)


def _train(args: argparse.Namespace) -> int:
    if not (args.export or args.model):
        raise InputError("give the path of a best.yaml, or --model")
    args.seed = checked({"seed": args.seed}).get("seed")
    job = _from_export(args) if args.export else _from_flags(args)

    from search.results.text import scores_text

    result = _run(job, args.threads or job.threads, job.refit if args.refit is None else args.refit)
    if args.json:
        print(json.dumps(result))
    else:
        print(f"validation  {scores_text(result['valid'])}  (epoch {result['best_epoch']})")
        print(f"test        {scores_text(result['test'])}")
    return 0


def _from_flags(args: argparse.Namespace) -> _Job:
    name, code = read_model(args.model)
    model = find_model(name, code)

    import torch

    from search.config.inputs import read_data
    from trainables import runtime
    from trainables.evaluation.metrics import Metric
    from trainables.gpus import find_gpus
    from trainables.training.trainer import Recipe

    given, metric = dict(args.set or []), Metric.parse(model.task, args.metric)
    model.Params.parse(given)  # so that a wrong value is refused before the data is read
    dataset = read_data(args.data, reading_from(args), model.task)
    settings = model.settings_on(dataset.training, metric, once=True)
    params = model.Params.parse(settings | given).model_dump()
    recipe = Recipe(model=name, code=code, params=params, metric=metric.name, seed=args.seed or 0)
    for note in find_gpus().notes:
        log.info(note)
    return _Job(
        recipe, dataset, dataset.carved, torch.get_num_threads(), runtime.device_like("cuda")
    )


def _from_export(args: argparse.Namespace) -> _Job:
    for name in _SETTLED_BY_EXPORT:
        if getattr(args, name) is not None:
            raise InputError(f"--{name.replace('_', '-')} is settled by {args.export}")

    from search.config.inputs import make_source
    from search.storage.best import Best
    from trainables import runtime
    from trainables.data.load import load
    from trainables.data.summary import short_form
    from trainables.evaluation.chance import has_cold_validation

    file = args.export / "best.yaml" if args.export.is_dir() else args.export
    best = Best.read(file)
    recipe = best.recipe(file.parent)
    # The file may have moved, or been saved in another way: the fingerprint decides.
    given = {name: value for name, value in reading_from(args).items() if value is not None}
    stored = best.data.model_dump(exclude={"location"})
    source = make_source(args.data or best.data.location, stored | given)
    dataset = load(source, find_model(recipe.model, recipe.code).task)
    if dataset.fingerprint != best.fingerprint:
        raise InputError(
            f"{source.location} is not the data that this export was tuned on, "
            "or is read otherwise; to train on other data, use --model and --set"
        )
    log.info(short_form(source, dataset))
    if best.format_version == 1 and has_cold_validation(dataset.training):
        log.info(
            "This export was scored with items that have no training pair among the candidates. "
            "They are now left out, so the same weights score a little differently."
        )
    recipe = recipe if args.seed is None else replace(recipe, seed=args.seed)
    device = runtime.device_like(best.device)
    return _Job(
        recipe, dataset, best.refit, best.threads, device, best.best_step, best.validate_every
    )


def _run(job: _Job, threads: int, refit: bool) -> dict[str, Any]:
    from search.results.text import scores_text
    from trainables import runtime
    from trainables.memory import require_memory
    from trainables.training.final import finalise
    from trainables.training.trainer import Trainer

    runtime.configure(threads)
    model = find_model(job.recipe.model, job.recipe.code)
    needed = model.memory(model.Params.parse(job.recipe.params), job.dataset.training)
    if job.device == "cpu":
        require_memory(needed, "this training", "lower embedding_dim or layers")
    trainer = Trainer(
        job.recipe, job.dataset.training, job.device, validate_every=job.validate_every
    )
    for result in trainer.run(lambda: trainer.step == job.steps):
        if result is trainer.best:
            log.info(f"epoch {result.epoch:>4}  {scores_text(result.scores)}")
    # An export has chosen its step already.
    best, weights = trainer.best, trainer.best_weights
    if job.steps:
        best, weights = result, trainer.model.weights_copy()
    assert best is not None
    if refit:
        log.info("Refitting on train and validation")
    final = finalise(
        job.recipe,
        job.dataset,
        weights=weights,
        steps=best.step,
        refit=refit,
        device=job.device,
    )
    return {
        "model": job.recipe.model,
        "params": job.recipe.params,
        "valid": best.scores,
        "test": final.test,
        "best_epoch": best.epoch,
        "refit": refit,
        "epochs": trainer.epoch,
        "train_seconds": trainer.train_seconds,
    }


if __name__ == "__main__":
    sys.exit(main())

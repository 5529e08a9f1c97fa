"""The best that searches find on the field's data sets."""

from statistics import mean

import numpy as np
import pandas as pd

from benchmarks.inputs import real
from benchmarks.race import Bench
from benchmarks.searches import Run, closing_share, command, search
from search import api
from search.storage.best import Best
from trainables.data.load import load
from trainables.data.source import Source
from trainables.model import timed
from trainables.training.trainer import Trainer

_SEAL = {name: f"graphs/{name}.txt" for name in ("router", "power", "usair", "celegans")}


def _show(name: str, run: Run) -> None:
    result = run.result
    test = ", ".join(f"{metric} {score:.4f}" for metric, score in list(result["test"].items())[:2])
    print(f"{name}: {run.seconds:.0f} s, {result['model']}, test {test}", flush=True)
    if "verdict" in result:
        print(f"  {sum(result['trials'].values())} trials; {closing_share(run)}")
        print(f"  {result['verdict'][0]}", flush=True)


def movielens(bench: Bench) -> None:
    """auto for three minutes, and lightgcn for one."""
    for model, time in (("auto", "3m"), ("lightgcn", "60s")):
        _show(model, search(bench, model, real("movielens-small-split"), "--time", time)[0])


def links(bench: Bench) -> None:
    """auto for a minute on each of two splits of CiteSeer and Cora."""
    for data in ("citeseer", "cora"):
        for seed in range(2):
            run, _ = search(bench, "auto", data, "--time", "60s", "--split-seed", seed)
            _show(f"{data}, split {seed}", run)


def structure(bench: Bench) -> None:
    """auto for a minute on each of five splits of SEAL's four graphs, which have no features."""
    for name in _SEAL:
        flags = "--task", "link", "--time", "60s", "--ratios", "85/5/10", "--split-seed"
        runs = [search(bench, "auto", real(_SEAL[name]), *flags, seed)[0] for seed in range(5)]
        scores = [run.result["test"]["auc"] for run in runs]
        print(f"{name}: mean test AUC {mean(scores):.4f}, of", *(f"{s:.4f}" for s in scores))


def link_lists(bench: Bench) -> None:
    """auto's exported top-10 lists beside Adamic-Adar's, on edges that it never saw."""
    files = {"ca-grqc": "samples/ca-grqc.txt", "twitch": "samples/twitch-edges.csv"}
    for name, file in (_SEAL | files).items():
        dataset = load(Source(location=str(real(file))), "link")
        ids, given = np.array(dataset.ids["nodes"]), bench.scratch / f"{name}.txt"
        np.savetxt(given, ids[dataset.training.merged().train], "%s")
        held = ids[dataset.test.pairs]
        wanted = pd.DataFrame(np.r_[held, held[:, ::-1]], columns=["user", "item"])
        plain = bench.scratch / f"adamic-adar-{name}"
        command("search.train", "--model", "adamic_adar", "--data", given, "--all", "--out", plain)
        run, out = search(bench, "auto", given, "--task", "link")
        ours, theirs = (len(api.load(one).recommend().merge(wanted)) for one in (out, plain))
        print(f"{name}: {run.result['model']} finds {ours} of {len(wanted)}, Adamic-Adar {theirs}")


def given_non_edges(bench: Bench) -> None:
    """auto on HeaRT's CiteSeer for five minutes, and on ogbl-ddi for twenty."""
    words = real("heart-citeseer") / "features" / "words.npz"
    for name, flags in {
        "heart-citeseer": ("--features", words, "--metric", "mrr", "--time", "5m"),
        "ogbl-ddi": ("--task", "link", "--metric", "hits@20", "--time", "20m"),
    }.items():
        result = search(bench, "auto", real(name), "--no-valid-edges", *flags)[0].result
        print(f"{name}: {result['model']}, test {result['test'][result['metric']]:.4f}", flush=True)


def published_splits(bench: Bench) -> None:
    """auto for fifteen minutes on Yelp2018, and for ten on Gowalla."""
    for data, time in (("yelp2018", "15m"), ("gowalla", "10m")):
        _show(data, search(bench, "auto", real(data), "--time", time)[0])


def ngcf_on_gowalla(bench: Bench) -> None:
    """ngcf for eight minutes, then top-20 lists for all users from its export."""
    run, out = search(bench, "ngcf", real("gowalla"), "--time", "8m")
    _show("ngcf", run)
    lists = ("search.recommend", out, "--k", 20, "--output", bench.scratch / "top.csv")
    everyone, one = (command(*lists, *users).seconds for users in ((), ("--users", 0)))
    data = load(Source(location=str(real("gowalla"))), "recommend").training
    trainer = Trainer(Best.read(out / "best.yaml").recipe(out), data)
    validation = min(timed(trainer.validate) for _ in range(2))
    print(f"lists: {everyone:.1f} s, of which start-up {one:.1f}; a validation {validation:.1f} s")

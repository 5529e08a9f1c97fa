"""The best that searches find on the field's data sets."""

from statistics import mean

from benchmarks.inputs import real
from benchmarks.race import Bench
from benchmarks.searches import Run, closing_share, command, search
from search.storage.best import Best
from trainables.data.load import load
from trainables.data.source import Source
from trainables.model import timed
from trainables.training.trainer import Trainer


def _show(name: str, run: Run) -> None:
    result = run.result
    test = ", ".join(f"{metric} {score:.4f}" for metric, score in list(result["test"].items())[:2])
    print(f"{name}: {run.seconds:.0f} s, {result['model']}, test {test}", flush=True)
    if "verdict" in result:
        print(f"  {sum(result['trials'].values())} trials; {closing_share(run)}")
        print(f"  {result['verdict'][0]}", flush=True)


def movielens(bench: Bench) -> None:
    """auto and lightgcn for three minutes each."""
    for model in ("auto", "lightgcn"):
        _show(model, search(bench, model, real("movielens-small-split"), "--time", "3m")[0])


def links(bench: Bench) -> None:
    """gcn for two minutes on each of five splits of CiteSeer and Cora."""
    for data in ("citeseer", "cora"):
        scores = []
        for seed in range(5):
            run, _ = search(bench, "gcn", data, "--time", "120s", "--split-seed", seed)
            _show(f"{data}, split {seed}", run)
            scores.append(run.result["test"]["auc"])
        print(f"{data}: mean test AUC {mean(scores):.4f}", flush=True)


def auto_on_gowalla(bench: Bench) -> None:
    """auto for an hour, and its best LightGCN trained again."""
    run, out = search(bench, "auto", real("gowalla"), "--time", "1h")
    _show("auto", run)
    again = ("search.train", out / "best-lightgcn.yaml", "--threads", 2, "--json")
    _show("its lightgcn", command(*again))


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

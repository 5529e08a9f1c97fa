"""The best that searches find on the field's data sets."""

from statistics import mean

from benchmarks.inputs import real
from benchmarks.race import Bench
from benchmarks.searches import Run, closing_share, command, search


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


def best_on_gowalla(bench: Bench) -> None:
    """auto, its LightGCN trained again, and ngcf. Takes an hour."""
    run, out = search(bench, "auto", real("gowalla"), "--time", "30m")
    _show("auto", run)
    _show("its lightgcn", command("search.train", out / "best-lightgcn.yaml", "--json"))
    _show("ngcf", search(bench, "ngcf", real("gowalla"), "--time", "10m")[0])

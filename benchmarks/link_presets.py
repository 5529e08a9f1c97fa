"""Chooses a link model's presets over graphs with and without features, as `portfolio` does for
recommenders, and judges them with each graph left out in turn.

Only validation AUC is scored, on splits of their own. Runs are kept in `.curves/`.
"""

import argparse
import json
import time
from statistics import fmean

from benchmarks.inputs import real
from benchmarks.portfolio import Point, greedy, regret
from benchmarks.race import ROOT
from trainables import runtime
from trainables.data.load import load
from trainables.data.source import NAMES, Source
from trainables.training.trainer import Recipe, Trainer

# Each graph's edges, and its features.
GRAPHS = {
    **{name: (f"graphs/{name}.txt", None) for name in ("router", "power", "usair", "celegans")},
    "ca-grqc": ("samples/ca-grqc.txt", None),
    "twitch": ("samples/twitch-edges.csv", "samples/twitch-features.csv.gz"),
    "cora": ("cora", None),
    "citeseer": ("citeseer", None),
}
_SPLIT_SEEDS = (100, 101)
# A run's CPU time, and how often it is validated within that.
_SECONDS, _VALIDATIONS = 1.5, 10
_LINEAR = {"propagation": "linear", "epochs": 300, "hop_decay": 0.7, "embedding_dim": 128}
_QUICK = _LINEAR | {"l2": 3e-6, "dropout": 0.4, "lr": 0.045, "masking": 0.25}
_QUICK |= {"norm_power": 0.7, "scale": 10.0}
_WIDE = _LINEAR | {"embedding_dim": 256, "layers": 3, "l2": 3e-6, "dropout": 0.6, "idf": True}
_WIDE |= {"self_loops": False, "masking": 0.6, "norm_power": 0.4, "scale": 7.0}
_DEEP = _LINEAR | {"embedding_dim": 256, "layers": 5, "l2": 1e-8, "dropout": 0.75, "idf": True}
_DEEP |= {"masking": 0.5}
_FAR = _QUICK | {"layers": 6, "hop_decay": 1.4, "masking": 0.15, "dropout": 0.1, "lr": 0.02}
_CONVOLVE = {"propagation": "convolve", "epochs": 300, "l2": 1e-6, "masking": 0.25, "dropout": 0.5}
_SHARED, _MLP = {"shared_neighbours": True}, {"decoder_layers": 1, "embedding_dim": 64}
CANDIDATES: dict[str, list[Point]] = {
    "gcn": [
        *(one | more for one in (_QUICK, _FAR, _CONVOLVE) for more in ({}, _SHARED, _MLP)),
        _WIDE,
        _DEEP,
        _DEEP | {"embedding_dim": 512, "layers": 3, "lr": 0.02, "norm_power": 0.7, "scale": 10.0},
        _QUICK | _SHARED | {"hard_share": 0.2},
        _FAR | _SHARED | _MLP | {"dropout": 0.6},
    ],
    "trees": [
        {},
        {"steps": 6},
        {"steps": 24},
        {"steps": 24, "leaves": 8, "leaf_size": 200},
        {"leaves": 28, "shrinkage": 0.06, "leaf_size": 50},
    ],
}


def _train(model: str, point: Point, name: str, seed: int) -> float:
    edges, features = GRAPHS[name]
    location = edges if edges in NAMES else str(real(edges))
    source = Source(location=location, features=features and str(real(features)), split_seed=seed)
    recipe = Recipe(model=model, params=point, metric="auc", seed=0)
    trainer = Trainer(recipe, load(source, "link").training, clock=time.process_time)
    while not trainer.ended:
        trainer.advance(
            cut=lambda: trainer.train_seconds >= _SECONDS,
            due=lambda: trainer.since_validation()[1] >= _SECONDS / _VALIDATIONS,
        )
    assert trainer.best
    return trainer.best.score


def _score(model: str, point: Point, name: str) -> float:
    file, key = ROOT / ".curves" / f"link-presets-{model}.json", f"{name} {sorted(point.items())}"
    kept = json.loads(file.read_text()) if file.exists() else {}
    if key not in kept:
        kept[key] = fmean(_train(model, point, name, seed) for seed in _SPLIT_SEEDS)
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(kept))
    return kept[key]


def portfolio(model: str) -> list[Point]:
    """Chosen with all graphs. A regret is a share of the best candidate's lead over guessing."""
    points = CANDIDATES[model]
    leads = {name: [_score(model, point, name) - 0.5 for point in points] for name in GRAPHS}
    table = {name: [lead / max(row) for lead in row] for name, row in leads.items()}
    print(f"{model}: regret of the first presets, chosen without the graph")
    for name in (*GRAPHS, None):
        others = {other: row for other, row in table.items() if other != name}
        chosen, judged = greedy(others, range(len(points))), {name: table[name]} if name else table
        regrets = (f"{regret(judged, chosen[: n + 1]):6.1%}" for n in range(len(chosen)))
        print(f"  {name or 'all, none left out':20}", *regrets, flush=True)
    return [points[place] for place in chosen]


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.link_presets", description=__doc__)
    parser.add_argument("model", choices=CANDIDATES)
    runtime.configure(1)
    for preset in portfolio(parser.parse_args().model):
        print(json.dumps(preset))

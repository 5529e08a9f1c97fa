"""Serving on Gowalla: lists for users who were never trained on, and how fast lists come."""

import subprocess
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.environments import python_for
from benchmarks.inputs import real
from benchmarks.race import ONE_THREAD, ROOT, Bench
from search import api
from search.storage.best import Best
from trainables import runtime
from trainables.models import find_model

_K, _EPOCHS, _LEFT_OUT = 20, 10, 10
_SHARES = {"filter": 0.15, "lightgcn": 0.83, "itemknn": 0.02}
_LIGHTGCN = {
    "embedding_dim": 128,
    "l2": 1e-5,
    "lr": 0.06,
    "lr_halving": 400,
    "adam_beta1": 0.6,
    "batch_size": 32768,
    "sampling": "pairs",
    "loss": "softmax",
    "negatives": 128,
    "negative_groups": 64,
    "norm_power": 0.45,
    "receiver_power": 0.6,
    "sender_power": 0.3,
    "own_weight": 0.0,
    "averaging": True,
}


def _pairs(part: str) -> pd.DataFrame:
    lines = map(str.split, (real("gowalla") / f"{part}.txt").read_text().splitlines())
    rows = [(user, item) for user, *items in lines for item in items]
    return pd.DataFrame(rows, columns=["user", "item"])


def _export(bench: Bench, name: str, pairs: pd.DataFrame, label: str, **changed: int):
    """With `candidates` and `precision` as a search on this machine would set them."""
    if (out := bench.scratch / f"{name}-{label}").exists():
        return api.load(out)
    params = {
        "filter": find_model("filter").Params.presets[0] | {"candidates": 200},
        "itemknn": find_model("itemknn").Params.presets[0],
        "lightgcn": _LIGHTGCN | {"precision": runtime.fast_precision("cpu")},
    }
    params["blend"] = {
        "members": [
            {"model": one, "weight": share, "epochs": _EPOCHS, "params": params[one]}
            for one, share in _SHARES.items()
        ]
    }
    changes = {
        "model": name,
        "params": params[name] | changed,
        "best_epoch": _EPOCHS,
        "steps_per_epoch": None,
    }
    best = Best.read(ROOT / "configs" / "gowalla-auto.yaml").model_copy(update=changes)
    best.write(file := bench.scratch / "best.yaml")
    return api.retrain(file, pairs, out=out)


def _recall(lists: pd.DataFrame, test: pd.DataFrame) -> float:
    found = test.merge(lists, how="left")["rank"].notna()
    return found.groupby(test.user.to_numpy()).mean().mean()


def _seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def histories(bench: Bench) -> None:
    """Recall of a tenth of Gowalla's users, served by history=, and one user's latency."""
    runtime.configure(1)
    train, test = _pairs("train"), _pairs("test")
    users = np.random.default_rng(0).permutation(train.user.unique().tolist())[::_LEFT_OUT]
    new, test = train.user.isin(users), test[test.user.isin(users)]
    history = train[new].groupby("user")["item"].agg(list).to_dict()
    for name in ("lightgcn", "filter", "blend"):
        model = _export(bench, name, train, "all")
        trained = _recall(model.recommend(users, _K), test)
        known = [_seconds(lambda m=model, u=u: m.recommend([u], _K)) for u in users[:200]]
        model = _export(bench, name, train[~new], "most")
        served = _recall(model.recommend(k=_K, history=history), test)
        visitors = [
            _seconds(lambda m=model, u=u: m.recommend(k=_K, history=history[u])) for u in users[:30]
        ]
        print(
            f"{name}: recall@{_K} {trained:.4f} trained on, {served:.4f} by history "
            f"({served / trained:.1%}); one user {1e3 * median(known):.1f} ms, 99% within "
            f"{1e3 * np.quantile(known, 0.99):.1f}; one history {1e3 * median(visitors):.1f} ms",
            flush=True,
        )


def all_lists(bench: Bench) -> None:
    """Top-20 lists for all of Gowalla's users, beside implicit's from the same vectors."""
    runtime.configure(1)
    line = [python_for("implicit", bench.environments), ROOT / "benchmarks/implicit_lists.py"]
    for width in (64, 128):
        model = _export(bench, "lightgcn", _pairs("train"), str(width), embedding_dim=width)
        folder, ours, theirs = bench.scratch / f"lightgcn-{width}", [], []
        for _ in range(3):
            ours.append(_seconds(partial(model.recommend, k=_K)))
            theirs.append(float(subprocess.check_output([*line, folder, str(_K)], env=ONE_THREAD)))
        listed = model.items.get_indexer(model.recommend(k=_K)["item"])
        agreed = np.load(folder.with_name("implicit.npy")).ravel() == listed
        print(
            f"{width} wide: graphtune {median(ours):.2f} s, implicit {median(theirs):.2f} s: "
            f"{median(theirs) / median(ours):.1f} times as fast; "
            f"{agreed.mean():.2%} of places agree",
            flush=True,
        )

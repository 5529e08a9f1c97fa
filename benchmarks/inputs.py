"""The data that contenders are timed on, saved as plain arrays that any environment can load."""

import os
from pathlib import Path

import numpy as np

from trainables.data.dataset import Interactions, Network, distinct
from trainables.data.load import load
from trainables.data.source import Source

# Users, items and interactions.
GENERATED = {
    "dense-1m": (6_000, 3_700, 1_000_000),
    "sparse-1m": (30_000, 15_000, 1_000_000),
    "sparse-10m": (300_000, 150_000, 10_000_000),
}


def real(name: str) -> Path:
    folder = Path(os.environ.get("GRAPHTUNE_DATA", "data"), name).resolve()
    if not folder.exists():
        raise SystemExit(f"no {folder}: set GRAPHTUNE_DATA to a folder that holds {name}")
    return folder


def generate(users: int, items: int, count: int) -> np.ndarray:
    """Distinct pairs in random order, with long-tailed degrees on both sides."""
    rng = np.random.default_rng(0)
    weights = [rng.lognormal(0, 1, size) for size in (users, items)]
    drawn = [rng.choice(len(w), int(1.5 * count), p=w / w.sum()) for w in weights]
    return rng.permutation(distinct(np.stack(drawn, axis=1)))[:count]


def saved(name: str, scratch: Path) -> Path:
    file = scratch / f"{name}.npz"
    if file.exists():
        return file
    if name in GENERATED:
        valid, train = np.split(generate(*GENERATED[name]), [GENERATED[name][2] // 10])
        np.savez(file, train=distinct(train), valid=distinct(valid), shape=GENERATED[name][:2])
    elif name == "citeseer":
        graph = load(Source(location=name), "link").training
        assert isinstance(graph, Network)
        held = {"valid": graph.valid.pairs, "negatives": graph.valid.negatives}
        np.savez(
            file, allow_pickle=False, train=graph.train, features=graph.features.toarray(), **held
        )
    else:
        dataset = load(Source(location=str(real(name))), "recommend")
        data = dataset.training
        assert isinstance(data, Interactions)
        # Without a validation file, the whole train file and the test file, as in the papers.
        train, held_out = (
            (data.merged().train, dataset.test) if dataset.carved else (data.train, data.valid)
        )
        np.savez(file, train=train, valid=held_out.pairs, shape=(data.users, data.items))
    return file

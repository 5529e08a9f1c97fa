"""Steps and validations, on one thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from benchmarks import inputs
from benchmarks.race import Bench, Contender, race
from trainables.ops.backends import available_backends

_SETTINGS = {"embedding_dim": 64, "layers": 3, "batch_size": 2048, "lr": 1e-3, "sampling": "pairs"}
PARAMS: dict[str, dict[str, Any]] = {
    "lightgcn": _SETTINGS | {"dropout": 0.0},
    "ngcf": _SETTINGS | {"dropout": 0.1},
    "gcn": {"embedding_dim": 64, "lr": 0.01},
}
_HAVE = {"lightgcn": ("pyg", "recbole", "warprec"), "ngcf": ("recbole", "warprec"), "gcn": ("pyg",)}


@contextmanager
def _field(
    bench: Bench, labels: list[str], model: str, data: str, **changes: Any
) -> Iterator[list[Contender]]:
    contenders = [Contender(bench, label, model, data, PARAMS[model] | changes) for label in labels]
    try:
        yield contenders
    finally:
        for contender in contenders:
            contender.close()


def _row(title: str, seconds: dict[str, float], per: int = 1) -> None:
    ours, *others = seconds.values()
    cells = ", ".join(f"{label} {1000 * time / per:,.1f} ms" for label, time in seconds.items())
    ratio = f"; {min(others) / ours:.1f}x" if others else ""
    print(f"{title}: {cells}{ratio}", flush=True)


def _against_peers(
    bench: Bench, model: str, data: str, steps: int, *, validations: int = 0, **changes: Any
) -> None:
    labels = ["graphtune", *(peer for peer in _HAVE[model] if peer in bench.peers)]
    title = " ".join([model, data, *(f"{name}={value}" for name, value in changes.items())])
    with _field(bench, labels, model, data, **changes) as field:
        _row(f"step, {title}", race(field, steps, 0, 5), steps)
        if validations:
            _row(f"validation, {title}", race(field, 0, 1, validations))


def steps(bench: Bench) -> None:
    """A step and a validation beside the peers', on real data."""
    _against_peers(bench, "lightgcn", "movielens-small-split", 38, validations=5)
    _against_peers(bench, "ngcf", "movielens-small-split", 19)
    with _field(bench, ["graphtune", "pyg"], "gcn", "citeseer") as field:
        _row("100 epochs with validation, gcn citeseer", race(field, 100, 100, 1))
    _against_peers(bench, "lightgcn", "gowalla", 4, validations=1)
    _against_peers(bench, "ngcf", "gowalla", 2)


def shapes(bench: Bench) -> None:
    """The same on other shapes: a dense graph, and narrow and wide embeddings."""
    _against_peers(bench, "lightgcn", "dense-1m", 4, validations=1)
    for size in (16, 512):
        _against_peers(bench, "lightgcn", "movielens-small-split", 8, embedding_dim=size)


def backends(bench: Bench) -> None:
    """A LightGCN step on each installed back end of the sparse product."""
    labels = [f"graphtune/{backend}" for backend in available_backends()]
    for data, count in (("movielens-small-split", 38), ("gowalla", 4)):
        with _field(bench, labels, "lightgcn", data) as field:
            _row(f"step, lightgcn {data}", race(field, count, 0, 5), count)


def scale(bench: Bench) -> None:
    """Step time and peak memory at 1 and at 10 million interactions."""
    for data in ("sparse-1m", "sparse-10m"):
        with _field(bench, ["graphtune"], "lightgcn", data) as field:
            step = race(field, 4, 0, 3)["graphtune"] / 4
            validation = field[0].time(0, 1)
        print(
            f"lightgcn, {inputs.GENERATED[data][2]:,} interactions: step {1000 * step:,.0f} ms, "
            f"validation {validation:.1f} s, peak {field[0].peak_bytes / 1e6:,.0f} MB",
            flush=True,
        )

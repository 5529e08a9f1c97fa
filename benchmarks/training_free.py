"""Trials of the training-free models, one after another as a search's worker runs them."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

from benchmarks.inputs import real
from benchmarks.race import Bench
from trainables import runtime
from trainables.data.load import load
from trainables.data.source import Source
from trainables.evaluation.metrics import Metric
from trainables.models import find_model
from trainables.training.final import finalise
from trainables.training.trainer import Recipe, Trainer

_METRIC = Metric.parse("recommend")
# Points such as a search draws after the presets. The second needs more vectors than are kept.
_DRAWS: dict[str, list[dict[str, Any]]] = {
    "filter": [
        {"order": 4, "flatness": 1.5, "power": 0.2, "rank": 100, "low_weight": 0.1},
        {"order": 3, "flatness": 4, "power": 0.2, "rank": 640, "low_weight": 0.4},
        {"order": 6, "flatness": 2, "power": 0.4, "rank": 900, "low_weight": 0.2},
    ],
    "ease": [],
}


def _trials(model: str, name: str) -> None:
    runtime.configure(1)
    dataset = load(Source(location=str(real(name))), "recommend")
    kind, data, scored = find_model(model), dataset.training, []
    for point in ({}, *kind.Params.presets[:2], *_DRAWS[model]):
        params = kind.settings_on(data, _METRIC) | point
        recipe = Recipe(model=model, params=params, metric=_METRIC.name, seed=0)
        started, parsed = time.process_time(), kind.Params.parse(params)
        scored.append((Trainer(recipe, data).validate().score, recipe))
        print(
            f"{model}, {name}, {params}: {time.process_time() - started:.1f} s "
            f"(estimate from scratch {kind.core_seconds(parsed, data):.0f} s, "
            f"{kind.memory(parsed, data) / 1e9:.1f} GB), validation {scored[-1][0]:.4f}",
            flush=True,
        )
    _, best = max(scored, key=lambda one: one[0])
    started = time.process_time()
    final = finalise(best, dataset, weights={}, steps=1, refit=True, device="cpu")
    print(
        f"  the best, refitted and tested: {time.process_time() - started:.1f} s, "
        f"test {final.test[_METRIC.name]:.4f}; "
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB",
        flush=True,
    )


def training_free(bench: Bench) -> None:
    """The first trials of filter and of sparse EASE on Yelp2018, in CPU time."""
    for model in _DRAWS:
        # A process each, for its own peak of memory. Forked, since `__main__` runs on import.
        with ProcessPoolExecutor(1, get_context("fork")) as pool:
            pool.submit(_trials, model, "yelp2018").result()

"""Whole learning curves of random configurations, recorded once for `replay` to draw on."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.inputs import real
from search.space import Space
from trainables import runtime
from trainables.data.load import load
from trainables.data.source import NAMES, Source
from trainables.errors import DivergedError
from trainables.metrics import DEFAULTS
from trainables.models import find_model
from trainables.params import Choice, Domain, Value
from trainables.trainer import Recipe, Trainer


@dataclass(frozen=True)
class Table:
    model: str
    data: str
    configurations: int
    # No training gets more CPU time than this.
    seconds: float
    # It played no part in choosing the strategy or the portfolio.
    left_out: bool = False

    @property
    def space(self) -> Space:
        """The model's own, but with raw weights and a patience that keeps recording short."""
        patience = {"patience": 30} if self.model == "lightgcn" else {}
        return Space.build(find_model(self.model).Params, {"averaging": False, **patience})

    @property
    def name(self) -> str:
        return f"{self.model}-{Path(self.data).stem}"


TABLES = [
    Table("gcn", "cora", 80, 6),
    Table("lightgcn", "samples/filmtrust.txt", 70, 8),
    Table("lightgcn", "movielens-small-split", 60, 20),
    Table("ngcf", "samples/filmtrust.txt", 50, 8),
    Table("gcn", "samples/ca-grqc.txt", 50, 8, left_out=True),
]


def curves_of(table: Table, folder: Path) -> list[dict[str, Any]]:
    """The model's default and starts, then the random ones. What `folder` lacks is recorded."""
    kind = find_model(table.model)
    rng, domains = np.random.default_rng(0), table.space.domains
    whole = {name for name, field in kind.Params.model_fields.items() if field.annotation is int}
    drawn = [
        {name: _draw(domain, name in whole, rng) for name, domain in domains.items()}
        for _ in range(table.configurations)
    ]
    wanted = [*table.space.starts, *(table.space.starts[0] | one for one in drawn)]

    folder.mkdir(parents=True, exist_ok=True)
    file = folder / f"{table.name}.jsonl"
    rows = list(map(json.loads, file.read_text().splitlines())) if file.exists() else []
    known = {json.dumps(row["params"], sort_keys=True): row for row in rows}
    keys = [json.dumps(params, sort_keys=True) for params in wanted]
    if missing := [params for key, params in zip(keys, wanted, strict=True) if key not in known]:
        runtime.configure(1)
        location = table.data if table.data in NAMES else str(real(table.data))
        data = load(Source(location=location), kind.task)
        for params in missing:
            row = known[json.dumps(params, sort_keys=True)] = _record(table, params, data.training)
            with file.open("a") as lines:
                print(json.dumps(row), file=lines)
    return [known[key] for key in keys]


def _draw(domain: Domain, whole: bool, rng: np.random.Generator) -> Value:
    if isinstance(domain, Choice):
        return domain.values[rng.integers(len(domain.values))]
    if whole:
        return int(rng.integers(int(domain.low), int(domain.high) + 1))
    if domain.log:
        return float(np.exp(rng.uniform(*np.log([domain.low, domain.high]))))
    return float(rng.uniform(domain.low, domain.high))


def _record(table: Table, params: dict[str, Any], data: Any) -> dict[str, Any]:
    started, curve = time.process_time(), []
    metric = DEFAULTS[find_model(table.model).task]
    trainer = Trainer(Recipe(model=table.model, params=params, metric=metric, seed=0), data)
    try:
        for result in trainer.run(lambda: time.process_time() - started > table.seconds):
            curve.append((result.epoch, result.score, time.process_time() - started))
    except DivergedError:
        curve = [(1, 0.0, time.process_time() - started)]
    return {"params": params, "curve": curve}

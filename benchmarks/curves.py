"""Learning curves on the validation part, recorded once and kept in `.curves/`."""

import json
import os
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from benchmarks.inputs import real
from benchmarks.race import ROOT
from trainables import runtime
from trainables.data.dataset import Task, TrainingData
from trainables.data.load import load
from trainables.data.source import NAMES, Source
from trainables.errors import DivergedError
from trainables.evaluation.metrics import DEFAULTS
from trainables.models import find_model
from trainables.params import without_idle
from trainables.training.trainer import Curve, Recipe, Trainer

Point = dict[str, Any]


@dataclass(frozen=True)
class Subject:
    model: str
    data: str
    # No training gets more CPU time than this.
    seconds: float
    features: str | None = None

    @property
    def name(self) -> str:
        return f"{self.model}-{Path(self.data).stem}"

    def curves(self, points: Sequence[Point]) -> list[Curve]:
        """Those not yet kept are trained now, one on each core."""
        file = ROOT / ".curves" / f"{self.name}.jsonl"
        file.parent.mkdir(exist_ok=True)
        rows = map(json.loads, file.read_text().splitlines() if file.exists() else ())
        known = {self._key(row["params"]): row["curve"] for row in rows}
        missing = {key: point for point in points if (key := self._key(point)) not in known}
        with ProcessPoolExecutor(len(os.sched_getaffinity(0)), get_context("spawn")) as pool:
            begun = {key: pool.submit(self._train, point) for key, point in missing.items()}
            for key, future in begun.items():
                known[key] = future.result()
                with file.open("a") as lines:
                    print(json.dumps({"params": missing[key], "curve": known[key]}), file=lines)
        return [known[self._key(point)] for point in points]

    def _key(self, point: Point) -> str:
        params = find_model(self.model).Params
        return json.dumps(without_idle(params.parse(point).model_dump(), params.conditions()))

    def _train(self, point: Point) -> Curve:
        runtime.configure(1)
        task = find_model(self.model).task
        data = _read(self.data, self.features, task)
        started, curve = time.process_time(), []
        recipe = Recipe(model=self.model, params=point, metric=DEFAULTS[task], seed=0)
        try:
            trainer = Trainer(recipe, data)
            for result in trainer.run(lambda: time.process_time() - started > self.seconds):
                curve.append((result.epoch, result.score, time.process_time() - started))
        except DivergedError:
            curve = [(1, 0.0, time.process_time() - started)]
        return curve


def best_of(curve: Curve) -> float:
    return max(score for _, score, _ in curve)


@cache
def _read(data: str, features: str | None, task: Task) -> TrainingData:
    location = data if data in NAMES else str(real(data))
    return load(Source(location=location, features=features and str(real(features))), task).training

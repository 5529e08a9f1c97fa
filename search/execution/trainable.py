"""The Ray Tune trainable."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import ray
import torch
from ray import tune

from search.execution.executor import assigned_device
from search.execution.trial_loop import run_trial
from search.tuning.messages import TrialReport, TrialSpec
from trainables import runtime
from trainables.data.dataset import TrainingData

# The key of a result that holds the `TrialReport`. It is removed before users' callbacks run.
REPORT = "_report"


class ModelTrainable(tune.Trainable):
    """One actor runs many trials. Weights go back in its results, so no files are shared."""

    def setup(self, config: dict[str, Any], data: TrainingData | None = None) -> None:
        assert data is not None
        self.data, self.device = data, assigned_device()
        self.node = ray.get_runtime_context().get_node_id()
        self.gpus = list(map(str, ray.get_gpu_ids()))

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.config = new_config
        return True

    def assign(self, spec: TrialSpec) -> None:
        """Called before a trial's first step."""
        self.epoch, self.score = 0, math.nan
        self.reports = self.run(spec)
        runtime.configure(spec.threads)
        if self.device == "cuda":
            torch.cuda.empty_cache()  # other trials may share this GPU

    def run(self, spec: TrialSpec) -> Iterator[TrialReport]:
        return run_trial(spec, self.data, self.device)

    def step(self) -> dict[str, Any]:
        """Every result has the same keys, since a CSV logger takes its columns from the first."""
        report = replace(next(self.reports), node=self.node, gpus=self.gpus)
        if report.curve:
            self.epoch, self.score, _ = report.curve[-1]
        return {
            "epoch": self.epoch,
            "score": self.score,
            "best_score": report.best.score if report.best else math.nan,
            "error": report.error or "",
            REPORT: report,
        }

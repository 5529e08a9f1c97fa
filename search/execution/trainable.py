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

# These two keys carry a trial's work and its reports. They are removed before any callback runs.
SPEC, REPORT = "_spec", "_report"


class ModelTrainable(tune.Trainable):
    """One actor runs many trials. Weights go back in its results, so no files are shared."""

    def setup(self, config: dict[str, Any], data: TrainingData | None = None) -> None:
        assert data is not None
        self.data, self.device = data, assigned_device()
        self.node = ray.get_runtime_context().get_node_id()
        self.gpus = list(map(str, ray.get_gpu_ids()))
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        spec: TrialSpec = new_config.pop(SPEC)
        self.config, self.metric = new_config, spec.recipe.metric
        self.epoch, self.score = 0, math.nan
        self.reports = self.run(spec)
        runtime.configure(spec.threads)
        if self.device == "cuda":
            torch.cuda.empty_cache()  # other trials may share this GPU
        return True

    def run(self, spec: TrialSpec) -> Iterator[TrialReport]:
        return run_trial(spec, self.data, self.device)

    def step(self) -> dict[str, Any]:
        """Every result has the same keys, since a CSV logger takes its columns from the first."""
        report = replace(next(self.reports), node=self.node, gpus=self.gpus)
        if report.curve:
            self.epoch, self.score, _ = report.curve[-1]
        return {
            "epoch": self.epoch,
            self.metric: self.score,
            f"best_{self.metric}": report.best.score if report.best else math.nan,
            "error": report.error or "",
            REPORT: report,
        }

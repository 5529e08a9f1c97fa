"""The Ray Tune trainable: the train/validate loop, run in slices."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import ray
import torch
from ray import tune

from search.execution.executor import assigned_device
from search.execution.slices import train_in_slices
from search.execution.watchdog import failure_of
from search.tuning.messages import TrialReport, TrialSpec
from trainables.data.dataset import TrainingData

ASSIGNMENT, PROGRESS = "assignment", "progress"


class ModelTrainable(tune.Trainable):
    """One actor runs many trials. Results and weights go back by report: no files are shared."""

    def setup(self, config: dict[str, Any], data: TrainingData | None = None) -> None:
        assert data is not None
        self.data, self.device = data, assigned_device()
        self.node = ray.get_runtime_context().get_node_id()
        self.gpus = list(map(str, ray.get_gpu_ids()))
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.seconds = 0.0
        # Taken out, since Tune sends the config back with every result.
        job = new_config.pop(ASSIGNMENT)
        self.reports = self.train_in_slices(job) if job else iter([TrialReport(seconds=0)])
        self.config = new_config
        if self.device == "cuda":
            torch.cuda.empty_cache()  # other trials may share this GPU
        return True

    def train_in_slices(self, job: TrialSpec) -> Iterator[TrialReport]:
        return train_in_slices(job, self.data, self.device)

    def step(self) -> dict[str, Any]:
        resumed = time.perf_counter()
        try:
            progress = next(self.reports)
        except (Exception, SystemExit) as error:  # raised, it would cost the actor
            progress = TrialReport(seconds=0, error=failure_of(error))
        self.seconds += time.perf_counter() - resumed
        seconds = progress.seconds + self.seconds
        return {
            PROGRESS: replace(
                progress, seconds=seconds, device=self.device, node=self.node, gpus=self.gpus
            )
        }

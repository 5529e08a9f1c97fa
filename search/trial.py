"""The Ray Tune trainable: the train/validate loop, run in slices."""

import time
from collections.abc import Iterator
from typing import Any

import ray
import safetensors.torch
from ray import tune

from search.messages import Assignment, Progress
from search.record import Curve
from search.stopping import at_rung
from trainables import runtime
from trainables.data.parts import TrainingData
from trainables.errors import DivergedError
from trainables.trainer import Trainer

# A report costs milliseconds, so quick validations are sent together.
_SLICE_SECONDS = 1.0
PROGRESS = "progress"


class TrialRunner(tune.Trainable):
    """One actor runs many trials. Results and weights go back by report: no files are shared."""

    def setup(self, config: dict[str, Any], data: TrainingData | None = None) -> None:
        assert data is not None
        self.data = data
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.seconds = 0.0
        self.device = "cuda" if ray.get_gpu_ids() else "cpu"
        self.reports = self._train(new_config["assignment"])
        return True

    def step(self) -> dict[str, Any]:
        self.resumed = time.perf_counter()
        try:
            progress = next(self.reports)
        except Exception as error:  # raised, it would cost the actor and seconds to replace it
            kind = "" if isinstance(error, DivergedError) else f"{type(error).__name__}: "
            progress = self._progress(curve=[], error=f"{kind}{error}")
        return {PROGRESS: progress}

    def _train(self, job: Assignment) -> Iterator[Progress]:
        runtime.configure(job.threads)
        trainer = Trainer(job.recipe, self.data, self.device)
        latest = min(job.deadline, time.time() + job.allowance)

        def out_of_time() -> bool:
            own = job.budget.deadline(trainer.train_seconds, trainer.closing_seconds())
            return time.time() + trainer.validation_seconds() >= min(latest, own)

        curve: Curve = []
        sent_at, sent_step = time.time(), 0
        for count, result in enumerate(trainer.run(out_of_time), start=1):
            curve.append((result.epoch, result.score))
            if not (trainer.ended or at_rung(count) or time.time() - sent_at > _SLICE_SECONDS):
                continue
            best = trainer.best
            assert best is not None
            wanted = best.step > sent_step and best.score >= job.to_beat
            yield self._progress(
                curve=curve,
                best=best,
                weights=safetensors.torch.save(trainer.best_weights) if wanted else None,
                closing_seconds=trainer.closing_seconds(),
                validate_every=trainer.validate_every,
                ended=trainer.ended,
            )
            curve, sent_at, sent_step = [], time.time(), result.step

    def _progress(self, **fields: Any) -> Progress:
        self.seconds += time.perf_counter() - self.resumed
        return Progress(seconds=self.seconds, device=self.device, **fields)

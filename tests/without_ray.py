"""Stands in for Ray with one slot in this process, so that whole searches take a second."""

import os
import time
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from unittest import mock

from search.execution.executor import LocalExecutor
from search.execution.resources import Slot
from search.execution.trial_loop import run_trial


class OneWorker:
    executor = LocalExecutor("cpu")
    capacity = SimpleNamespace(
        slot=Slot(1, 0),
        slots_last_seen=1,
        count=lambda: 1,
        is_stranded=lambda: False,
        await_room=lambda give_up, slots: None,
    )

    def submit(self, job, data):
        result = job.run(data, "cpu")
        return SimpleNamespace(result=lambda seconds: result)

    def warm_up(self, give_up):
        pass

    def run_trials(self, scheduler, between, tune_callbacks):
        between()
        while not scheduler.why_not_more():
            number, spec = scheduler.start(1)
            reports = run_trial(spec, scheduler.config.dataset.training, "cpu")
            while not scheduler.is_over() and scheduler.report(number, next(reports)):
                pass
        scheduler.halt()


class TickingClock:
    """Each reading takes `tick` seconds, so a timed search is quick and the same every time."""

    def __init__(self, tick):
        self.now, self.tick = time.time() // 1, tick

    def __call__(self):
        self.now += self.tick
        return self.now


@contextmanager
def without_ray():
    with (
        mock.patch.dict(os.environ, RAY_ADDRESS=""),
        mock.patch("search.pipeline.connect", lambda *_: nullcontext(OneWorker())),
        mock.patch("search.execution.workers.fast_precision", lambda device: "float32"),
        # `search.train` would flush denormals and change the thread count for later tests.
        mock.patch("trainables.runtime.configure"),
    ):
        yield

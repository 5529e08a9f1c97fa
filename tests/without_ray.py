"""Stands in for Ray with one slot in this process, so that whole searches take a second."""

import os
import time
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from unittest import mock

from search.execution.executor import LocalExecutor
from search.execution.resources import Slot
from search.execution.slices import train_in_slices
from search.execution.watchdog import failure_of
from search.tuning.messages import TrialReport


class OneSlot:
    slot = Slot(1, 0)

    def __init__(self, *_):
        pass

    def count(self):
        return 1

    def is_stranded(self):
        return False

    def await_room(self, give_up):
        pass


def run_trials(scheduler, capacity, scratch, between):
    between()
    while not scheduler.why_not_more():
        number, job = scheduler.start(1)
        reports = train_in_slices(job, scheduler.config.dataset.training, "cpu")
        started = time.perf_counter()
        while not scheduler.is_over() and scheduler.report(number, _next(reports, started)):
            pass
    scheduler.halt()


def _next(reports, started):
    try:
        return replace(next(reports), seconds=time.perf_counter() - started)
    except (Exception, SystemExit) as error:
        return TrialReport(seconds=0, error=failure_of(error))


@contextmanager
def without_ray():
    stand_ins = {
        "search.execution.cluster.running_ray": lambda address: nullcontext(),
        "search.pipeline.Capacity": OneSlot,
        "search.execution.tune.tune_trials": run_trials,
        "search.pipeline.RayExecutor": lambda capacity: LocalExecutor("cpu"),
        "search.selection.baselines.submit": lambda job, data: job.run(data, "cpu"),
        "search.selection.baselines.collect": lambda result: result,
        "ray.wait": lambda tasks, timeout: (tasks, []),
        # It would flush denormals and change the thread count for the tests that follow.
        "trainables.runtime.configure": lambda threads: None,
    }
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, RAY_ADDRESS=""))
        for name, stand_in in stand_ins.items():
            stack.enter_context(mock.patch(name, stand_in))
        yield

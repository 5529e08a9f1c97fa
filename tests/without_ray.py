"""Stands in for Ray with one slot in this process, so that whole searches take a second."""

import os
import time
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from unittest import mock

from search.hangs import failure_of
from search.machines import Slot
from search.messages import Progress
from search.pool import Here
from search.slices import train_in_slices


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


def run_trials(director, capacity, scratch, between):
    between()
    while not director.why_not_more():
        number, job = director.start(1)
        reports = train_in_slices(job, director.plan.dataset.training, "cpu")
        started = time.perf_counter()
        while not director.is_over() and director.report(number, _next(reports, started)):
            pass
    director.halt()


def _next(reports, started):
    try:
        return replace(next(reports), seconds=time.perf_counter() - started)
    except (Exception, SystemExit) as error:
        return Progress(seconds=0, error=failure_of(error))


@contextmanager
def without_ray():
    stand_ins = {
        "search.cluster.running_ray": lambda address: nullcontext(),
        "search.searching.Capacity": OneSlot,
        "search.tuning.tune_trials": run_trials,
        "search.searching.Tasks": lambda capacity: Here("cpu"),
        "search.baselines.submit": lambda job, data: job.run(data, "cpu"),
        "search.baselines.collect": lambda result: result,
        "ray.wait": lambda tasks, timeout: (tasks, []),
        # It would flush denormals and change the thread count for the tests that follow.
        "trainables.runtime.configure": lambda threads: None,
    }
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, RAY_ADDRESS=""))
        for name, stand_in in stand_ins.items():
            stack.enter_context(mock.patch(name, stand_in))
        yield

"""What one driver can keep busy: real Ray and Tune, with trials that sleep instead of computing."""

import math
import random
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import mean
from threading import Event
from typing import Any
from unittest import mock

from benchmarks.race import Bench

SLOTS, SLEEP_SECONDS, ROUNDS = 32, 5.0, 8
HISTORIES = (100, 2000)


def _director(bench: Bench, trials: int) -> Any:
    from search.config.budget import Budget
    from search.config.build import build_config
    from search.results.trials_csv import TrialTable
    from search.storage.folder import Folder
    from search.storage.study import Study
    from search.tuning.scheduler import Scheduler

    plan, _ = build_config("lightgcn", "sample", {})
    folder = Folder(Path(tempfile.mkdtemp(dir=bench.scratch)))
    (folder.path / "state").mkdir()
    budget = Budget(trials=trials, start=time.time())
    scheduler = Scheduler(plan, ["lightgcn"], folder, Study(folder.journal), budget, Event())
    table = TrialTable(folder.path / "trials.csv", plan)
    scheduler.on_finish = lambda record: table.add([record])
    return scheduler


def _reports(seconds: float) -> Iterator[Any]:
    """A report a second, as a real trial sends; each has a better score than the last."""
    from search.tuning.messages import TrialReport
    from trainables.training.trainer import Validation

    count, level = max(1, math.ceil(seconds)), random.random()
    for step in range(1, count + 1):
        time.sleep(seconds / count)
        score = level * (step / count) ** 4
        yield TrialReport(
            curve=[(step, score, step)],
            offset=step - 1,
            best=Validation(epoch=step, step=step, score=score, scores={}, train_seconds=step),
            weights=b"weights",
            seconds=0,
            ended="epochs" if step == count else None,
        )


def _suggesting(bench: Bench) -> None:
    scheduler, times = _director(bench, max(HISTORIES)), []
    for _ in range(max(HISTORIES)):
        started = time.perf_counter()
        number, _ = scheduler.start(1)
        suggested = time.perf_counter()
        scheduler.report(number, next(_reports(0)))
        times.append((suggested - started, time.perf_counter() - suggested))
    for count in HISTORIES:
        # TPE's memory is trimmed every 100 trials, so the later figure spans one such cycle.
        suggest, record = map(mean, zip(*times[max(count - 100, 80) : count], strict=True))
        print(f"at {count} trials: suggest {1e3 * suggest:.1f} ms, record {1e3 * record:.1f} ms")


def _sleeping(bench: Bench) -> None:
    from search.execution import cluster
    from search.execution.capacity import Capacity
    from search.execution.resources import Machines
    from search.execution.trainable import ModelTrainable
    from search.execution.tune import tune_trials

    class Sleeper(ModelTrainable):
        def train_in_slices(self, job: Any) -> Iterator[Any]:
            return _reports(SLEEP_SECONDS * random.uniform(0.5, 1.5))

    scheduler, spans = _director(bench, 10**6), []
    record_it, window = scheduler.on_finish, []

    def on_finish(record: Any) -> None:
        record_it(record)
        spans.append((time.time() - record.seconds, time.time()))

    def between() -> None:
        """The window opens when all workers are up: here they share two cores to import torch."""
        now = time.time(), time.process_time()
        if not window and len(scheduler.running) == SLOTS:
            window.append(now)
        elif len(window) == 1 and now[0] > window[0][0] + ROUNDS * SLEEP_SECONDS:
            window.append(now)
            scheduler.budget = replace(scheduler.budget, trials=len(scheduler.study.trials))

    scheduler.on_finish = on_finish
    with (
        mock.patch.object(cluster, "local_resources", lambda: {"CPU": SLOTS, "GPU": 0}),
        cluster.running_ray(None) as scratch,
    ):
        tune_trials(scheduler, Capacity(Machines(), 0), scratch, between, Sleeper)
    (opened, cpu_before), (closed, cpu_after) = window
    busy = sum(max(0, min(end, closed) - max(start, opened)) for start, end in spans)
    ended = sum(opened < end <= closed for _, end in spans)
    usual, busy = busy / ended, busy / SLOTS / (closed - opened)
    print(
        f"{SLOTS} slots, trials of {usual:.1f} s: {busy:.1%} busy "
        f"over {ended} trials; driver CPU {1e3 * (cpu_after - cpu_before) / ended:.0f} ms a trial, "
        "its reports included",
        flush=True,
    )


def driver(bench: Bench) -> None:
    """The time to suggest and record a trial, and how busy 32 sleeping slots are kept."""
    _suggesting(bench)
    _sleeping(bench)

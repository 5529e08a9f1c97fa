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
    from search.config.build import make_plan
    from search.results.trials_csv import TrialTable
    from search.storage.folder import Folder
    from search.storage.study import Study
    from search.tuning.scheduler import Director

    plan, _ = make_plan("lightgcn", "sample", {})
    folder = Folder(Path(tempfile.mkdtemp(dir=bench.scratch)))
    (folder.path / "state").mkdir()
    budget = Budget(trials=trials, start=time.time())
    director = Director(plan, ["lightgcn"], folder, Study(folder.journal), budget, Event())
    table = TrialTable(folder.path / "trials.csv", plan)
    director.on_finish = lambda record: table.add([record])
    return director


def _reports(seconds: float) -> Iterator[Any]:
    """A report a second, as a real trial sends; each has a better score than the last."""
    from search.tuning.messages import Progress
    from trainables.training.trainer import Validation

    count, level = max(1, math.ceil(seconds)), random.random()
    for step in range(1, count + 1):
        time.sleep(seconds / count)
        score = level * (step / count) ** 4
        yield Progress(
            curve=[(step, score, step)],
            offset=step - 1,
            best=Validation(epoch=step, step=step, score=score, scores={}, train_seconds=step),
            weights=b"weights",
            seconds=0,
            ended="epochs" if step == count else None,
        )


def _suggesting(bench: Bench) -> None:
    director, times = _director(bench, max(HISTORIES)), []
    for _ in range(max(HISTORIES)):
        started = time.perf_counter()
        number, _ = director.start(1)
        suggested = time.perf_counter()
        director.report(number, next(_reports(0)))
        times.append((suggested - started, time.perf_counter() - suggested))
    for count in HISTORIES:
        # TPE's memory is trimmed every 100 trials, so the later figure spans one such cycle.
        suggest, record = map(mean, zip(*times[max(count - 100, 80) : count], strict=True))
        print(f"at {count} trials: suggest {1e3 * suggest:.1f} ms, record {1e3 * record:.1f} ms")


def _sleeping(bench: Bench) -> None:
    from search.execution import cluster
    from search.execution.capacity import Capacity
    from search.execution.resources import Machines
    from search.execution.trainable import TrialRunner
    from search.execution.tune import tune_trials

    class Sleeper(TrialRunner):
        def train_in_slices(self, job: Any) -> Iterator[Any]:
            return _reports(SLEEP_SECONDS * random.uniform(0.5, 1.5))

    director, spans = _director(bench, 10**6), []
    record_it, window = director.on_finish, []

    def on_finish(record: Any) -> None:
        record_it(record)
        spans.append((time.time() - record.seconds, time.time()))

    def between() -> None:
        """The window opens when all workers are up: here they share two cores to import torch."""
        now = time.time(), time.process_time()
        if not window and len(director.running) == SLOTS:
            window.append(now)
        elif len(window) == 1 and now[0] > window[0][0] + ROUNDS * SLEEP_SECONDS:
            window.append(now)
            director.budget = replace(director.budget, trials=len(director.study.records))

    director.on_finish = on_finish
    with (
        mock.patch.object(cluster, "local_resources", lambda: {"CPU": SLOTS, "GPU": 0}),
        cluster.running_ray(None) as scratch,
    ):
        tune_trials(director, Capacity(Machines(), 0), scratch, between, Sleeper)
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

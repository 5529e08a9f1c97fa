"""What one driver can keep busy: real Ray and Tune, with trials that sleep instead of computing."""

import math
import random
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from threading import Event
from typing import Any
from unittest import mock

from benchmarks.race import Bench
from search.config.budget import Budget
from search.config.build import build_config
from search.execution import cluster, embedded_ray
from search.execution.capacity import Capacity
from search.execution.resources import Demand, Machines
from search.execution.trainable import ModelTrainable
from search.execution.tune import tune_trials
from search.results.trials_csv import TrialsCsv
from search.storage.folder import Folder
from search.storage.store import Store
from search.storage.study import Study, quiet_optuna
from search.storage.trial import Trial
from search.tuning.callbacks import Callback, Callbacks
from search.tuning.messages import TrialReport
from search.tuning.scheduler import Scheduler
from trainables.training.trainer import Validation

SLOTS, SLEEP_SECONDS, ROUNDS = 32, 5.0, 8
HISTORIES = (100, 2000)
# Long enough that no trial meets its end.
_BUDGET_SECONDS = 600


def _scheduler(bench: Bench, interrupted: Event, *callbacks: Callback) -> Scheduler:
    config, _ = build_config("lightgcn", "sample", {})
    folder = Folder(Path(tempfile.mkdtemp(dir=bench.scratch)))
    (folder.path / "state").mkdir()
    return Scheduler(
        config,
        {"lightgcn": config.models["lightgcn"].space},
        Store(folder, Study(folder.journal), ""),
        Budget(start=time.time(), seconds=_BUDGET_SECONDS),
        interrupted=interrupted,
        reserve=lambda leaderboard, budget: 0,
        callback=Callbacks([TrialsCsv(folder.path / "trials.csv", config, []), *callbacks]),
    )


def _reports(seconds: float) -> Iterator[TrialReport]:
    """A report a second, as a real trial sends; each has a better score than the last."""
    count, level = max(1, math.ceil(seconds)), random.random()
    for step in range(1, count + 1):
        time.sleep(seconds / count)
        score = level * (step / count) ** 4
        yield TrialReport(
            curve=[(step, score, step)],
            offset=step - 1,
            best=Validation(epoch=step, step=step, score=score, scores={}, train_seconds=step),
            weights=b"weights",
            seconds=step * seconds / count,  # waiting for the driver is not work
            step_seconds=0.1,
            ended="epochs" if step == count else None,
        )


def _suggesting(bench: Bench) -> None:
    scheduler, times = _scheduler(bench, Event()), []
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


class _Meter(Callback):
    """Its window opens when all workers are up: here they share a few cores to import torch."""

    def __init__(self) -> None:
        self.done, self.working = Event(), set[int]()
        self.spans: list[tuple[float, float]] = []
        self.window: list[tuple[float, float]] = []

    def on_validation(self, trial: Trial, epoch: int, score: float) -> None:
        self.working.add(trial.number)

    def on_trial_end(self, trial: Trial) -> None:
        self.working.discard(trial.number)
        self.spans.append((time.time() - trial.seconds, time.time()))

    def look(self, scheduler: Scheduler) -> None:
        now, window = (time.time(), time.process_time()), self.window
        if not window:
            # A trial reports within a second, so one that is older and silent has no worker yet.
            newest = len(scheduler.study.trials) - SLOTS
            waiting = (n for n in scheduler.running if n not in self.working and n < newest)
            if len(scheduler.running) == SLOTS and newest > SLOTS and not any(waiting):
                window.append(now)
        elif len(window) == 1 and now[0] > window[0][0] + ROUNDS * SLEEP_SECONDS:
            window.append(now)
        elif now[0] > window[0][0] + (ROUNDS + 2) * SLEEP_SECONDS:  # the window's trials have ended
            self.done.set()


def _sleeping(bench: Bench) -> None:
    class Sleeper(ModelTrainable):
        def run(self, spec: Any) -> Iterator[TrialReport]:
            return _reports(SLEEP_SECONDS * random.uniform(0.5, 1.5))

    meter = _Meter()
    scheduler = _scheduler(bench, meter.done, meter)
    with (
        mock.patch.object(embedded_ray, "local_resources", lambda: {"CPU": SLOTS, "GPU": 0}),
        cluster.running_ray(None) as scratch,
        embedded_ray.ready_workers(),
    ):
        capacity = Capacity(Machines(), Demand())
        tune_trials(scheduler, capacity, scratch, lambda: meter.look(scheduler), (), Sleeper)
    (opened, cpu_before), (closed, cpu_after) = meter.window
    busy = sum(max(0, min(end, closed) - max(start, opened)) for start, end in meter.spans)
    ended = sum(opened < end <= closed for _, end in meter.spans)
    usual, busy = busy / ended, busy / SLOTS / (closed - opened)
    print(
        f"{SLOTS} slots, trials of {usual:.1f} s: {busy:.1%} busy "
        f"over {ended} trials; driver CPU {1e3 * (cpu_after - cpu_before) / ended:.0f} ms a trial, "
        "its reports included",
        flush=True,
    )


def driver(bench: Bench) -> None:
    """The time to suggest and record a trial, and how busy 32 sleeping slots are kept."""
    with quiet_optuna():
        _suggesting(bench)
        _sleeping(bench)

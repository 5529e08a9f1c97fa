"""Jobs outside the study, run as Ray tasks or in this process."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import ray

from search.execution.capacity import Capacity
from search.execution.watchdog import failure_of
from trainables import runtime
from trainables.gpus import warm_up


@dataclass(frozen=True)
class Failure:
    reason: str


@dataclass(frozen=True)
class Job[Value]:
    # Takes the data and the device.
    work: Callable[[Any, str], Value]
    threads: int = 1

    def run(self, data: Any, device: str) -> Value | Failure:
        try:
            return self.work(data, device)
        except (Exception, SystemExit) as error:
            return Failure(failure_of(error))

    def run_on_worker(self, data: Any, device: str | None = None) -> Value | Failure:
        """In a process that is ours to set up."""
        runtime.configure(self.threads)
        result = self.run(data, device or assigned_device())
        runtime.release_memory()  # this process may now wait, idle, beside the trials
        return result


def assigned_device() -> str:
    """Ray shows a worker its own GPU alone, but one that was given none may see them all."""
    device = runtime.device_like("cuda" if ray.get_gpu_ids() else "cpu")
    warm_up(device)
    return device


class Executor(Protocol):
    def run[Key, Value](
        self, jobs: Mapping[Key, Job[Value]], data: Any, stop: Callable[[], bool]
    ) -> Iterator[tuple[Key, Value | Failure]]:
        """Start the jobs in order, and yield each as it ends. Once `stop`, the rest are dropped."""


@dataclass(frozen=True)
class LocalExecutor:
    device: str

    def run[Key, Value](
        self, jobs: Mapping[Key, Job[Value]], data: Any, stop: Callable[[], bool]
    ) -> Iterator[tuple[Key, Value | Failure]]:
        for key, job in jobs.items():
            if stop():
                return
            with runtime.borrowed(job.threads):
                result = job.run(data, self.device)
            yield key, result


@dataclass(frozen=True)
class RayExecutor:
    capacity: Capacity

    def run[Key, Value](
        self, jobs: Mapping[Key, Job[Value]], data: Any, stop: Callable[[], bool]
    ) -> Iterator[tuple[Key, Value | Failure]]:
        queue, shared, slot = list(jobs), ray.put(data) if jobs else None, self.capacity.slot
        running: dict[Any, Key] = {}
        try:
            while (queue or running) and not (stop() or self.capacity.is_stranded()):
                while queue and len(running) < self.capacity.wanted():
                    key = queue.pop(0)
                    running[_submit(jobs[key], shared, slot.cpus, slot.gpus)] = key
                for task in ray.wait(list(running), timeout=0.1)[0]:
                    yield running.pop(task), _collect(task)
        finally:
            for task in running:
                ray.cancel(task, force=True)


class BackgroundTask[Value]:
    """A job on one core of the cluster, beside whatever else runs there."""

    def __init__(self, job: Job[Value], data: Any, cpus: int) -> None:
        self._task = _submit(job, data, cpus, 0)

    def result(self, wait_seconds: float) -> Value | Failure | None:
        """None while it runs."""
        return _collect(self._task) if ray.wait([self._task], timeout=wait_seconds)[0] else None

    def cancel(self) -> None:
        ray.cancel(self._task, force=True)


def _submit(job: Job[Any], data: Any, cpus: int, gpus: float) -> Any:
    """Ray runs it again if its worker is lost."""
    return ray.remote(num_cpus=cpus, num_gpus=gpus)(Job.run_on_worker).remote(job, data)


def _collect(task: Any) -> Any:
    try:
        return ray.get(task)
    except ray.exceptions.RayError as error:
        return Failure(last_line(error))


def last_line(error: object) -> str:
    """Ray's errors end with their cause."""
    return str(error).strip().rpartition("\n")[2]

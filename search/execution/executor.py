"""Jobs outside the study, run as Ray tasks or in this process."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import ray

from search.execution.watchdog import failure_of
from trainables import runtime

if TYPE_CHECKING:
    from search.execution.capacity import Capacity

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


@dataclass(frozen=True)
class Failure:
    reason: str


@dataclass(frozen=True)
class Job(Generic[Value]):
    # Takes the data and the device.
    work: Callable[[Any, str], Value]
    threads: int = 1

    def run(self, data: Any, device: str | None = None) -> Value | Failure:
        try:
            runtime.configure(self.threads)
            return self.work(data, device or assigned_device())
        except (Exception, SystemExit) as error:
            return Failure(failure_of(error))


def assigned_device() -> str:
    """Ray shows a worker its own GPU alone, but one that was given none may see them all."""
    return runtime.device_like("cuda" if ray.get_gpu_ids() else "cpu")


class Executor(Protocol):
    def run(
        self, jobs: Mapping[Key, Job[Value]], data: Any, stop: Callable[[], bool]
    ) -> Iterator[tuple[Key, Value | Failure]]:
        """Start the jobs in order, and yield each as it ends. Once `stop`, the rest are dropped."""


@dataclass(frozen=True)
class LocalExecutor:
    device: str

    def run(
        self, jobs: Mapping[Key, Job[Value]], data: Any, stop: Callable[[], bool]
    ) -> Iterator[tuple[Key, Value | Failure]]:
        for key, job in jobs.items():
            if stop():
                return
            with runtime.restored():
                result = job.run(data, self.device)
            yield key, result


@dataclass(frozen=True)
class RayExecutor:
    capacity: "Capacity"

    def run(
        self, jobs: Mapping[Key, Job[Value]], data: Any, stop: Callable[[], bool]
    ) -> Iterator[tuple[Key, Value | Failure]]:
        queue, shared, slot = list(jobs), ray.put(data) if jobs else None, self.capacity.slot
        running: dict[Any, Key] = {}
        try:
            while (queue or running) and not (stop() or self.capacity.is_stranded()):
                while queue and len(running) < self.capacity.wanted():
                    key = queue.pop(0)
                    running[submit(jobs[key], shared, slot.cpus, slot.gpus)] = key
                for task in ray.wait(list(running), timeout=0.1)[0]:
                    yield running.pop(task), collect(task)
        finally:
            for task in running:
                ray.cancel(task, force=True)


def submit(job: Job[Any], data: Any, cpus: int = 1, gpus: float = 0) -> Any:
    """Ray runs it again if its worker is lost."""
    return ray.remote(num_cpus=cpus, num_gpus=gpus)(Job.run).remote(job, data)


def collect(task: Any) -> Any:
    try:
        return ray.get(task)
    except ray.exceptions.RayError as error:
        return Failure(last_line(error))


def last_line(error: object) -> str:
    """Ray's errors end with their cause."""
    return str(error).strip().rpartition("\n")[2]

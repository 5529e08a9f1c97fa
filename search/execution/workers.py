"""All that the rest of a search asks of Ray."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from search.config.options import Options
from search.execution import embedded_ray
from search.execution.capacity import Capacity
from search.execution.cluster import find_address, running_ray
from search.execution.embedded_ray import local_resources, require_tested_version
from search.execution.executor import BackgroundTask, Executor, Job, RayExecutor
from search.execution.resources import Demand, Machines
from search.tuning.scheduler import Scheduler
from trainables.errors import InputError
from trainables.gpus import find_gpus
from trainables.log import log
from trainables.runtime import device_like, fast_precision


class Workers:
    def __init__(self, capacity: Capacity, scratch: str) -> None:
        self.capacity, self._scratch = capacity, scratch
        self._tune_state: object = None

    @property
    def executor(self) -> Executor:
        return RayExecutor(self.capacity)

    def submit[Value](self, job: Job[Value], data: Any) -> BackgroundTask[Value]:
        # A trial of several cores would otherwise wait for all of that job, with the others idle.
        return BackgroundTask(job, data, cpus=int(self.capacity.slot.cpus == 1))

    def warm_up(self, give_up: Callable[[], bool]) -> None:
        """Return once Tune is imported and a worker is up: seconds that differ between searches."""
        task = self.submit(Job(lambda data, device: True), None)
        import search.execution.tune  # noqa: F401

        while not task.result(0.1):
            if give_up() or self.capacity.is_stranded():
                return task.cancel()
        return None

    def run_trials(
        self, scheduler: Scheduler, between: Callable[[], None], tune_callbacks: Sequence[Any]
    ) -> None:
        from search.execution.tune import tune_trials  # imported late: it takes a second

        with nullcontext() if self.capacity.machines.address else embedded_ray.ready_workers():
            self._tune_state = tune_trials(
                scheduler, self.capacity, self._scratch, between, tune_callbacks
            )


def find_machines(options: Options) -> Machines:
    """Refuses, before Ray starts, a trial that this machine could never run."""
    machines = Machines(
        address=find_address(options.get("address")),
        cpus_per_trial=options.get("cpus_per_trial"),
        gpus_per_trial=options.get("gpus_per_trial"),
    )
    if machines.address:
        return machines
    require_tested_version()
    for note in find_gpus().notes:
        log.info(note)
    have = [local_resources()]
    if not (slot := machines.slot(have, Demand())).count(have):
        raise InputError(slot.refusal("this machine has", have))
    precision = fast_precision(device_like("cuda" if slot.gpus else "cpu"))
    return replace(machines, gpu_memory=find_gpus().memory, precision=precision)


@contextmanager
def connect(machines: Machines, demand: Demand) -> Iterator[Workers]:
    with running_ray(machines.address) as scratch:
        workers = Workers(Capacity(machines, demand), scratch)  # held until Ray is shut down
        yield workers

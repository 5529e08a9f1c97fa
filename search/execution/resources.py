"""Sharing out cores and GPUs."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Node = dict[str, float]
# A small trial spends its time launching kernels, and leaves most of a GPU idle.
_SMALL_BYTES, _SMALL_GPU_SHARE = 10**9, 0.25


@dataclass(frozen=True)
class Slot:
    """What one trial gets."""

    cpus: int
    gpus: float

    def count(self, nodes: Iterable[Node]) -> int:
        """How many trials fit on these nodes. A trial spans neither nodes nor GPUs."""
        total = 0
        for node in nodes:
            by_gpu = node.get("GPU", 0) * int(1 / self.gpus) if self.gpus else math.inf
            total += int(min(node.get("CPU", 0) // self.cpus, by_gpu))
        return total

    def __str__(self) -> str:
        gpus = f" and {self.gpus:g} GPU" if self.gpus else ""
        return f"{self.cpus} core{'s' * (self.cpus > 1)}{gpus}"

    def refusal(self, where: str, nodes: Sequence[Node]) -> str:
        sizes = sorted({(node.get("CPU", 0), node.get("GPU", 0)) for node in nodes}, reverse=True)
        have = " or ".join(f"{cpus:g} cores and {gpus:g} GPUs" for cpus, gpus in sizes)
        return f"a trial asks for {self}, but {where} {have}"


@dataclass(frozen=True, kw_only=True)
class Machines:
    """Where the user wants trials to run. None leaves the choice to us."""

    address: str | None = None
    cpus_per_trial: int | None = None
    gpus_per_trial: float | None = None

    def slot(self, nodes: Iterable[Node], trial_memory: float = math.inf) -> Slot:
        """By default a trial takes one core and, where there are GPUs, one or a share of one."""
        cpus, gpus = self.cpus_per_trial or 1, self.gpus_per_trial
        if gpus is None:
            share = _SMALL_GPU_SHARE if trial_memory <= _SMALL_BYTES else 1
            gpus = share if Slot(cpus, share).count(nodes) else 0
        return Slot(cpus, gpus)

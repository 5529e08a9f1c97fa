"""Sharing out cores and GPUs."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Node = dict[str, float]
# A small trial spends its time launching kernels, so several share a GPU where its memory allows.
_MOST_ON_A_GPU = 4
# Each process has a CUDA context, and PyTorch's allocator holds more than the tensors need.
_CONTEXT_BYTES, _MEMORY_SLACK = 5e8, 1.5
# Ray does not report the memory of a cluster's GPUs. Few have less than a T4.
_USUAL_GPU_BYTES = 15e9


@dataclass(frozen=True, kw_only=True)
class Demand:
    """What a search's trials need."""

    # About how many bytes the largest needs.
    memory: float = math.inf
    # How many of them this machine's memory holds.
    most_on_cpus: float = math.inf
    # False if all its models compute on the CPU whatever they are given.
    uses_gpus: bool = True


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
    # Of this machine's smallest GPU, where trials run here.
    gpu_memory: float | None = None
    # The fastest to train in. A cluster's hardware is not known before its nodes come.
    precision: str = "float32"

    def slot(self, nodes: Sequence[Node], demand: Demand) -> Slot:
        """By default a trial takes one core and, where there are GPUs, one or a share of one.

        Where memory holds fewer trials than there are cores, those trials share out the cores.
        """
        cpus, gpus = self.cpus_per_trial or 1, self.gpus_per_trial
        if gpus is None:
            needed = _MEMORY_SLACK * demand.memory + _CONTEXT_BYTES
            fitting = (self.gpu_memory or _USUAL_GPU_BYTES) / needed
            share = next(1 / n for n in (_MOST_ON_A_GPU, 2, 1) if n <= max(1, fitting))
            gpus = share if demand.uses_gpus and Slot(cpus, share).count(nodes) else 0
        if not (gpus or self.cpus_per_trial):
            cores = sum(node.get("CPU", 0) for node in nodes)
            cpus = max(1, int(cores // demand.most_on_cpus))
        return Slot(cpus, gpus)

    @property
    def known_to_have_gpus(self) -> bool:
        return bool(self.gpu_memory if self.gpus_per_trial is None else self.gpus_per_trial)

"""Start a Ray that stays on this machine, or join a cluster; and share out its cores and GPUs."""

import logging
import math
import os
import secrets
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock

from search.janitor import janitor
from trainables.errors import InputError, SearchError

# Ray reads most of these when it is imported, so this module imports it late.
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, do not upload the working folder
    "RAY_AIR_NEW_OUTPUT": "0",  # the new reporter prints a banner whatever the verbosity
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": str(10**6),  # our searcher sets the limit
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),  # the journal is the state, not Tune's snapshots
}
_EMBEDDED = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this means loopback only
    "RAY_AUTH_MODE": "token",
}
# A small trial spends its time launching kernels, and leaves most of a GPU idle.
_SMALL_GPU_SHARE = 0.25


@dataclass(frozen=True, kw_only=True)
class Machines:
    """Where the user wants trials to run. None leaves the choice to us."""

    address: str | None = None
    cpus_per_trial: int | None = None
    gpus_per_trial: float | None = None

    def slot(self, nodes: Iterable[dict[str, float]], *, small: bool = False) -> "Slot":
        """By default a trial takes one core and, where there are GPUs, one or a share of one."""
        gpus = self.gpus_per_trial
        if gpus is None:
            gpus = (_SMALL_GPU_SHARE if small else 1) * any(node.get("GPU") for node in nodes)
        return Slot(self.cpus_per_trial or 1, gpus)


@dataclass(frozen=True)
class Slot:
    """What one trial gets."""

    cpus: int
    gpus: float

    def count(self, nodes: Iterable[dict[str, float]]) -> int:
        """How many trials fit on these nodes. A trial spans neither nodes nor GPUs."""
        total = 0
        for node in nodes:
            by_gpu = node.get("GPU", 0) * int(1 / self.gpus) if self.gpus else math.inf
            total += int(min(node.get("CPU", 0) // self.cpus, by_gpu))
        return total

    def __str__(self) -> str:
        gpus = f" and {self.gpus:g} GPU" if self.gpus else ""
        return f"{self.cpus} core{'s' * (self.cpus > 1)}{gpus}"


def live_nodes() -> list[dict[str, float]]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def check_local(machines: Machines) -> None:
    """Refuse, before Ray starts, a trial that this machine could never run."""
    prepare(None)
    have = _local_resources()
    if not (slot := machines.slot([have])).count([have]):
        raise InputError(
            f"a trial asks for {slot}, "
            f"but this machine has {have['CPU']:g} cores and {have['GPU']:g} GPUs"
        )


@contextmanager
def running_ray(address: str | None) -> Iterator[str]:
    """The cluster at `address`, or else a Ray of our own. Yields a scratch folder."""
    prepare(address)
    import ray

    with (
        warnings.catch_warnings(action="ignore"),
        mock.patch("ray._private.utils.set_sigterm_handler"),  # ours stays
        janitor() as (scratch, mark),
        ExitStack() as stack,
    ):
        stack.callback(ray.shutdown)
        stack.callback(mark)
        options = _joining() if address else stack.enter_context(_embedding(scratch))
        try:
            ray.init(
                address or "local", logging_level=logging.CRITICAL, log_to_driver=False, **options
            )
        except ConnectionError as error:
            raise SearchError(f"cannot reach Ray at {address}: {error}") from None
        mark()
        yield scratch


def prepare(address: str | None) -> None:
    """Set Ray's environment. It is an error to have imported Ray without it."""
    wanted = _QUIET if address else _QUIET | _EMBEDDED
    if "ray" in sys.modules and any(os.environ.get(k) != v for k, v in wanted.items()):
        raise RuntimeError("Ray was imported before graphtune could confine it to this machine")
    if not address and "ray" not in sys.modules:
        # A token of our own, so that none is written to the home folder.
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    os.environ.update(wanted)


def _joining() -> dict[str, Any]:
    return {"runtime_env": {"py_modules": [sys.modules["search"], sys.modules["trainables"]]}}


@contextmanager
def _embedding(scratch: str) -> Iterator[dict[str, Any]]:
    """Yields the options of `ray.init`, with the parts of Ray that have no setting switched off."""
    from ray._private.accelerators import tpu
    from ray._private.node import Node

    have = _local_resources()
    with (
        # The dashboard process, even when switched off, asks the cloud metadata addresses which
        # cloud this is; so does the TPU probe.
        mock.patch.object(Node, "start_api_server"),
        mock.patch.object(tpu, "_get_tpu_metadata", return_value=None),
        # Nothing here autoscales or shows workers' logs: two processes fewer to start.
        mock.patch.object(Node, "start_monitor"),
        mock.patch.object(Node, "start_log_monitor"),
    ):
        yield {
            "num_cpus": int(have["CPU"]),
            "num_gpus": int(have["GPU"]),
            "include_dashboard": False,
            "_temp_dir": scratch,
            "_system_config": {"preload_python_modules": ["search.trial"]},
        }


def _local_resources() -> dict[str, float]:
    import torch
    from ray._private.utils import get_num_cpus

    # Ray's count respects a container's quota; it overlooks `taskset` and batch schedulers.
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else math.inf
    cpus = max(1, min(get_num_cpus(override_docker_cpu_warning=True), allowed))
    return {"CPU": cpus, "GPU": torch.cuda.device_count()}

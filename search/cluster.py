"""Start a Ray that stays on this machine, or join a cluster; and share out its cores and GPUs."""

import logging
import os
import secrets
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from unittest import mock

import psutil

from trainables.errors import InputError

# Ray reads most of these when it is imported, so this module imports it late.
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, do not upload the working folder
    "RAY_AIR_NEW_OUTPUT": "0",  # the new reporter prints a banner whatever the verbosity
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),  # the journal is the state, not Tune's snapshots
}
_EMBEDDED = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this means loopback only
    "RAY_AUTH_MODE": "token",
    # Ray's two agents then end with their parent, even after `kill -9`.
    "RAY_enable_pipe_based_agent_to_parent_health_check": "1",
}


@dataclass(frozen=True)
class Slots:
    """What one trial gets, and how many trials run at once."""

    cpus: int
    gpus: float
    count: int

    def __str__(self) -> str:
        gpus = f" and {self.gpus:g} GPU" if self.gpus else ""
        return f"{self.count} at a time, each with {self.cpus} core{'s' * (self.cpus > 1)}{gpus}"


def share_out(total: dict[str, float], cpus: int | None, gpus: float | None) -> Slots:
    """By default a trial takes one core and, where there are GPUs, one of those."""
    have_cpus, have_gpus = total.get("CPU", 0), total.get("GPU", 0)
    cpus = cpus or 1
    gpus = min(have_gpus, 1) if gpus is None else gpus
    by_gpu = have_gpus * int(1 / gpus) if 0 < gpus < 1 else have_gpus // gpus if gpus else have_cpus
    return Slots(cpus, gpus, int(min(have_cpus // cpus, by_gpu)))


def check_local(cpus: int | None, gpus: float | None) -> None:
    """Refuse, before Ray starts, a trial that this machine could never run."""
    import torch

    have = {"CPU": _local_cpus(), "GPU": float(torch.cuda.device_count())}
    if not (slots := share_out(have, cpus, gpus)).count:
        raise InputError(
            f"a trial asks for {slots.cpus} cores and {slots.gpus:g} GPUs, "
            f"but this machine has {have['CPU']:g} and {have['GPU']:g}"
        )


@contextmanager
def running_ray(address: str | None) -> Iterator[dict[str, float]]:
    """The cluster at `address`, or else a Ray of our own. Yields its resources."""
    prepare(address)
    import ray

    quiet: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
    with warnings.catch_warnings(action="ignore"), ExitStack() as stack:
        stack.enter_context(mock.patch("ray._private.utils.set_sigterm_handler"))  # ours stays
        if address:
            import search
            import trainables

            stack.callback(ray.shutdown)
            ray.init(address, runtime_env={"py_modules": [search, trainables]}, **quiet)
        else:
            stack.enter_context(_embedded(quiet))
        yield ray.cluster_resources()


def prepare(address: str | None) -> None:
    """Set Ray's environment. It is an error to have imported Ray without it."""
    wanted = _QUIET if address else _QUIET | _EMBEDDED
    if "ray" in sys.modules and any(os.environ.get(k) != v for k, v in wanted.items()):
        raise RuntimeError("Ray was imported before graphtune could confine it to this machine")
    if not address and "ray" not in sys.modules:
        # A token of our own, so that none is written to the home folder.
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    os.environ.update(wanted)


@contextmanager
def _embedded(options: dict[str, Any]) -> Iterator[None]:
    import ray
    import torch
    from ray._private.accelerators import tpu
    from ray._private.node import Node

    strangers = set(psutil.Process().children(recursive=True))
    # Sockets lie in this folder and their paths must be short, which $TMPDIR's may not be.
    parent = "/tmp" if os.name == "posix" else None
    with tempfile.TemporaryDirectory(prefix="gt", dir=parent, ignore_cleanup_errors=True) as temp:
        try:
            # The dashboard process, even when switched off, asks the cloud metadata addresses
            # which cloud this is; so does the TPU probe. Neither has a setting against it.
            with (
                mock.patch.object(Node, "start_api_server"),
                mock.patch.object(tpu, "_get_tpu_metadata", return_value=None),
                # Nothing here autoscales or shows workers' logs: two processes fewer to start.
                mock.patch.object(Node, "start_monitor"),
                mock.patch.object(Node, "start_log_monitor"),
            ):
                ray.init(
                    "local",
                    num_cpus=int(_local_cpus()),
                    num_gpus=torch.cuda.device_count(),
                    include_dashboard=False,
                    _temp_dir=temp,
                    _system_config={"preload_python_modules": ["search.trial"]},
                    **options,
                )
            from ray.tune.execution import class_cache

            # Tune gives its actors variables that local workers inherit anyway. With any of them,
            # Ray passes over the workers it has warmed up and starts new ones.
            with mock.patch.multiple(class_cache, DEFAULT_ENV_VARS={}, ENV_VARS_TO_PROPAGATE=()):
                yield
        finally:
            ours = set(psutil.Process().children(recursive=True)) - strangers
            ray.shutdown()
            for process in ours:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def _local_cpus() -> float:
    """Ray's count respects a container's quota; it overlooks `taskset` and batch schedulers."""
    prepare(None)
    from ray._private.utils import get_num_cpus

    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(get_num_cpus(override_docker_cpu_warning=True), allowed or 1))

"""The Ray that a search starts for itself. No other file uses Ray's private names.

Stock Ray listens on every interface and asks the cloud metadata addresses where it is. It has no
settings to prevent all of that, so these patches do. They hold only for the versions listed.
"""

import math
import os
import secrets
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest import mock

import psutil
import ray

from search.execution.environment import variables
from search.execution.resources import Node
from trainables.errors import InputError
from trainables.gpus import find_gpus

# On each of these, a traced search listened on and connected to loopback addresses alone.
TESTED_VERSIONS = [f"2.{minor}" for minor in range(55, 62)]


def require_tested_version() -> None:
    if ".".join(ray.__version__.split(".")[:2]) not in TESTED_VERSIONS:
        raise InputError(
            f"Ray {ray.__version__} may open ports to the network, so graphtune will not start it. "
            f"Install ray=={TESTED_VERSIONS[-1]}.*, or start a cluster yourself and give --address."
        )


@contextmanager
def embedding(scratch: str) -> Iterator[dict[str, Any]]:
    """Yields the options of `ray.init`, with the parts of Ray that reach out switched off."""
    require_tested_version()

    from ray._private import ray_constants
    from ray._private.accelerators import tpu
    from ray._private.node import Node
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    def reread_environment() -> None:
        ray._config.initialize("")
        AuthenticationTokenLoader.instance().reset_cache()

    def kill_at_once(node: Node, *_: Any, kill: Any = Node.kill_all_processes, **__: Any) -> None:
        for _name, process in node.live_processes():
            with suppress(psutil.NoSuchProcess):
                for child in psutil.Process(process.pid).children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        child.kill()
        kill(node, check_alive=False)

    have, gpus = local_resources(), find_gpus()
    confined = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this means loopback only
        "RAY_AUTH_MODE": "token",
        # A token of our own, so that none is written to the home folder.
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32),
    }
    # Ray's workers would give way to any other busy process, and get a few percent of a core.
    # Those that it starts ahead of time would have a thread of NumPy's on every core.
    fair = {"RAY_worker_niceness": "0", "OPENBLAS_NUM_THREADS": "1"}
    # Threads that spin while they wait make a step three times as slow beside another job.
    fair["OMP_WAIT_POLICY"] = os.environ.get("OMP_WAIT_POLICY", "PASSIVE")
    # glibc's caches of small blocks keep freed tensors from merging, and a large model then takes
    # twice its memory. They can be switched off only before a process starts.
    tunables = "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"
    compact = {"GLIBC_TUNABLES": os.environ.get("GLIBC_TUNABLES", tunables)}
    with (
        ExitStack() as stack,
        variables(fair | compact),
        variables(confined | ({"CUDA_VISIBLE_DEVICES": ",".join(gpus.ids)} if gpus.ids else {})),
        # Ray read these two from the environment when it was imported. With the second, under
        # `uv run`, each worker would install packages from the network.
        mock.patch.multiple(
            ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False
        ),
        # The dashboard process, even when switched off, asks the cloud metadata addresses which
        # cloud this is; so does the TPU probe.
        mock.patch.object(Node, "start_api_server"),
        mock.patch.object(tpu, "_get_tpu_metadata", return_value=None),
        # Ray would send its processes SIGTERM, which `shielding` blocks, and wait for them.
        mock.patch.object(Node, "kill_all_processes", kill_at_once),
        no_monitors(),
    ):
        stack.callback(reread_environment)
        reread_environment()
        yield {
            "num_cpus": int(have["CPU"]),
            "num_gpus": int(have["GPU"]),
            "include_dashboard": False,
            "_temp_dir": scratch,
            "_system_config": {
                "preload_python_modules": ["search.execution.trainable"],
                # Ray ends a spare worker after a second, and its successor imports torch again.
                # The first trial and, in a short search, selection would wait for that.
                "idle_worker_killing_time_threshold_ms": 60_000,
            },
        }


@contextmanager
def shielding() -> Iterator[None]:
    """Processes that are started within this never get SIGTERM, since they inherit the mask.

    `timeout`, systemd and Slurm signal all of a job's processes. If that ended Ray's, the search
    would hang in its next call to Ray, and export nothing.
    """
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


# These two patches bring the first trial sooner, as `python -m benchmarks patches` shows.


def no_monitors() -> Any:
    """Nothing here autoscales or shows workers' logs."""
    from ray._private.node import Node

    return mock.patch.multiple(Node, start_monitor=mock.DEFAULT, start_log_monitor=mock.DEFAULT)


def ready_workers() -> Any:
    """Tune gives its actors variables, and Ray then passes over the workers that it has started."""
    from ray.tune.execution import class_cache

    return mock.patch.multiple(class_cache, DEFAULT_ENV_VARS={}, ENV_VARS_TO_PROPAGATE=())


def local_resources() -> Node:
    from ray._private.utils import get_num_cpus

    # Ray's count respects a container's quota; it overlooks `taskset` and batch schedulers.
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else math.inf
    cpus = max(1, min(get_num_cpus(override_docker_cpu_warning=True), allowed))
    return {"CPU": cpus, "GPU": len(find_gpus().ids)}

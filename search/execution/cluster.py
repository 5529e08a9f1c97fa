"""Start a Ray that stays on this machine, join a cluster, or use a Ray that is running."""

import logging
import math
import os
import secrets
import socket
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any
from unittest import mock

from search.execution.cleanup import janitor
from search.execution.resources import Machines, Node
from trainables.errors import InputError, SearchError

# The address of a Ray that the caller's program has started or joined.
RUNNING = "running"
_KNOCK_SECONDS = 10.0
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new reporter prints a banner whatever the verbosity
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": str(10**6),  # our searcher sets the limit
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),  # the journal is the state, not Tune's snapshots
}


def find_address(asked: str | None) -> str | None:
    """None stands for a Ray of our own."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        if asked:
            raise InputError("this program is already connected to Ray; leave out the address")
        return RUNNING
    address = asked or os.environ.get("RAY_ADDRESS")
    if address and address.startswith(("ray://", "http://", "https://")):
        raise InputError(
            f"{address} is not the HOST:PORT of a head node; run this command on a node of the "
            "cluster, or through `ray job submit`"
        )
    return None if address in ("", "local") else address


def check_local(machines: Machines) -> None:
    """Refuse, before Ray starts, a trial that this machine could never run."""
    have = [local_resources()]
    if not (slot := machines.slot(have)).count(have):
        raise InputError(slot.refusal("this machine has", have))


@contextmanager
def running_ray(address: str | None) -> Iterator[str]:
    """Yields a scratch folder. The process's own settings are put back afterwards."""
    import ray

    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(mock.patch.dict(os.environ, _QUIET))
        scratch, marking = stack.enter_context(janitor())
        log = logging.getLogger("ray")
        stack.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        if address != RUNNING:
            stack.enter_context(mock.patch("ray._private.utils.set_sigterm_handler"))  # ours stays
            stack.enter_context(_constant("RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True))
            # Ray would print its own notices, such as of a lost node, among the results.
            stack.enter_context(mock.patch("ray._private.worker.listen_error_messages"))
            # Under `uv run`, Ray would upload the working folder.
            stack.enter_context(_constant("RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
            options = _joining() if address else stack.enter_context(embedding(scratch))
            stack.callback(ray.shutdown)
            try:
                with nullcontext() if address else marking():
                    ray.init(
                        _answering(address) if address else "local",
                        logging_level=logging.CRITICAL,
                        log_to_driver=False,
                        **options,
                    )
            except (OSError, ValueError, ray.exceptions.RayError) as error:
                what = f"reach Ray at {address}" if address else "start Ray"
                raise SearchError(f"cannot {what}: {error}") from None
        yield scratch


def _answering(address: str) -> str:
    """Ray itself would knock at a dead address for minutes, deaf to Ctrl-C."""
    from ray._private.services import canonicalize_bootstrap_address

    if not (found := canonicalize_bootstrap_address(address)):
        raise ConnectionError("no cluster is running here")
    host, _, port = found.rpartition(":")
    socket.create_connection((host.strip("[]"), int(port)), _KNOCK_SECONDS).close()
    return found


def _joining() -> dict[str, Any]:
    # By path: in a submitted job, Ray copies these settings, and modules cannot be copied.
    packages = [sys.modules[name].__path__[0] for name in ("search", "trainables")]
    return {"runtime_env": {"py_modules": packages}}


def _constant(name: str, value: object) -> Any:
    """Ray read these from the environment when it was imported, perhaps by the caller."""
    return mock.patch(f"ray._private.ray_constants.{name}", value)


@contextmanager
def embedding(scratch: str) -> Iterator[dict[str, Any]]:
    """Yields the options of `ray.init`, with the parts of Ray that reach out switched off."""
    import ray
    from ray._private.accelerators import tpu
    from ray._private.node import Node
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    def reread_environment() -> None:
        ray._config.initialize("")
        AuthenticationTokenLoader.instance().reset_cache()

    confined = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this means loopback only
        "RAY_AUTH_MODE": "token",
        # A token of our own, so that none is written to the home folder.
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32),
    }
    have = local_resources()
    with (
        ExitStack() as stack,
        mock.patch.dict(os.environ, confined),
        _constant("ENABLE_RAY_CLUSTER", False),
        # The dashboard process, even when switched off, asks the cloud metadata addresses which
        # cloud this is; so does the TPU probe.
        mock.patch.object(Node, "start_api_server"),
        mock.patch.object(tpu, "_get_tpu_metadata", return_value=None),
        # Nothing here autoscales or shows workers' logs: two processes fewer to start.
        mock.patch.object(Node, "start_monitor"),
        mock.patch.object(Node, "start_log_monitor"),
    ):
        stack.callback(reread_environment)
        reread_environment()
        yield {
            "num_cpus": int(have["CPU"]),
            "num_gpus": int(have["GPU"]),
            "include_dashboard": False,
            "_temp_dir": scratch,
            "_system_config": {"preload_python_modules": ["search.execution.trainable"]},
        }


def local_resources() -> Node:
    import torch
    from ray._private.utils import get_num_cpus

    # Ray's count respects a container's quota; it overlooks `taskset` and batch schedulers.
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else math.inf
    cpus = max(1, min(get_num_cpus(override_docker_cpu_warning=True), allowed))
    return {"CPU": cpus, "GPU": torch.cuda.device_count()}

"""Start a Ray that stays on this machine, join a cluster, or use a Ray that is running.

Joining uses Ray's public interface alone, and so works with every version that pip allows.
"""

import logging
import os
import signal
import socket
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import ray

from search.execution.cleanup import janitor
from search.execution.embedded_ray import embedding, shielding
from search.execution.environment import variables
from trainables.errors import InputError, SearchError

# The address of a Ray that the caller's program has started or joined.
RUNNING = "running"
_CONNECT_SECONDS = 10.0
_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",  # a user's model may open a file by a relative path
}


def find_address(asked: str | None) -> str | None:
    """None stands for a Ray of our own."""
    if ray.is_initialized():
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


@contextmanager
def running_ray(address: str | None) -> Iterator[str]:
    """Yields a scratch folder. The process's own settings are put back afterwards."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(variables(_SETTINGS))
        scratch, marking = stack.enter_context(janitor())
        ray_log = logging.getLogger("ray")
        stack.callback(ray_log.setLevel, ray_log.level)
        ray_log.setLevel(logging.CRITICAL)
        if address != RUNNING:
            options = _joining() if address else stack.enter_context(embedding(scratch))
            stack.callback(ray.shutdown)
            try:
                target = _answering(address) if address else "local"
                with ExitStack() as starting:
                    if not address:
                        starting.enter_context(shielding())
                        starting.enter_context(marking())
                    starting.enter_context(_keeping_sigterm())
                    ray.init(target, logging_level=logging.CRITICAL, log_to_driver=False, **options)
            except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                what = f"reach Ray at {address}" if address else "start Ray"
                raise SearchError(f"cannot {what}: {error}") from None
        yield scratch


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """`ray.init` makes SIGTERM end the process, which would lose the export."""
    ours = signal.getsignal(signal.SIGTERM)
    try:
        yield
    except SystemExit:
        raise KeyboardInterrupt from None
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, ours)


def _answering(address: str) -> str:
    """Ray itself would try a dead address for minutes, and ignore Ctrl-C."""
    found = _latest_cluster() if address == "auto" else address
    if found:
        host, _, port = found.rpartition(":")
        if not (host and port.isdigit()):
            raise ValueError("give HOST:PORT, or auto")
        try:
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        except ConnectionRefusedError:
            if host not in ("localhost", "127.0.0.1"):
                raise
            # Ray takes these to mean this node, whose head may listen on its outer address alone.
            outer = ray.util.get_node_ip_address()
            socket.create_connection((outer, int(port)), _CONNECT_SECONDS).close()
    return address


def _latest_cluster() -> str | None:
    """What `auto` stands for, as the documentation of `ray.init` has it."""
    if (address := os.environ.get("RAY_ADDRESS", "auto")) not in ("", "auto", "local"):
        return address
    with suppress(OSError):
        parent = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
        return Path(parent, "ray", "ray_current_cluster").read_text().strip()
    return None


def _joining() -> dict[str, Any]:
    # By path: in a submitted job, Ray copies these settings, and modules cannot be copied.
    packages = [sys.modules[name].__path__[0] for name in ("search", "trainables")]
    return {"runtime_env": {"py_modules": packages}}

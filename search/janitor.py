"""Clears up after the embedded Ray, even when the command that started it is killed.

Left to themselves, Ray's agents outlive a `kill -9` by a minute, and its files stay for good.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def janitor() -> Iterator[tuple[str, Callable[[], None]]]:
    """Yields a scratch folder, and a call that marks all processes started since for ending."""
    # Ray's sockets lie in this folder and their paths must be short, which $TMPDIR's may not be.
    parent = os.environ.get("RAY_TMPDIR") or ("/tmp" if os.name == "posix" else None)
    scratch = tempfile.mkdtemp(prefix="gt", dir=parent)
    with subprocess.Popen(
        [sys.executable, "-P", __file__, scratch],
        stdin=subprocess.PIPE,
        text=True,
        start_new_session=True,  # out of reach of Ctrl-C
    ) as helper:
        strangers = set(psutil.Process().children(recursive=True))

        def mark() -> None:
            for process in set(psutil.Process().children(recursive=True)) - strangers:
                print(process.pid, file=helper.stdin, flush=True)

        yield scratch, mark


def _clear_up(scratch: str) -> None:
    """Standard input ends when the parent closes it, or dies."""
    marked = []
    for line in sys.stdin:
        with suppress(psutil.NoSuchProcess):
            marked.append(psutil.Process(int(line)))  # knows the process from a reuse of its id
    # A worker that is still starting was never marked, and would wait for a Ray that is gone.
    flag = f"--temp-dir={scratch}"
    marked += [p for p in psutil.process_iter(["cmdline"]) if flag in (p.info["cmdline"] or ())]
    for process in marked:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _clear_up(sys.argv[1])

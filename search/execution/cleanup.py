"""Clears up after the embedded Ray, even when the command that started it is killed.

Left to themselves, Ray's agents outlive a `kill -9` by a minute, and its files stay for good.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import psutil

_TAG = "GRAPHTUNE_SCRATCH"


@contextmanager
def janitor() -> Iterator[tuple[str, Callable[[], AbstractContextManager[None]]]]:
    """Yields a scratch folder, and a context in which all processes started are marked to end."""
    # Ray's sockets lie in this folder and their paths must be short, which $TMPDIR's may not be.
    parent = os.environ.get("RAY_TMPDIR") or ("/tmp" if os.name == "posix" else None)
    scratch = tempfile.mkdtemp(prefix="gt", dir=parent)
    with subprocess.Popen(
        [sys.executable, "-P", __file__, scratch],
        stdin=subprocess.PIPE,
        text=True,
        start_new_session=True,  # out of reach of Ctrl-C
    ) as helper:

        @contextmanager
        def marking() -> Iterator[None]:
            # The tag marks a process from its birth, until it writes its title over it.
            strangers = set(psutil.Process().children(recursive=True))
            os.environ[_TAG] = scratch
            try:
                yield
            finally:
                del os.environ[_TAG]
                for process in set(psutil.Process().children(recursive=True)) - strangers:
                    print(process.pid, file=helper.stdin, flush=True)

        yield scratch, marking


def _clear_up(scratch: str) -> None:
    """Standard input ends when the parent closes it, or dies."""
    marked = []
    for line in sys.stdin:
        with suppress(psutil.NoSuchProcess):
            marked.append(psutil.Process(int(line)))  # knows the process from a reuse of its id
    # Again and again, since one may start another just before it is ended.
    while marked := marked + _tagged(scratch):
        for process in marked:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        marked = []
    shutil.rmtree(scratch, ignore_errors=True)


def _tagged(scratch: str) -> list[psutil.Process]:
    found = psutil.process_iter(["environ"])
    return [process for process in found if (process.info["environ"] or {}).get(_TAG) == scratch]


if __name__ == "__main__":
    _clear_up(sys.argv[1])

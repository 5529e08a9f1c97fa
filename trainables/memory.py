"""Refusing at once what would only fail later, or take the machine down with it."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations_with_replacement
from pathlib import Path, PurePosixPath

import psutil

from trainables.errors import InputError


def total_memory(root: Path = Path("/")) -> int:
    """Bytes of memory on this machine, or in this container, Slurm job or systemd unit."""
    total: int = psutil.virtual_memory().total
    for file in _limit_files(root):
        with suppress(OSError, ValueError):  # without a limit, it is missing or says "max"
            total = min(total, int(file.read_text()))
    return total


def _limit_files(root: Path) -> Iterator[Path]:
    """Of this process's control groups, v2 and v1, and of all above them: each limit binds."""
    groups = {"": "/", "memory": "/"}
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            groups |= dict.fromkeys(controllers.split(","), path)
    for controller, name in (("", "memory.max"), ("memory", "memory.limit_in_bytes")):
        parts = PurePosixPath(groups[controller]).parts[1:]
        # A container may be told the host's path, and have only its own part of the tree mounted.
        for start, end in combinations_with_replacement(range(len(parts) + 1), 2):
            yield root.joinpath("sys/fs/cgroup", controller, *parts[start:end], name)


def require_memory(needed: float, what: str, advice: str, have: float | None = None) -> None:
    have = total_memory() if have is None else have
    if needed > have:
        raise InputError(
            f"{what} needs about {needed / 1e9:,.1f} GB, and there are {have / 1e9:,.1f}; {advice}"
        )

"""Refusing at once what would only fail later, or take the machine down with it."""

from contextlib import suppress
from pathlib import Path

import psutil

from trainables.errors import InputError


def total_memory() -> int:
    """Bytes of memory on this machine, or in this container."""
    total: int = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def require_memory(needed: float, what: str, advice: str, have: float | None = None) -> None:
    have = total_memory() if have is None else have
    if needed > have:
        raise InputError(
            f"{what} needs about {needed / 1e9:,.1f} GB, and there are {have / 1e9:,.1f}; {advice}"
        )

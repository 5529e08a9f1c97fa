"""Times graphtune beside its peers: `python -m benchmarks --help`. Linux only."""

from pathlib import Path


def peak_memory() -> int:
    """This process's most bytes so far. `getrusage` would give its parent's, if that is higher."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024

"""Process-wide settings that training speed and repeatability depend on."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def configure(threads: int) -> None:
    """Prepare this process to train on `threads` cores."""
    torch.set_num_threads(threads)
    # Adam's moments for rarely drawn rows decay into denormals, which many CPUs handle slowly.
    torch.set_flush_denormal(True)
    if platform.libc_ver()[0] == "glibc":
        # Keep freed tensors in the heap: a fresh mapping is paid for again in page faults.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**30)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def restored() -> Iterator[None]:
    """For training in a process that is the caller's: its arithmetic is as before, afterwards."""
    threads = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(False)


def device_like(wanted: str) -> str:
    """The wanted device if this machine has one, else the CPU."""
    return "cuda" if wanted == "cuda" and torch.cuda.is_available() else "cpu"


def fast_precision(device: str | torch.device) -> str:
    """The `precision` to train in here: bfloat16 only where the hardware multiplies in it."""
    if torch.device(device).type == "cuda":
        # Cards before Ampere only emulate it.
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        # Dense products reach these instructions through oneDNN alone.
        has = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
        native = torch.backends.mkldnn.is_available() and any(
            has.get(feature) for feature in ("avx512_bf16", "amx_bf16")
        )
    return "bfloat16" if native else "float32"

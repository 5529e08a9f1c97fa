"""Process-wide settings that training speed and repeatability depend on."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from trainables.gpus import find_gpus

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def configure(threads: int) -> None:
    """Prepare a process of our own to train on `threads` cores."""
    _set_arithmetic(threads)
    if platform.libc_ver()[0] == "glibc":
        # Keep freed tensors in the heap: a fresh mapping is paid for again in page faults.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**30)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def release_memory() -> None:
    """Give back what `configure` keeps of freed tensors."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def borrowed(threads: int) -> Iterator[None]:
    """The same for a process that is the caller's, as far as it can be undone afterwards."""
    before, flushed = torch.get_num_threads(), not torch.tensor(1e-40).mul(1).item()
    _set_arithmetic(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)
        torch.set_flush_denormal(flushed)


def _set_arithmetic(threads: int) -> None:
    torch.set_num_threads(threads)
    # Adam's moments for rarely drawn rows decay into denormals, which many CPUs handle slowly.
    torch.set_flush_denormal(True)


def device_like(wanted: str) -> str:
    """The wanted device if this machine has one, else the CPU."""
    return "cuda" if wanted == "cuda" and find_gpus().first_is_usable else "cpu"


def fast_precision(device: str | torch.device) -> str:
    """The `precision` to train in here: bfloat16 only where the hardware multiplies in it."""
    if torch.device(device).type == "cuda":
        # Cards before Ampere only emulate it.
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        # Dense products reach these instructions through oneDNN alone.
        has: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
        native = torch.backends.mkldnn.is_available() and any(
            has.get(feature) for feature in ("avx512_bf16", "amx_bf16")
        )
    return "bfloat16" if native else "float32"

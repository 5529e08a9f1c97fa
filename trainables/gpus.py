"""The one probe of this machine's GPUs."""

import os
import re
import warnings
from dataclasses import dataclass
from functools import cache

import torch


@dataclass(frozen=True)
class Gpus:
    # Those that PyTorch can train on, as `CUDA_VISIBLE_DEVICES` names them.
    ids: tuple[str, ...] = ()
    # The least that one of them has, in bytes.
    memory: int | None = None
    # Whether the device `cuda` is among them.
    first_is_usable: bool = False
    # What was found, and why any of it is left unused.
    notes: tuple[str, ...] = ()


@cache
def find_gpus() -> Gpus:
    """A GPU that the driver lists may still be unusable: the driver or the card is too old."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        listed, available = torch.cuda.device_count(), torch.cuda.is_available()
        cards = [torch.cuda.get_device_properties(n) for n in range(listed)] if available else []
    if not listed:
        return Gpus()
    if not available:
        why = " ".join(str(caught[-1].message).split()) if caught else "CUDA did not start"
        return Gpus(notes=(f"Not using {listed} GPU{'s' * (listed > 1)}: {why}",))

    # An AMD build names no such architectures.
    built = [int(n) for n in re.findall(r"(?:sm|compute)_(\d+)", str(torch.cuda.get_arch_list()))]
    oldest = min(built, default=0)
    usable = [n for n, card in enumerate(cards) if 10 * card.major + card.minor >= oldest]
    notes = [
        f"Found {card.name}, {card.total_memory / 1e9:.0f} GB"
        if n in usable
        else f"Not using {card.name}: it is sm_{card.major}{card.minor}, and this build of "
        f"PyTorch needs sm_{oldest} or later"
        for n, card in enumerate(cards)
    ]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else list(map(str, range(listed)))
    return Gpus(
        ids=tuple(names[n].strip() for n in usable),
        memory=min((cards[n].total_memory for n in usable), default=None),
        first_is_usable=0 in usable,
        notes=tuple(dict.fromkeys(notes)),
    )


def warm_up(device: str) -> None:
    """Starting CUDA and cuBLAS takes seconds, which must not count as the cost of a trial."""
    ones = torch.ones(8, 8, device=device)
    (ones @ ones).sum().item()

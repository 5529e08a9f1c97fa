"""Each row's highest scores on a CPU, faster than `topk` and blind to a score's last bits.

Scores are given as their bits. Those below 0 all count as 0.
"""

import torch
from torch import Tensor

# A maximum is taken over so many, a lane apart, until so few are left to pick from.
GROUP, _PICKED_AMONG = 8, 1024
# Scores that are not negative sort as their bits do, and integers are quicker to compare.
BITS = {torch.float32: torch.int32, torch.bfloat16: torch.int16}


def padded(items: int) -> int:
    """A number of items that can be cut into groups as often as needed."""
    return GROUP * padded(-(-items // GROUP)) if items > _PICKED_AMONG else items


def leading(bits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The columns of each row's `count` highest scores, and a score that no other is above."""
    if (width := bits.shape[1]) > max(_PICKED_AMONG, 2 * GROUP * count) and width % GROUP == 0:
        groups, outside = leading(_group_maxima(bits), count)
        inside = members(groups, width // GROUP)
        picked, least = _pick(bits.gather(1, inside), count)
        return inside.gather(1, picked), least.maximum(outside)
    return _pick(bits, count)


def _group_maxima(bits: Tensor) -> Tensor:
    if bits.stride(1) == 1:
        return bits.view(len(bits), GROUP, -1).amax(1)
    return bits.T.reshape(GROUP, -1, len(bits)).amax(0).T.contiguous()


def _pick(bits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each score carries its column in its last bits, so NumPy's vectorised partition will do."""
    width = bits.shape[1]
    low = 2 ** width.bit_length() - 1
    keys = bits.int().mul_(2**16) if bits.dtype == torch.int16 else bits & ~low
    keys |= torch.arange(width, dtype=torch.int32)
    keys.numpy().partition(width - count, axis=1)
    top = keys[:, width - count :]
    return (top & low).long(), (top[:, 0].clamp(min=0) | low).view(torch.float32)


def members(firsts: Tensor, lanes: int) -> Tensor:
    """The columns of the groups that begin at these."""
    return (firsts[:, None] + torch.arange(0, GROUP * lanes, lanes)[:, None]).flatten(1)

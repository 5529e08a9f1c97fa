"""Dropout from raw random bytes, many times faster on a CPU than `torch.nn.functional.dropout`."""

import torch
from torch import Tensor


def noise_like(like: Tensor, rng: torch.Generator) -> Tensor:
    """Uniform bytes."""
    words = torch.empty(-(-like.numel() // 8), dtype=torch.int64, device=like.device)
    noise = words.random_(-(2**63), None, generator=rng).view(torch.uint8)
    return noise[: like.numel()].view(like.shape)


def dropout_mask(like: Tensor, rate: float, rng: torch.Generator) -> Tensor:
    """Zeros at `rate`, rounded to 1/256, and elsewhere the factor that keeps the mean at 1."""
    cut = min(round(rate * 256), 255)
    return noise_like(like, rng).ge_(cut).to(like.dtype).mul_(256 / (256 - cut))


def dropout(x: Tensor, rate: float, rng: torch.Generator) -> Tensor:
    return x * dropout_mask(x, rate, rng) if rate else x

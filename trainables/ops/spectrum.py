"""The leading singular vectors of a sparse matrix."""

import torch
from torch import Tensor

from trainables.sparse import SparseMatrix

_ITERATIONS = 8


def strip_width(vectors: Tensor) -> int:
    """How many columns to take at once where rows are read in no order: a CPU's cache is small."""
    return 64 if vectors.is_cpu else vectors.shape[1]


def top_vectors(matrix: SparseMatrix, rank: int) -> tuple[Tensor, Tensor]:
    """The top eigenvalues of `matrix^T matrix`, ascending, and their vectors.

    By subspace iteration from a fixed start. The largest eigenvalue should be about 1.
    """
    items = matrix.pattern.width
    width = min(rank + rank // 4 + 8, items, len(matrix.pattern.offsets) - 1)
    start = torch.Generator().manual_seed(0)
    basis = torch.randn(items, width, generator=start).to(matrix.values)
    for done in range(1, _ITERATIONS + 1):
        for strip in basis.split(strip_width(basis), 1):
            strip.copy_(matrix.transpose().multiply(matrix.multiply(strip)))
        if done % 4 == 0:  # rounding has not yet drowned the weaker directions
            basis = torch.linalg.qr(basis).Q.contiguous()
    image = matrix.multiply(basis)
    values, vectors = torch.linalg.eigh(image.T @ image)
    return values[-rank:], basis @ vectors[:, -rank:]

"""Cutting a catalogue into overlapping blocks of related items."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from trainables.graph import by_degrees
from trainables.ops.spectrum import top_vectors
from trainables.sparse import SparseMatrix

Items = NDArray[np.intp]
_RANK = 64
# A block's own items are at most this share of it. The others are there to explain them.
OWN_SHARE = 1 / 4


def item_blocks(held: csr_array, size: int) -> list[tuple[Items, Items]]:
    """Each block's own items, and the others most related to those: at most `size` in all.

    Every item is some block's own.
    """
    items = np.arange(held.shape[1])
    if len(items) <= size:
        return [(items, items[:0])]
    norm = by_degrees(held, 0.5, 0.5).astype(np.float32)
    _, basis = top_vectors(SparseMatrix.from_scipy(norm, torch.device("cpu")), _RANK)
    places = torch.nn.functional.normalize(basis)
    by_item, blocks = norm.T.tocsr(), []
    for own in _clusters(items, places, -(-len(items) // max(1, int(size * OWN_SHARE)))):
        similar = by_item[own] @ norm
        # Squared, so that one close tie counts for more than many loose ones.
        ties = np.bincount(similar.indices, similar.data**2, minlength=len(items))
        ties[own] = 0
        related = np.flatnonzero(ties)
        blocks.append((own, related[np.argsort(-ties[related], kind="stable")[: size - len(own)]]))
    return blocks


def _clusters(items: Items, places: Tensor, count: int) -> Iterator[Items]:
    """So many of equal size, by cutting across the direction in which the items spread most."""
    if count == 1:
        yield items
        return
    centred = places[items]
    centred -= centred.mean(0)
    along = (centred @ torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -1]).numpy()
    order = np.argsort(along, kind="stable")
    # The cut that best parts the two sides, of those that leave whole clusters, and not too few.
    shares = np.arange(1 + count // 8, count - count // 8)
    cuts = shares * len(items) // count
    best = np.argmax(along[order].cumsum()[cuts - 1] ** 2 / (cuts * (len(items) - cuts)))
    share = int(shares[best])
    yield from _clusters(items[order[: cuts[best]]], places, share)
    yield from _clusters(items[order[cuts[best] :]], places, count - share)

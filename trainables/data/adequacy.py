"""Whether data is enough to train on, and to tune on."""

import numpy as np

from trainables.data.dataset import Dataset, Interactions, TrainingData

MIN_PAIRS = 10
_NOTHING_LACKING = "too little data to learn from: every user has every item"


def why_untrainable(data: TrainingData) -> str | None:
    if (pairs := data.train_size) < MIN_PAIRS:
        return f"too little data: {pairs} distinct pairs, where {MIN_PAIRS} is the least"
    return _NOTHING_LACKING if isinstance(data, Interactions) and _lack_nothing(data) else None


def _lack_nothing(data: Interactions) -> bool:
    degrees = np.bincount(data.train[:, 0], minlength=data.users)
    return not ((degrees > 0) & (degrees < data.items)).any()


def why_untunable(dataset: Dataset) -> str | None:
    data, test = dataset.training, dataset.test
    pairs = data.train_size + len(data.valid.pairs) + len(test.pairs)
    if pairs < MIN_PAIRS:
        return f"too little data to split: {pairs} distinct pairs, where {MIN_PAIRS} is the least"
    parts = {"train": data.train_size, "validation": len(data.valid.pairs), "test": len(test.pairs)}
    for name, size in parts.items():
        if not size:
            return f"too little data: the {name} part has no pairs of its own"
    if isinstance(data, Interactions):
        if _lack_nothing(data):
            return _NOTHING_LACKING
        if not data.trained()[0][data.valid.pairs[:, 0]].any():
            return "too little data to tune on: no validation user has a training pair"
    elif dataset.source.non_edges == "given":
        if not (len(data.valid.negatives) and len(test.negatives)):
            return "too few non-edges are given: validation and test each need some"
    elif any(len(held.negatives) < len(held.pairs) for held in (data.valid, test)):
        return "the graph is too dense: it has fewer non-edges than held-out edges"
    return None

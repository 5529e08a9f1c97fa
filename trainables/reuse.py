"""What one trial worked out from the data, kept for the next trials of the same process."""

import time
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import torch

from trainables.data.dataset import TrainingData


@dataclass
class _Kept:
    # By name: the key that a value was built for, the value, and the seconds that this took.
    values: dict[str, tuple[Hashable, Any, float]] = field(default_factory=dict)
    spared_seconds: float = 0.0


# By the data's identity. On the data itself, it would travel with every pickled copy.
_kept: dict[int, _Kept] = {}


def reused[Value](
    data: TrainingData, name: str, key: Hashable, build: Callable[[], Value]
) -> Value:
    """`build()`, or what it gave last time if `key` was the same. It is freed with `data`.

    A name holds one value, which bounds the memory. `key` has all that the value depends on
    besides the data. The value must not refer to `data`, and no caller may change it.
    """
    if id(data) not in _kept:
        _kept[id(data)] = _Kept()
        weakref.finalize(data, _kept.pop, id(data))
    kept = _kept[id(data)]
    key = key, torch.get_default_dtype(), torch.get_num_threads()  # both change the rounding
    if name in kept.values and kept.values[name][0] == key:
        kept.spared_seconds += kept.values[name][2]
    else:
        kept.values.pop(name, None)  # before its successor takes as much again
        started = time.perf_counter()
        value = build()
        kept.values[name] = key, value, time.perf_counter() - started
    return kept.values[name][1]


def spared_seconds(data: TrainingData) -> float:
    """How much longer all work on `data` would have taken so far, had nothing been kept."""
    return _kept.get(id(data), _Kept()).spared_seconds

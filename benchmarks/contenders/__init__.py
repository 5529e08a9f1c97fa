"""One module a contender. Each runs in a process and an environment of its own.

`build(model, data, params, device)` returns two calls: one takes a training step, sampling
included, and one validates. `data` has the arrays that `benchmarks.inputs` saves.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any

Calls = tuple[Callable[[], object], Callable[[], object]]


def endless(epoch: Callable[[], Iterable[Any]]) -> Iterator[Any]:
    return (batch for _ in count() for batch in epoch())


def adam_step(model: Any, lr: float, loss: Callable[[], Any]) -> Callable[[], None]:
    """The step that all peers take, less their trainers' logging."""
    import torch

    optimizer = torch.optim.Adam(model.parameters(), lr=lr)

    def step() -> None:
        model.train()
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step

"""A training step as one launch. Launching its kernels one by one takes longer than they run."""

from collections import deque
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

# The host stays so few steps ahead of the GPU that its clock tells how long they took.
_STEPS_AHEAD = 2


class CudaGraphs:
    """For each shape of batch: the first step runs as usual, and the second is recorded.

    From then on none of the step's Python runs. It must do the same whatever the batch holds, keep
    its state in tensors that it changes in place, and draw from `rng` alone.
    """

    def __init__(self, rng: torch.Generator) -> None:
        self._rng, self._pool = rng, torch.cuda.graph_pool_handle()
        self._seen: set[torch.Size] = set()
        self._recorded: dict[torch.Size, tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}
        self._running: deque[torch.cuda.Event] = deque()

    def run(self, step: Callable[[Tensor], Tensor], batch: Tensor) -> Tensor:
        if batch.shape not in self._seen:
            self._seen.add(batch.shape)
            return self._rehearse(step, batch)
        if batch.shape not in self._recorded:
            self._record(step, batch.clone())
        graph, given, result = self._recorded[batch.shape]
        given.copy_(batch)
        graph.replay()
        self._running.append(torch.cuda.current_stream().record_event())
        if len(self._running) > _STEPS_AHEAD:
            self._running.popleft().synchronize()
        return result.clone()

    def _rehearse(self, step: Callable[[Tensor], Tensor], batch: Tensor) -> Tensor:
        """What a step sets up once, such as a transpose or cuBLAS's workspace, is not recorded."""
        usual, side = torch.cuda.current_stream(), _side_stream()
        side.wait_stream(usual)
        with torch.cuda.stream(side):
            result = step(batch)
        usual.wait_stream(side)
        return result

    def _record(self, step: Callable[[Tensor], Tensor], batch: Tensor) -> None:
        graph = torch.cuda.CUDAGraph()
        graph.register_generator_state(self._rng)
        with torch.cuda.graph(graph, self._pool, _side_stream()):
            self._recorded[batch.shape] = graph, batch, step(batch)


@cache
def _side_stream() -> torch.cuda.Stream:
    """The default stream cannot be recorded. Each other one costs a workspace."""
    return torch.cuda.Stream()

"""What link predictors share: negatives, the dot-product decoder and its evaluation."""

from abc import abstractmethod
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from trainables.data.parts import HeldOut, Network, Pairs
from trainables.graph import adjacency
from trainables.losses import link_loss, pair_scores
from trainables.metrics import Metric
from trainables.model import Model, Scores
from trainables.params import Params
from trainables.sampling import NonEdgeSampler


class LinkPredictor(Model):
    """An epoch is one step: every training edge, and as many fresh non-edges."""

    task = "link"

    params: Params
    data: Network

    def __init__(self, params: Params, data: Network, rng: torch.Generator) -> None:
        super().__init__(params, data, rng)
        self.graph = adjacency(data.train, data.nodes, params, self.device)
        self.edges = self._columns(data.train)
        # Only training edges are ruled out: sparing the held-out ones would leak them.
        self.sampler = NonEdgeSampler(data.train, data.nodes, rng)
        self.steps_per_epoch = 1

    @abstractmethod
    def forward(self) -> Tensor:
        """Every node's final vector."""

    def batches(self) -> Iterator[Tensor]:
        yield self.sampler.draw(self.edges.shape[1])

    def backward(self, batch: Tensor) -> Tensor:
        loss = link_loss(self(), self.edges, batch)
        loss.backward()
        if self.params.l2:
            for weight in self.parameters():
                assert weight.grad is not None
                weight.grad.add_(weight.detach(), alpha=self.params.l2)
        return loss.detach()

    def validator(self, metric: Metric) -> Callable[[], Scores]:
        return self._evaluator(self.data.valid, metric)

    def test(self, held: HeldOut, metric: Metric) -> Scores:
        informed = type(self)(self.params, self.data.merged(), torch.Generator(self.device))
        informed.load_state_dict(self.state_dict())
        return informed._evaluator(held, metric)()

    def _evaluator(self, held: HeldOut, metric: Metric) -> Callable[[], Scores]:
        parts = self._columns(held.pairs), self._columns(held.negatives)

        def evaluate() -> Scores:
            vectors = self.vectors()
            positive, negative = (pair_scores([vectors], *pairs).sort().values for pairs in parts)
            return {
                name: f(positive, negative, metric.k).mean().item()
                for name, f in metric.formulas().items()
            }

        return evaluate

    def _columns(self, pairs: Pairs) -> Tensor:
        return torch.tensor(pairs.T, dtype=torch.int64, device=self.device).contiguous()

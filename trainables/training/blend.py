"""Several models as one model: a weighted sum of their scores."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn

from trainables import runtime
from trainables.data.dataset import Network, TrainingData
from trainables.graph import undirected
from trainables.model import Learner, Model
from trainables.models import find_model
from trainables.params import Params
from trainables.scoring import SHORTLIST, Computed, Scorer, Shortlisted
from trainables.training.optimizer import Optimizer


class Member(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: str
    weight: float = Field(ge=0)
    # How long it trains; a part of an epoch counts.
    epochs: float = Field(ge=0)
    params: dict[str, Any]
    # It trains on so many, and not on the blend's. Sums differ with their number.
    threads: int | None = Field(None, ge=1, exclude_if=lambda threads: threads is None)

    def own_threads(self) -> AbstractContextManager[None]:
        return runtime.borrowed(self.threads) if self.threads else nullcontext()

    def parsed(self) -> tuple[type[Model], Params]:
        kind = find_model(self.model)
        return kind, kind.Params.parse(self.params)


class BlendParams(Params):
    members: list[Member] = Field(min_length=1)


class Blend(Model):
    """Its one epoch trains each member in turn, just as that member would train alone."""

    task = "recommend"
    Params = BlendParams
    params: BlendParams

    def __init__(self, params: BlendParams, data: TrainingData, rng: torch.Generator) -> None:
        super().__init__(params, data, rng)
        self.task = "link" if isinstance(data, Network) else "recommend"  # type: ignore[misc, assignment]
        self.models: list[Model] = []
        for member in params.members:
            (kind, own), seeded = member.parsed(), torch.Generator(self.device)
            with member.own_threads():
                self.models.append(kind(own, data, seeded.manual_seed(rng.initial_seed())))
        self.members = nn.ModuleList(self.models)
        self.training_steps = [
            (member, model, round(member.epochs * model.steps_per_epoch))
            for model, member in zip(self.models, params.members, strict=True)
            if model.seeded
        ]
        self.steps_per_epoch = max(1, sum(steps for *_, steps in self.training_steps))

    @classmethod
    def dense_values(cls, params: BlendParams, data: TrainingData) -> int:
        parsed = (member.parsed() for member in params.members)
        return sum(
            kind.dense_values(own, data) + kind.kept_values(own, data) for kind, own in parsed
        )

    def steps(self) -> Iterator[Tensor]:
        for member, model, count in self.training_steps:
            losses = model.steps()
            if isinstance(model, Learner):
                losses = map(Optimizer(model).take, range(count))
            yield from iter(partial(_next_loss, member, losses), None)

    def scorer(self) -> Scorer:
        return self.mix([model.scorer() for model in self.models])

    def mix(self, scorers: list[Scorer]) -> Scorer:
        """Of a scorer for each member."""
        weights = [member.weight for member in self.params.members]
        if isinstance(self.data, Network):
            return mixed_links(scorers, weights, self.data)

        def columns(users: Tensor) -> Tensor:
            parts = (scorer.columns(users) for scorer in scorers)
            total = torch.zeros(self.data.items, len(users), device=self.device)
            for part, weight in zip(parts, weights, strict=True):
                total.addcmul_(part, weight / spread(part))
            return total

        return Computed(columns)


def _next_loss(member: Member, losses: Iterator[Tensor]) -> Tensor | None:
    with member.own_threads():
        return next(losses, None)


def mixed_links(scorers: Sequence[Scorer], weights: Sequence[float], data: Network) -> Shortlisted:
    """A link's score is the same from both of its ends, so no node has a scale of its own."""

    def score(users: Tensor, items: Tensor) -> Tensor:
        parts = zip(scorers, weights, strict=True)
        return torch.stack([weight * one.pairs(users, items) for one, weight in parts]).sum(0)

    guides = [g for one in scorers for g in (one.guides if isinstance(one, Shortlisted) else [one])]
    return Shortlisted(score, guides, SHORTLIST, undirected(data.train, data.nodes), data.left)


def spread(columns: Tensor) -> Tensor:
    """The standard deviation of each user's scores, by which members are put on one scale."""
    deviations = (columns - columns.mean(0)).square_().mean(0).sqrt_()
    return deviations.masked_fill_(deviations == 0, 1)


MODEL = Blend

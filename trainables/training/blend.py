"""Several recommenders as one model: a weighted sum of their scores."""

from collections.abc import Iterator
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn

from trainables.data.dataset import Interactions
from trainables.model import Learner, Model
from trainables.models import find_model
from trainables.params import Params
from trainables.scoring import Computed, Scorer
from trainables.training.optimizer import Optimizer


class Member(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: str
    weight: float = Field(ge=0)
    # How long it trains; a part of an epoch counts.
    epochs: float = Field(ge=0)
    params: dict[str, Any]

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

    def __init__(self, params: BlendParams, data: Interactions, rng: torch.Generator) -> None:
        super().__init__(params, data, rng)
        self.models = [
            kind(own, data, torch.Generator(self.device).manual_seed(rng.initial_seed()))
            for kind, own in (member.parsed() for member in params.members)
        ]
        self.members = nn.ModuleList(self.models)
        self.training_steps = [
            (model, round(member.epochs * model.steps_per_epoch))
            for model, member in zip(self.models, params.members, strict=True)
            if isinstance(model, Learner)
        ]
        self.steps_per_epoch = max(1, sum(steps for _, steps in self.training_steps))

    @classmethod
    def dense_values(cls, params: BlendParams, data: Interactions) -> int:
        parsed = (member.parsed() for member in params.members)
        return sum(
            kind.dense_values(own, data) + kind.kept_values(own, data) for kind, own in parsed
        )

    def steps(self) -> Iterator[Tensor]:
        """Take the next step, and yield its loss."""
        for model, steps in self.training_steps:
            yield from map(Optimizer(model).take, range(steps))

    def scorer(self) -> Computed:
        return self.mix([model.scorer() for model in self.models])

    def mix(self, scorers: list[Scorer]) -> Computed:
        """Of a scorer for each member."""
        weights = [member.weight for member in self.params.members]

        def columns(users: Tensor) -> Tensor:
            parts = (scorer.columns(users) for scorer in scorers)
            total = torch.zeros(self.data.items, len(users), device=self.device)
            for part, weight in zip(parts, weights, strict=True):
                total.addcmul_(part, weight / spread(part))
            return total

        return Computed(columns)


def spread(columns: Tensor) -> Tensor:
    """The standard deviation of each user's scores, by which members are put on one scale."""
    deviations = (columns - columns.mean(0)).square_().mean(0).sqrt_()
    return deviations.masked_fill_(deviations == 0, 1)


MODEL = Blend

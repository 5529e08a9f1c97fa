"""What a search is: everything that must stay the same for a folder's trials to compare."""

from dataclasses import dataclass
from typing import Any

from search.space import Space
from trainables.data.parts import Dataset
from trainables.data.source import Source
from trainables.models import find_model
from trainables.trainer import Recipe


@dataclass(frozen=True, kw_only=True)
class Plan:
    model: str
    metric: str
    seed: int
    space: Space
    source: Source
    dataset: Dataset
    refit: bool

    def recipe(self, params: dict[str, Any]) -> Recipe:
        return Recipe(model=self.model, params=params, metric=self.metric, seed=self.seed)

    @property
    def trial_memory(self) -> int:
        """About how many bytes the largest trial in the space needs."""
        model = find_model(self.model)
        largest = {name: self.space.largest(name) for name in ("embedding_dim", "layers")}
        return model.memory(model.Params.parse(largest), self.dataset.training)

    @property
    def small(self) -> bool:
        return self.trial_memory <= 10**9

    def identity(self) -> dict[str, Any]:
        """Data is known by its content, so files may be moved or saved again."""
        return {
            "model": self.model,
            "data": self.dataset.fingerprint,
            "metric": self.metric,
            "seed": self.seed,
            "space": self.space.entries(),
        }

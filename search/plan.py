"""What a search is: everything that must stay the same for a folder's trials to compare."""

from dataclasses import dataclass
from typing import Any

from search.space import Space
from trainables.data.load import Source
from trainables.data.parts import Dataset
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
    def small(self) -> bool:
        """Whether even the largest trial in the space needs little memory, about 2 GB at most."""
        nodes = sum(map(len, self.dataset.ids.values()))
        values = nodes * self.space.largest("embedding_dim") * (self.space.largest("layers") + 1)
        return values <= 2**24 and len(self.dataset.training.train) <= 2**21

    def identity(self) -> dict[str, Any]:
        """Data is known by its content, so files may be moved or saved again."""
        return {
            "model": self.model,
            "data": self.dataset.fingerprint,
            "metric": self.metric,
            "seed": self.seed,
            "space": self.space.entries(),
        }

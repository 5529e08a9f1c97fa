"""What a search is: everything that must stay the same for a folder's trials to compare."""

from dataclasses import dataclass, field
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution

from search.config.request import as_flags
from search.config.space import Space, distribution
from search.config.tracking import Tracking
from search.storage.trial import Trial
from trainables.data.dataset import Dataset, Task
from trainables.data.source import Source
from trainables.data.summary import survey
from trainables.model import Model
from trainables.models import digest, find_model
from trainables.training.trainer import Recipe


@dataclass(frozen=True)
class ModelSpec:
    """A model in the search."""

    name: str
    space: Space
    # The source of a model that is not built in.
    code: str | None = None

    @property
    def kind(self) -> type[Model]:
        return find_model(self.name, self.code)

    @property
    def file(self) -> str | None:
        """The name of that source's copy in the output folder."""
        return None if self.code is None else f"{self.name}.py"


@dataclass(frozen=True, kw_only=True)
class SearchConfig:
    models: dict[str, ModelSpec]
    metric: str
    # Those that the test reports besides.
    metrics: tuple[str, ...] = ()
    seed: int
    source: Source
    dataset: Dataset
    refit: bool = False
    blend: bool = False
    baselines: bool = False
    # Reruns of each finalist. None takes a few, as far as time allows.
    reruns: int | None = None
    # Every point is trained in full, and tested.
    grid: bool = False
    # It is one of a comparison: its best trial alone is rerun and tested.
    compared: bool = False
    # How many users are scored, where a sample stands for all.
    valid_users: int | None = None
    test_users: int | None = None
    tracking: Tracking | None = None
    # What was asked for, as search.json keeps it, and files that it needs in the output folder.
    request: dict[str, Any] = field(default_factory=dict)
    attachments: dict[str, bytes] = field(default_factory=dict)

    @property
    def task(self) -> Task:
        return next(iter(self.models.values())).kind.task

    def recipe(self, trial: Trial, rerun: int = 0) -> Recipe:
        spec = self.models.get(trial.model) if trial.origin != "baseline" else None
        return Recipe(
            model=trial.model,
            code=spec.code if spec else None,
            params=trial.params,
            metric=self.metric,
            seed=(self.seed + rerun) % 2**63,
            valid_users=self.valid_users,
            test_users=self.test_users,
        )

    def for_optuna(self, trial: Trial) -> tuple[dict[str, Any], dict[str, BaseDistribution]]:
        """A trial's searched values and their ranges. Optuna takes no value outside its range."""
        space, several = self.models[trial.model].space, len(self.models) > 1
        # It also holds a name to one kind of range in a study.
        prefix, inside = f"{trial.model}." if several else "", space.inside(trial.params)
        params = {prefix + name: value for name, value in inside.items()}
        ranges = {prefix + name: distribution(space.domains[name]) for name in inside}
        if several:
            params["model"] = trial.model
            ranges["model"] = CategoricalDistribution(sorted(self.models))
        return params, ranges

    def notes(self) -> dict[str, Any]:
        """What search.json holds besides."""
        return {
            "request": self.request,
            "valid_users": self.valid_users,
            "attached": list(self.attachments),
            "command": f"python -m search.run {as_flags(self.request)}",
            "survey": survey(self.source, self.dataset),
        }

    def defaults(self) -> dict[str, dict[str, Any]]:
        """Each model's parameters, as they are in a folder that is older than some of them."""
        return {name: one.kind.Params().model_dump() for name, one in self.models.items()}

    def identity(self) -> dict[str, Any]:
        """Data is known by its content, so files may be moved or saved again."""
        models = self.models.items()
        return {
            "model": ",".join(sorted(self.models)),
            "code": {name: digest(one.code) for name, one in models if one.code is not None},
            "data": self.dataset.fingerprint,
            "details": self.dataset.details_digest,
            "metric": self.metric,
            "seed": self.seed,
            "grid": self.grid or None,  # as in a folder that is older than grids
            "space": {name: one.space.entries() for name, one in models},
        }

"""best.yaml: all that `search.train` needs to get the same scores again."""

from fractions import Fraction
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from search.storage.files import FORMAT_VERSION, check_version, read_yaml, write
from search.storage.format_1 import reading_then
from trainables.data.dataset import Dataset
from trainables.data.source import Source
from trainables.errors import InputError
from trainables.models import BLEND, digest, read_model
from trainables.params import explain
from trainables.training.trainer import Recipe

_LIBRARIES = ("graphtune", "torch", "numpy", "pandas", "ray", "optuna")


class Best(BaseModel):
    model_config = ConfigDict(extra="forbid", protected_namespaces=())

    format_version: int = FORMAT_VERSION
    model: str
    # Of a model that is not built in. Its file, MODEL.py, lies beside this one.
    model_digest: str | None = None
    params: dict[str, Any]
    metric: str
    valid: dict[str, float]
    # None for a blend.
    trial: int | None
    # How many users were scored, where a sample stood for all.
    valid_users: int | None = None
    test_users: int | None = None
    best_epoch: int
    # Exact even where the time limit ended the trial in the middle of an epoch.
    best_step: int = Field(ge=1)
    steps_per_epoch: int | None = Field(None, ge=1)
    validate_every: int = Field(ge=1)
    refit: bool
    # Written by `search.train --all`: nothing was held out, and so nothing was scored.
    all_rows: bool = False
    seed: int = Field(ge=0, lt=2**63)
    threads: int = Field(ge=1)
    device: str
    # Of the training's products. It repeats what `params` says, of the model or a blend's member.
    precision: Literal["float32", "bfloat16"] = "float32"
    data: Source
    synthetic: bool
    fingerprint: str
    # Of the data's times and amounts, if it has any.
    details: str | None = None
    versions: dict[str, str]

    @classmethod
    def of(cls, recipe: Recipe, dataset: Dataset, source: Source, **training: Any) -> Self:
        """`training` has the fields that say how it went."""
        parts = configurations(recipe.model, recipe.params)
        low = any(params.get("precision") == "bfloat16" for _, params in parts)
        return cls(
            model=recipe.model,
            model_digest=None if recipe.code is None else digest(recipe.code),
            params=recipe.params,
            metric=recipe.metric,
            seed=recipe.seed,
            valid_users=recipe.valid_users,
            test_users=recipe.test_users,
            precision="bfloat16" if low else "float32",
            data=source,
            synthetic=source.synthetic,
            fingerprint=dataset.fingerprint,
            details=dataset.details_digest,
            versions={name: _version(name) for name in _LIBRARIES},
            **training,
        )

    @property
    def exact_epochs(self) -> Fraction:
        """Earlier releases kept only the epochs begun."""
        if self.steps_per_epoch is None:
            return Fraction(self.best_epoch)
        return Fraction(self.best_step, self.steps_per_epoch)

    @classmethod
    def read(cls, path: Path) -> Self:
        content = read_yaml(path)
        check_version(content, path)
        if content["format_version"] == 1 and isinstance(data := content.get("data"), dict):
            content["data"] = data | reading_then("auc" in (content.get("valid") or ()))
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise InputError(f"in {path}, {explain(error)}") from None

    def write(self, path: Path) -> None:
        write(path, yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False))

    def recipe(self, folder: Path) -> Recipe:
        """`folder` is where this file was read from."""
        code = None
        if self.model_digest:
            file = folder / f"{Path(self.model).name}.py"
            _, code = read_model(str(file))
            if code is None or digest(code) != self.model_digest:
                raise InputError(f"{file} is not the model that this export was tuned with")
        return Recipe(
            model=self.model,
            code=code,
            params=self.params,
            metric=self.metric,
            seed=self.seed,
            valid_users=self.valid_users,
            test_users=self.test_users,
        )


def configurations(model: str, params: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """A model with its parameters or, for a blend, each member with its own."""
    if model != BLEND:
        return [(model, params)]
    return [(one["model"], one["params"]) for one in params["members"]]


def _version(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:  # run from a folder, as `ray job submit` does
        return "not installed"

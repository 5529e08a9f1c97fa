"""best.yaml: all that `search.train` needs to get the same scores again."""

from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from search.storage.files import FORMAT_VERSION, check_version, read_yaml, write
from search.storage.format_1 import reading_then
from trainables.data.source import Source
from trainables.errors import InputError
from trainables.models import digest, read_model
from trainables.params import explain
from trainables.training.trainer import Recipe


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
    validate_every: int = Field(ge=1)
    refit: bool
    seed: int = Field(ge=0, lt=2**63)
    threads: int = Field(ge=1)
    device: str
    # Of the training's products. It repeats what `params` says, of the model or a blend's member.
    precision: Literal["float32", "bfloat16"] = "float32"
    data: Source
    synthetic: bool
    fingerprint: str
    versions: dict[str, str]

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

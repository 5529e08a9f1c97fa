"""What a search leaves for people and programs to read."""

import csv
import io
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.torch
import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from search.files import FORMAT_VERSION, check_version, read_yaml, replacing, write, write_json
from search.final import Final
from search.plan import Plan
from search.record import Record
from search.study import Study
from trainables.data.source import Source
from trainables.errors import InputError
from trainables.params import explain

_LIBRARIES = ("graphtune", "torch", "numpy", "pandas", "ray", "optuna")


class Best(BaseModel):
    """best.yaml: all that `search.train` needs to get the same scores again."""

    model_config = ConfigDict(extra="forbid")

    format_version: int = FORMAT_VERSION
    model: str
    params: dict[str, Any]
    metric: str
    valid: dict[str, float]
    trial: int
    best_epoch: int
    # Exact even where the time limit ended the trial in the middle of an epoch.
    best_step: int = Field(ge=1)
    validate_every: int = Field(ge=1)
    refit: bool
    seed: int = Field(ge=0, lt=2**63)
    threads: int = Field(ge=1)
    device: str
    precision: Literal["float32"] = "float32"
    data: Source
    synthetic: bool
    fingerprint: str
    versions: dict[str, str]

    @classmethod
    def read(cls, path: Path) -> "Best":
        content = read_yaml(path)
        check_version(content, path)
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise InputError(f"in {path}, {explain(error)}") from None


def write_trials(folder: Path, plan: Plan, study: Study) -> None:
    names = list(plan.space.starts[0])
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["number", "model", "state", "score", "epochs", "seconds", *names, "reason"])
    for r in sorted(study.finished, key=lambda record: record.number):
        head = [r.number, plan.model, r.state, r.score, r.epochs, round(r.seconds, 3)]
        table.writerow([*head, *(r.params[name] for name in names), r.reason])
    write(folder / "trials.csv", text.getvalue())


def write_winner(folder: Path, plan: Plan, winner: Record, final: Final) -> None:
    """The model, then best.yaml. Until `write_summary` follows, the export is not whole."""
    assert winner.best is not None
    (folder / "summary.json").unlink(missing_ok=True)
    ids = plan.dataset.ids
    metadata = {"format_version": str(FORMAT_VERSION)}
    write(
        folder / "weights.safetensors", safetensors.torch.save(final.model.state_dict(), metadata)
    )
    write_json(folder / "ids.json", dict(ids))
    if final.model.task == "recommend":
        users, items = np.split(final.model.vectors().cpu().numpy(), [len(ids["users"])])
        with replacing(folder / "embeddings.npz") as file:
            np.savez(file, user_ids=ids["users"], item_ids=ids["items"], users=users, items=items)
    best = Best(
        model=plan.model,
        params=winner.params,
        metric=plan.metric,
        valid=winner.best.scores,
        trial=winner.number,
        best_epoch=winner.best.epoch,
        best_step=winner.best.step,
        validate_every=winner.validate_every,
        refit=final.refitted,
        seed=plan.seed,
        threads=winner.threads,
        device=winner.device,
        data=plan.source,
        synthetic=plan.source.synthetic,
        fingerprint=plan.dataset.fingerprint,
        versions={name: version(name) for name in _LIBRARIES},
    )
    write(folder / "best.yaml", yaml.safe_dump(best.model_dump(), sort_keys=False))


def write_summary(
    folder: Path, plan: Plan, study: Study, test: dict[str, float], refit: bool
) -> dict[str, Any]:
    winner, source = study.leader, plan.source
    assert winner is not None and winner.best is not None
    summary = {
        "model": plan.model,
        "metric": plan.metric,
        "params": winner.params,
        "trial": winner.number,
        "best_epoch": winner.best.epoch,
        "refit": refit,
        "valid": winner.best.scores,
        "test": test,
        "trials": study.counts(),
        "data": {
            "name": source.name,
            "synthetic": source.synthetic,
            "fingerprint": plan.dataset.fingerprint,
        },
    }
    write_json(folder / "summary.json", summary)
    return summary


def exported_test(folder: Path, winner: Record, refit: bool) -> dict[str, float] | None:
    """The test scores, if the folder already has a whole export of this winner."""
    if not all((folder / name).exists() for name in ("summary.json", "best.yaml")):
        return None
    summary = json.loads((folder / "summary.json").read_bytes())
    return (
        summary["test"] if (summary["trial"], summary["refit"]) == (winner.number, refit) else None
    )

"""Exports that are made without a search."""

import shlex
from unittest import mock

from search import api, train
from search.storage.best import Best

LEARNING = {"embedding_dim": 16, "epochs": 30, "lr": 0.05, "l2": 1e-3, "batch_size": 1024}
SETTINGS = {
    **dict.fromkeys(["lightgcn", "mf", "xsimgcl"], LEARNING),
    "ngcf": LEARNING | {"lr": 0.02, "layers": 1},
    "filter": {"rank": 12},
}


def trained(model, table, out, flags="--all", **params):
    """By `search.train`. A blend has a model that learns and one that does not."""
    table.to_csv(file := out.with_suffix(".csv"), index=False)
    if model == "blend":
        best = Best.read(trained("mf", table, out, flags, epochs=1) / "best.yaml")
        members = [
            {"model": name, "weight": 0.5, "epochs": 29.5, "params": SETTINGS[name]}
            for name in ("lightgcn", "filter")
        ]
        changes = {"model": model, "params": {"members": members}}
        best.model_copy(update=changes).write(out.with_suffix(".yaml"))
        api.retrain(out.with_suffix(".yaml"), out=out)
        return out
    values = [f"{name}={value}" for name, value in (SETTINGS.get(model, {}) | params).items()]
    words = ["--model", model, "--data", str(file), "--out", str(out), *shlex.split(flags)]
    with mock.patch("trainables.runtime.configure"):
        assert train.main(words + ["--set", *values] * bool(values)) == 0
    return out

"""WarpRec's own 16-trial search, run in its environment: `MODEL SPLIT_FOLDER SCRATCH`.

Prints its wall time, without Ray's start, and its test Recall@20 in graphtune's protocol.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

# graphtune's ranges, at the batch size and epoch limit that WarpRec can afford.
_SPACES: dict[str, dict[str, Any]] = {
    "LightGCN": {
        "embedding_size": ["choice", 32, 64, 128, 256],
        "n_layers": ["choice", 1, 2, 3, 4],
        "reg_weight": ["loguniform", 1e-5, 1e-2],
        "learning_rate": ["loguniform", 1e-3, 5e-2],
    },
    "NGCF": {
        "embedding_size": ["choice", 32, 64, 128],
        "weight_size": ["choice", [64], [64, 64], [64, 64, 64]],
        "node_dropout": 0.0,
        "message_dropout": ["uniform", 0.0, 0.6],
        "reg_weight": ["loguniform", 1e-5, 5e-2],
        "learning_rate": ["loguniform", 1e-3, 2e-2],
    },
}


def configuration(name: str, split: Path, out: Path, address: str, cores: int) -> dict[str, Any]:
    optimization = {
        "strategy": "optuna",
        "scheduler": "asha",
        "num_samples": 16,
        "max_concurrent_trials": cores,
        "num_workers": 0,
        "properties": {"max_t": 200, "grace_period": 20, "reduction_factor": 3},
    }
    settings = _SPACES[name] | {
        "batch_size": 2048,
        "epochs": 200,
        "optimization": optimization,
        "early_stopping": {"patience": 20, "grace_period": 20},
        "meta": {"save_recs": True},
    }
    return {
        "reader": {
            "loading_strategy": "split",
            "data_type": "transaction",
            "reading_method": "local",
            "rating_type": "implicit",
            "split": {"local_path": str(split)},
        },
        "writer": {
            "dataset_name": "set",
            "writing_method": "local",
            "local_experiment_path": str(out),
            "recommendation": {"k": 1000},
        },
        "models": {name: settings},
        "evaluation": {"top_k": [20], "metrics": ["Recall"], "validation_metric": "Recall@20"},
        "general": {"ray_address": address},
    }


def recall(lists: pd.DataFrame, valid: pd.DataFrame, test: pd.DataFrame) -> float:
    """With validation items hidden, and test items that the model does not know as misses."""
    unseen = lists.merge(valid, how="left", indicator=True).query("_merge == 'left_only'")
    top = unseen.groupby("user_id").head(20)[["user_id", "item_id"]]
    hit = test.merge(top, how="left", indicator=True)["_merge"] == "both"
    return float(hit.groupby(test.user_id).mean().mean())


def main(model: str, folder: Path, scratch: Path) -> None:
    # Keep this Ray on this machine: with that file at home it asks no cloud metadata address.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(
        HOME=str(scratch),
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/",
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
    )
    import ray

    (scratch / "split").mkdir()
    parts = {}
    # Under any other name than validation.tsv, it would select on test.
    for ours, theirs in (("train", "train"), ("valid", "validation"), ("test", "test")):
        parts[ours] = pd.read_csv(folder / f"{ours}.tsv", sep="\t", names=["user_id", "item_id"])
        parts[ours].to_csv(scratch / "split" / f"{theirs}.tsv", sep="\t", index=False)
    cores = len(os.sched_getaffinity(0))
    # It needs the dashboard, and one logical CPU to spare.
    context = ray.init("local", num_cpus=cores + 1, include_dashboard=True, log_to_driver=False)
    name = {name.lower(): name for name in _SPACES}[model]
    address = context.address_info["gcs_address"]
    settings = configuration(name, scratch / "split", scratch / "out", address, cores)
    (scratch / "search.yaml").write_text(yaml.safe_dump(settings))
    started = time.perf_counter()
    command = [sys.executable, "-m", "warprec.run", "-c", "search.yaml", "-p", "train"]
    subprocess.run(command, cwd=scratch, stdout=sys.stderr, check=True)
    seconds = time.perf_counter() - started
    ray.shutdown()
    shutil.rmtree(context.address_info["session_dir"], ignore_errors=True)
    (file,) = (scratch / "out").glob("**/recs/*.tsv")
    score = recall(pd.read_csv(file, sep="\t"), parts["valid"], parts["test"])
    print(json.dumps({"seconds": seconds, "recall@20": score}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))

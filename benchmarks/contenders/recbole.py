import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.utils import get_model, get_trainer

from benchmarks.contenders import Calls, adam_step, endless

_SCRATCH = tempfile.TemporaryDirectory()


def build(model: str, data: dict[str, Any], params: dict[str, Any], device: str) -> Calls:
    os.chdir(_SCRATCH.name)  # it writes logs where it stands
    del sys.argv[1:]  # and reads the command line
    Path("set").mkdir()
    for name, part in (("train", "train"), ("valid", "valid"), ("test", "valid")):
        header = "user_id:token\titem_id:token"
        np.savetxt(f"set/set.{name}.inter", data[part], "%d", "\t", header=header, comments="")
    settings = {
        "data_path": ".",
        "benchmark_filename": ["train", "valid", "test"],
        "use_gpu": device == "cuda",
        "embedding_size": params["embedding_dim"],
        "n_layers": params["layers"],
        "hidden_size_list": [params["embedding_dim"]] * params["layers"],
        "node_dropout": 0.0,
        "message_dropout": params["dropout"],
        "train_batch_size": params["batch_size"],
        # In scores, not users: by default it ranks one user at a time.
        "eval_batch_size": 256 * int(data["shape"][1]),
        "metrics": ["Recall", "NDCG"],
        "topk": [20],
        "valid_metric": "Recall@20",
    }
    name = {"lightgcn": "LightGCN", "ngcf": "NGCF"}[model]
    config = Config(name, "set", config_dict=settings)
    train, valid, _ = data_preparation(config, create_dataset(config))
    net = get_model(name)(config, train._dataset).to(config["device"])
    trainer = get_trainer(config["MODEL_TYPE"], name)(config, net)
    batches = endless(lambda: train)

    def validate() -> object:
        net.restore_user_e = net.restore_item_e = None
        return trainer.evaluate(valid, load_best_model=False)

    return adam_step(net, params["lr"], lambda: net.calculate_loss(next(batches))), validate

from typing import Any

import pandas as pd
from warprec.data import Dataset
from warprec.evaluation import Evaluator
from warprec.utils.registry import model_registry

from benchmarks.contenders import Calls, adam_step, endless


def build(model: str, data: dict[str, Any], params: dict[str, Any], device: str) -> Calls:
    parts = (
        pd.DataFrame(data[part], columns=["user_id", "item_id"]) for part in ("train", "valid")
    )
    dataset = Dataset(*parts)
    settings = {
        "embedding_size": params["embedding_dim"],
        "n_layers": params["layers"],
        "weight_size": [params["embedding_dim"]] * params["layers"],
        "node_dropout": 0.0,
        "message_dropout": params["dropout"],
        "reg_weight": 1e-4,
        "batch_size": params["batch_size"],
        "epochs": 1,
        "learning_rate": params["lr"],
    }
    net = model_registry.get(
        name=model, params=settings, info=dataset.info(), interactions=dataset.train_set
    )
    net.log = lambda *args, **options: None  # it has no Lightning trainer to log to
    loader = net.get_dataloader(interactions=dataset.train_set, sessions=dataset.train_session)
    batches = endless(lambda: loader)
    evaluator = Evaluator(["Recall", "nDCG"], [20], train_set=dataset.train_set.get_sparse())

    def validate() -> object:
        net.train()  # drops its cached vectors
        evaluator.evaluate(net, dataset.get_evaluation_dataloader(), "full", dataset)
        return evaluator.compute_results()

    return adam_step(net, params["lr"], lambda: net.training_step(next(batches), 0)), validate

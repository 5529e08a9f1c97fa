from typing import Any

from scipy.sparse import csr_array

from benchmarks.contenders import Calls
from trainables import runtime
from trainables.data.dataset import HeldOut, Interactions, Network, TrainingData
from trainables.evaluation.metrics import DEFAULTS
from trainables.models import find_model
from trainables.training.trainer import Recipe, Trainer


def build(model: str, data: dict[str, Any], params: dict[str, Any], device: str) -> Calls:
    runtime.configure(1)
    task = find_model(model).task
    training: TrainingData
    if task == "link":
        valid, features = HeldOut(data["valid"], data["negatives"]), csr_array(data["features"])
        training = Network(
            nodes=features.shape[0], features=features, train=data["train"], valid=valid
        )
    else:
        users, items = data["shape"].tolist()
        training = Interactions(
            users=users, items=items, train=data["train"], valid=HeldOut(data["valid"])
        )
    recipe = Recipe(model=model, params=params, metric=DEFAULTS[task], seed=0)
    trainer = Trainer(recipe, training, device)
    return trainer.take_step, trainer.validator

"""Takes the recipes on standard input through a trial's life on the pretend device.

Prints, as JSON, each one's scores there and on the CPU, or the error that it ended with.
"""

import json
import sys
import traceback

import safetensors.torch
import torch

from tests import pretend_device
from trainables.data.load import load
from trainables.data.source import Source
from trainables.training.blend import Blend
from trainables.training.blend_weights import choose_weights
from trainables.training.final import finalise
from trainables.training.served import give_back
from trainables.training.trainer import Recipe, Trainer

STEPS = 4


def stored(tensors):
    return safetensors.torch.load(safetensors.torch.save({k: v.cpu() for k, v in tensors.items()}))


def trial(recipe, dataset):
    device, data = pretend_device.NAME, dataset.training
    trainer = Trainer(recipe, data, device)
    steps = STEPS if trainer.optimizer else trainer.last_step
    trainer.train(1 if trainer.optimizer else steps)  # the first step may set things up
    if trainer.optimizer:
        resumed = Trainer(recipe, data, device)
        resumed.restore(stored(trainer.checkpoint()))
        resumed.train(steps)
        with pretend_device.counting(may_wait=False):
            while trainer.step < steps:
                trainer.take_step()
        assert torch.equal(resumed.model.vectors(), trainer.model.vectors())
        trainer.validator.time()
    with pretend_device.counting() as validation:
        valid = trainer.validate().score
    model, weights = trainer.model, stored(trainer.best_weights)
    if isinstance(model, Blend):
        choose_weights([one.scorer() for one in model.models], data, trainer.metric, model.device)
    closing = {"weights": weights, "steps": steps, "refit": False, "device": device}
    final = finalise(recipe, dataset, keep_model=True, judge_lists=True, **closing)
    give_back(recipe, dataset, **closing)
    return weights, {"scores": [valid, final.test[recipe.metric]], "validation": vars(validation)}


def outcome(recipe, dataset):
    try:
        with pretend_device.plugged_in():
            weights, found = trial(recipe, dataset)
    except Exception as error:
        return {"error": type(error).__name__, "traceback": traceback.format_exc()}
    trainer = Trainer(recipe, dataset.training)
    trainer.model.load_state_dict(weights)
    test = trainer.model.test(dataset.test, trainer.metric).scores[recipe.metric]
    return found | {"on_cpu": [trainer.validate().score, test]}


if __name__ == "__main__":
    torch.set_num_threads(1)
    samples = {task: load(Source(location="sample"), task) for task in ("recommend", "link")}
    recipes = {name: Recipe(**fields) for name, fields in json.load(sys.stdin).items()}
    tasks = {name: "link" if one.metric == "auc" else "recommend" for name, one in recipes.items()}
    json.dump({name: outcome(recipes[name], samples[tasks[name]]) for name in recipes}, sys.stdout)

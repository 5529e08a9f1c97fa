"""The GPU path, as far as it can be tested without a GPU: see tests/pretend_device.py."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from trainables.evaluation.metrics import DEFAULTS
from trainables.models import BLEND, find_model, model_names
from trainables.scoring import few_users

# Small, and with a new epoch among the first few steps.
QUICK = {"embedding_dim": 8, "negatives": 128, "rank": 16, "batch_size": 4096, "examples": 500}
NOISY = {"dropout": 0.2, "edge_dropout": 0.2}
FAULTY = """
import torch
from trainables.models.mf import MF

class Faulty(MF):
    def backward(self, batch):
        loss, table = super().backward(batch), self.embedding.detach()
        {}
        return loss

MODEL = Faulty
"""
FAULTS = {
    "table + torch.ones(table.shape)": "DeviceMixError",
    "torch.ones(len(table))[batch[0]]": "DeviceMixError",
    "torch.rand(3, generator=self.rng)": "DeviceMixError",
    "torch.rand(3, generator=torch.Generator(), device=self.device)": "DeviceMixError",
    "loss.item()": "HostWaitError",
    "loss.cpu()": "HostWaitError",
    "batch.tolist()": "HostWaitError",
    "1 if loss > 0 else 0": "HostWaitError",
    "batch.unique()": "HostWaitError",
    "table[table > 0]": "HostWaitError",
    "batch[0].repeat_interleave(batch[0])": "HostWaitError",
    "torch.tensor([1.0, 2.0], device=self.device)": "HostWaitError",
    "table * torch.tensor(2.0)": None,
}


def recipe(model, params, code=None):
    kind = find_model(model, code)
    params = {key: value for key, value in params.items() if key in kind.Params.model_fields}
    return {
        "model": model,
        "params": params,
        "metric": DEFAULTS[kind.task],
        "seed": 0,
        "code": code,
    }


def sound_recipes():
    for name in model_names():
        yield name, recipe(name, QUICK)
        for preset in find_model(name).Params.presets[:1]:
            yield f"{name}, preset", recipe(name, preset | QUICK | NOISY)
    yield "lightgcn, last layer", recipe("lightgcn", QUICK | {"last_layer": True})
    yield "ngcf, bare", recipe("ngcf", QUICK | NOISY | {"transforms": False, "activation": False})
    yield "filter, candidates", recipe("filter", {"order": 3, "candidates": 50})
    decoder = {"decoder_layers": 1, "shared_neighbours": True, "hard_share": 0.2}
    yield "gcn, decoder", recipe("gcn", QUICK | decoder | {"batch_size": 256})
    linking = [
        {"model": name, "weight": 1, "epochs": 1, "params": recipe(name, QUICK)["params"]}
        for name in ("gcn", "trees")
    ]
    yield "link blend", recipe(BLEND, {"members": linking}) | {"metric": "auc"}
    yield "ease, sparse", recipe("ease", {"block": 200})
    members = [
        {"model": name, "weight": 1, "epochs": 1, "params": recipe(name, QUICK)["params"]}
        for name in ("filter", "mf", "itemknn")
    ]
    yield BLEND, recipe(BLEND, {"members": members})


SOUND = dict(sound_recipes())


@pytest.fixture(scope="module")
def outcomes():
    faulty = {line: recipe("faulty", QUICK, FAULTY.format(line)) for line in FAULTS}
    done = subprocess.run(
        [sys.executable, "-m", "tests.on_pretend_device"],
        input=json.dumps(SOUND | faulty),
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", SOUND)
def test_a_trial_runs_on_a_device_and_scores_as_on_the_cpu(name, outcomes):
    found = outcomes[name]
    assert "error" not in found, found["traceback"]
    assert found["scores"] == pytest.approx(found["on_cpu"], abs=0.005)


@pytest.mark.parametrize("line", FAULTS)
def test_a_planted_fault_is_caught(line, outcomes):
    assert outcomes[line].get("error") == FAULTS[line], outcomes[line].get("traceback")


@pytest.mark.parametrize(
    ("name", "most"), [("filter, preset", 300), ("ease", 200), ("itemknn", 120), (BLEND, 300)]
)
def test_a_device_validates_in_few_launches(name, most, outcomes):
    """In a CPU's chunks, the sample's users would take several times as many."""
    found = outcomes[name]["validation"]
    assert found["launches"] < most and found["waits"] < 40


def test_a_gpu_takes_many_users_at_once_as_far_as_its_memory_goes():
    gpu, cpu = torch.device("cuda"), torch.device("cpu")
    assert [few_users(gpu, rows) for rows in (40_000, 2**19, 10**8)] == [2048, 256, 64]
    assert few_users(cpu, 40_000) == 64

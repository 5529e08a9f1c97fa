"""What is refused or found out before a Ray of our own starts."""

import re
import warnings
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from search import api, run
from search.config.affordable import affordable_spaces
from search.config.build import build_config
from search.execution import embedded_ray
from search.execution.resources import Demand
from search.execution.workers import find_machines
from trainables import runtime
from trainables.gpus import find_gpus
from trainables.log import showing_progress

PRIVATE = re.compile(
    r"\bray(\.\w+)*\._[a-z]|\bray\.(experimental|autoscaler|tune\.execution)|\bmock\b"
)


def test_an_untested_version_is_not_started(command, monkeypatch, tmp_path):
    monkeypatch.setattr("ray.__version__", "2.99.0")
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))
    code, _, err = command(run, "--model mf --data sample")
    assert (code, "Ray 2.99.0 may open ports" in err, list(tmp_path.iterdir())) == (2, True, [])
    with pytest.raises(ValueError, match="may open ports"), embedded_ray.embedding(str(tmp_path)):
        pass
    assert find_machines({"address": "127.0.0.1:1"}).address == "127.0.0.1:1"


def test_one_file_alone_uses_rays_private_names():
    files = Path(api.__file__).parent.rglob("*.py")
    assert [file.name for file in files if PRIVATE.search(file.read_text())] == ["embedded_ray.py"]


@pytest.fixture
def with_gpus(monkeypatch):
    """Takes each card's compute capability, and the driver's complaint if it has one."""

    def with_gpus(*capabilities, complaint=None):
        def is_available():
            if complaint:
                warnings.warn(complaint, stacklevel=1)
            return not complaint

        cards = [
            SimpleNamespace(name=f"Card {n}", major=n // 10, minor=n % 10, total_memory=n * 10**8)
            for n in capabilities
        ]
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
        monkeypatch.setattr(torch.cuda, "is_available", is_available)
        monkeypatch.setattr(torch.cuda, "get_device_properties", cards.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90", "compute_120"])
        monkeypatch.delenv("RAY_ADDRESS", raising=False)
        find_gpus.cache_clear()

    yield with_gpus
    find_gpus.cache_clear()


@pytest.mark.parametrize(
    ("cards", "complaint", "said"),
    [
        ([90], "The NVIDIA driver is\ntoo old", "Not using 1 GPU: The NVIDIA driver is too old"),
        ([61], None, "Card 61: it is sm_61, and this build of PyTorch needs sm_75 or later"),
    ],
)
def test_an_unusable_gpu_is_named_and_all_cores_are_used(cards, complaint, said, with_gpus, capsys):
    with_gpus(*cards, complaint=complaint)
    with showing_progress():
        machines, node = find_machines({}), embedded_ray.local_resources()
    assert said in capsys.readouterr().err
    assert machines.slot([node], Demand()).count([node]) == node["CPU"]
    assert runtime.device_like("cuda") == "cpu"


def test_of_several_gpus_only_the_usable_ones_are_offered(with_gpus, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,2,7")
    with_gpus(61, 90, 75)
    assert (find_gpus().ids, find_machines({}).gpu_memory) == (("2", "7"), 75e8)


def test_with_a_gpu_a_model_is_not_left_out_for_its_cost_on_a_cpu(no_ray, monkeypatch):
    for name in ("filter.Filter", "itemknn.ItemKNN"):
        monkeypatch.setattr(f"trainables.models.{name}.core_seconds", lambda *_: 100)
    monkeypatch.setattr("trainables.models.itemknn.ItemKNN.uses_device", False)
    config, _ = build_config("filter,itemknn,mf", "sample", {})
    assert list(affordable_spaces(config, 60, local=True, on_gpus=False)) == ["mf"]
    assert list(affordable_spaces(config, 60, local=True, on_gpus=True)) == ["mf", "filter"]

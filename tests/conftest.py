import os
import shlex
from pathlib import Path

import pytest
import torch

from trainables.data.load import load
from trainables.data.source import Source

os.environ["GRAPHTUNE_OFFLINE"] = "1"
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("GRAPHTUNE_DATA"):
        pytest.skip("GRAPHTUNE_DATA does not name a folder of real data")
    return Path(os.environ["GRAPHTUNE_DATA"])


@pytest.fixture(scope="session")
def samples():
    return {task: load(Source(location="sample"), task) for task in ("recommend", "link")}


@pytest.fixture
def no_data(monkeypatch, tmp_path):
    """A machine with no data set on it."""
    monkeypatch.delenv("GRAPHTUNE_DATA", raising=False)
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")


@pytest.fixture
def no_ray(tmp_path, monkeypatch):
    """Searches run in this process, in a folder of the test's own."""
    from tests.without_ray import without_ray

    monkeypatch.chdir(tmp_path)
    with without_ray():
        yield


@pytest.fixture
def clock(monkeypatch):
    """Searches read this clock in place of the real one."""
    from tests.without_ray import TickingClock

    monkeypatch.setattr("search.api.clock", ticking := TickingClock(1 / 64))
    return ticking


@pytest.fixture
def command(capsys, no_ray, no_data):
    def command(module, line):
        capsys.readouterr()
        return module.main(shlex.split(line)), *capsys.readouterr()

    return command


@pytest.fixture
def float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    return torch.device(request.param)

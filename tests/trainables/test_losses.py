"""A step's loss on an accelerator is the CPU's, and never waits for the host."""

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from tests.helpers import make_trainer, tiny_interactions

# Their result's shape, or the result itself, has to reach the host.
WAITING = {"_unique2", "unique_consecutive", "nonzero", "masked_select", "_local_scalar_dense"}
SOFTMAX = {"loss": "softmax", "negatives": 7}


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names, self.products = set(), []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        self.names.add(name := func.overloadpacket.__name__)
        if name in ("mm", "bmm"):
            self.products.append(result.shape)
        return result


@pytest.fixture
def step(monkeypatch):
    monkeypatch.setattr("trainables.models.xsimgcl._CONTRASTED", 24)

    def step(name, settings, *, as_on_a_gpu):
        model = make_trainer(name, tiny_interactions(), embedding_dim=6, **settings).model
        model.few_rows = 0
        batch = next(model.batches())
        with monkeypatch.context() as patch, Operations() as operations:
            if as_on_a_gpu:  # batches come in any order, and the code takes its other branches
                batch = batch.flip(1)
                patch.setattr(torch.Tensor, "is_cpu", False, raising=False)
            loss = model.backward(batch)
        return (loss, model.embedding.grad), operations

    return step


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("batch_size", [1, 12, 64])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("xsimgcl", {}),
        ("xsimgcl", SOFTMAX),
        ("lightgcn", SOFTMAX),
        ("ngcf", SOFTMAX | {"negative_groups": 3}),
    ],
)
def test_the_loss_and_gradient_are_the_same_without_a_wait(name, settings, batch_size, step):
    settings = settings | {"batch_size": batch_size}
    on_cpu, operations = step(name, settings, as_on_a_gpu=False)
    assert operations.names & WAITING
    on_gpu, operations = step(name, settings, as_on_a_gpu=True)
    assert_close(on_gpu, on_cpu)
    assert not operations.names & WAITING


def test_a_gpu_scores_each_user_once_against_the_negatives(step):
    _, operations = step("mf", SOFTMAX | {"batch_size": 64}, as_on_a_gpu=True)
    assert operations.products[0] == (1, tiny_interactions().users, 7)

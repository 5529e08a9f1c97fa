"""`precision=bfloat16` changes a training step's products, and nothing else."""

import pytest
import torch
from torch.nn.functional import cosine_similarity
from torch.utils._python_dispatch import TorchDispatchMode

from tests.helpers import make_trainer
from trainables.ops.backends import available_backends
from trainables.runtime import fast_precision

PRECISIONS = ("float32", "bfloat16")
SMALL = {"embedding_dim": 16, "batch_size": 4096, "lr": 0.03, "dropout": 0.2, "averaging": True}
SOFTMAX = {"loss": "softmax", "negatives": 16, "negative_groups": 4, "temperature": 0.3}
every_recommender = pytest.mark.parametrize("name", ["lightgcn", "ngcf", "mf", "xsimgcl"])


class Products(TorchDispatchMode):
    """The types that dense and sparse products were taken in."""

    def __init__(self):
        super().__init__()
        self.dense, self.sparse = set(), []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name = func.overloadpacket.__name__
        if name in ("mm", "bmm", "addmm", "addmm_"):
            self.dense.add(args[1].dtype)
        elif name.startswith("_embedding_bag"):
            self.sparse.append(args[0].dtype)
        return func(*args, **kwargs or {})


@pytest.fixture
def data(samples):
    return samples["recommend"].training


@every_recommender
def test_a_step_multiplies_in_bfloat16_and_keeps_float32_weights(name, data, device):
    trainer = make_trainer(name, data, device, precision="bfloat16", **SMALL, **SOFTMAX)
    with Products() as products:
        trainer.take_step()
    assert products.dense == {torch.bfloat16}
    # The pairs' own gradient is the one product left: a sum for each block of columns.
    assert products.sparse.count(torch.float32) <= (4 if name == "ngcf" else 1)
    assert (torch.bfloat16 in products.sparse) == (name != "mf")
    kept = {tensor.dtype for tensor in trainer.checkpoint().values() if tensor.is_floating_point()}
    assert kept == {torch.float32}


@every_recommender
def test_scoring_is_in_float32(name, data):
    full, low = (make_trainer(name, data, precision=p, **SMALL).model for p in PRECISIONS)
    assert torch.equal(low.vectors(), full.vectors())


@pytest.mark.parametrize("backend", available_backends())
@pytest.mark.parametrize("name", ["lightgcn", "ngcf", "xsimgcl"])
@pytest.mark.parametrize("options", [{"batch_size": 16, "edge_dropout": 0.2}, SOFTMAX])
def test_the_gradients_are_those_of_float32_to_rounding(name, backend, options, data, device):
    full, low = (
        make_trainer(name, data, device, precision=p, backend=backend, **SMALL | options).model
        for p in PRECISIONS
    )
    losses = [model.backward(next(model.batches())) for model in (full, low)]
    torch.testing.assert_close(*losses, rtol=0.01, atol=0)
    for exact, rounded in zip(full.parameters(), low.parameters(), strict=True):
        assert cosine_similarity(exact.grad.flatten(), rounded.grad.flatten(), 0) > 0.98
        assert rounded.grad.norm().item() == pytest.approx(exact.grad.norm().item(), rel=0.05)


@every_recommender
def test_it_learns_as_well(name, data):
    full, low = (make_trainer(name, data, precision=p, **SMALL, **SOFTMAX) for p in PRECISIONS)
    untrained = full.validate().score
    full.train(80), low.train(80)
    assert low.validate().score == pytest.approx(full.validate().score, abs=0.01)
    assert low.best.score > untrained + 0.05


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        ({"avx2": True, "avx512_f": True, "avx512_bf16": False}, "float32"),
        ({"avx512_bf16": True}, "bfloat16"),
        ({"amx_bf16": True}, "bfloat16"),
        ({"neon": True}, "float32"),
    ],
)
def test_a_cpu_needs_bfloat16_instructions(features, expected, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features, raising=False)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    assert fast_precision("cpu") == expected


@pytest.mark.parametrize(("native", "expected"), [(False, "float32"), (True, "bfloat16")])
def test_a_gpu_that_only_emulates_it_does_not_count(native, expected, monkeypatch):
    monkeypatch.setattr(
        torch.cuda,
        "is_bf16_supported",
        lambda including_emulation=True: native or including_emulation,
    )
    assert fast_precision("cuda") == expected

"""Back ends of the sparse product. The default is the fastest on a CPU."""

import warnings
from collections.abc import Callable
from importlib.util import find_spec

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

Multiply = Callable[[Tensor], Tensor]
# From a CSR matrix's offsets, columns, values and width.
Backend = Callable[[Tensor, Tensor, Tensor, int], Multiply]

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")


def csr_tensor(offsets: Tensor, columns: Tensor, values: Tensor, width: int) -> Tensor:
    shape = len(offsets) - 1, width
    return torch.sparse_csr_tensor(offsets, columns, values, shape, check_invariants=False)


def _bag(offsets: Tensor, columns: Tensor, values: Tensor, width: int) -> Multiply:
    """A CSR row is a weighted bag of rows of the dense matrix."""
    return lambda dense: embedding_bag(
        columns, dense, offsets, mode="sum", per_sample_weights=values, include_last_offset=True
    )


def _csr(offsets: Tensor, columns: Tensor, values: Tensor, width: int) -> Multiply:
    return csr_tensor(offsets, columns, values, width).matmul


def _torch_sparse(offsets: Tensor, columns: Tensor, values: Tensor, width: int) -> Multiply:
    from torch_sparse import SparseTensor

    return SparseTensor(
        rowptr=offsets.long(),
        col=columns.long(),
        value=values,
        sparse_sizes=(len(offsets) - 1, width),
        is_sorted=True,
        trust_data=True,
    ).matmul


DEFAULT_BACKEND = "bag"
BACKENDS: dict[str, Backend] = {"bag": _bag, "csr": _csr, "torch-sparse": _torch_sparse}
# Those that take bfloat16 on every device.
ANY_PRECISION = {"bag"}


def available_backends() -> list[str]:
    return [name for name in BACKENDS if name != "torch-sparse" or find_spec("torch_sparse")]


def installed(name: str) -> str:
    if name not in available_backends():
        raise ValueError(f"the back ends on this machine are {', '.join(available_backends())}")
    return name

"""The one sparse product, on which all propagation runs."""

from functools import cached_property
from typing import Any

import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag

from trainables.dropout import dropout


class Pattern:
    """Where a CSR matrix has entries; shared by every thinned copy of that matrix."""

    def __init__(self, offsets: Tensor, columns: Tensor, width: int) -> None:
        self.offsets, self.columns, self.width = offsets, columns, width

    @cached_property
    def transposed(self) -> tuple["Pattern", Tensor]:
        """The transpose's pattern, and the position here of each of its entries."""
        height = len(self.offsets) - 1
        columns, order = self.columns.sort(stable=True)
        rows = torch.repeat_interleave(self.offsets.diff(), output_size=len(columns))
        bounds = torch.arange(self.width + 1, dtype=columns.dtype, device=columns.device)
        offsets = torch.searchsorted(columns, bounds, out_int32=True)
        return Pattern(offsets, rows[order], height), order.int()


class SparseMatrix:
    """A constant CSR matrix. `matrix @ dense` is differentiable in `dense`."""

    def __init__(self, pattern: Pattern, values: Tensor, *, symmetric: bool = False) -> None:
        self.pattern, self.values, self.symmetric = pattern, values, symmetric

    @classmethod
    def from_scipy(
        cls, matrix: csr_array, device: torch.device, *, symmetric: bool = False
    ) -> "SparseMatrix":
        offsets = torch.tensor(matrix.indptr, dtype=torch.int32, device=device)
        columns = torch.tensor(matrix.indices, dtype=torch.int32, device=device)
        values = torch.tensor(matrix.data, dtype=torch.get_default_dtype(), device=device)
        return cls(Pattern(offsets, columns, matrix.shape[1]), values, symmetric=symmetric)

    def transpose(self) -> "SparseMatrix":
        return self if self.symmetric else self._transpose

    @cached_property
    def _transpose(self) -> "SparseMatrix":
        pattern, order = self.pattern.transposed
        return SparseMatrix(pattern, self.values.index_select(0, order))

    def thinned(self, rate: float, rng: torch.Generator) -> "SparseMatrix":
        """Each entry dropped on its own, so the result is not symmetric, and the rest rescaled."""
        return SparseMatrix(self.pattern, dropout(self.values, rate, rng)) if rate else self

    def take(self, rows: Tensor | None) -> "SparseMatrix":
        """The matrix of these rows alone; None means all."""
        if rows is None:
            return self
        starts = self.pattern.offsets[rows]
        lengths = self.pattern.offsets[rows + 1] - starts
        offsets = torch.cat([lengths.new_zeros(1), lengths.cumsum(0, dtype=torch.int32)])
        entries = (starts - offsets[:-1]).repeat_interleave(lengths)
        entries += torch.arange(len(entries), dtype=torch.int32, device=rows.device)
        pattern = Pattern(offsets, self.pattern.columns.index_select(0, entries), self.pattern.width)
        return SparseMatrix(pattern, self.values.index_select(0, entries))

    def multiply(self, dense: Tensor) -> Tensor:
        """The bare product, outside autograd. A CSR row is a weighted bag of rows of `dense`."""
        return embedding_bag(
            self.pattern.columns,
            dense.detach().contiguous(),
            self.pattern.offsets,
            mode="sum",
            per_sample_weights=self.values,
            include_last_offset=True,
        )

    def product(self, dense: Tensor, rows: Tensor | None = None) -> Tensor:
        """`(self @ dense)[rows]`, without computing the other rows."""
        return _Product.apply(dense, self, rows)

    __matmul__ = product


def pick(dense: Tensor, rows: Tensor | None) -> Tensor:
    """`dense[rows]`, where None means all rows."""
    return dense if rows is None else dense.index_select(0, rows)


def spread(dense: Tensor, rows: Tensor | None, height: int) -> Tensor:
    """The transpose of `pick`, for distinct rows: zeros, with `dense` at `rows`."""
    if rows is None:
        return dense
    return dense.new_zeros(height, dense.shape[1]).index_add_(0, rows, dense)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dense: Tensor, matrix: SparseMatrix, rows: Tensor | None) -> Tensor:
        ctx.matrix, ctx.rows = matrix, rows
        return matrix.take(rows).multiply(dense)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        transpose = ctx.matrix.transpose()
        return transpose.multiply(spread(grad, ctx.rows, transpose.pattern.width)), None, None

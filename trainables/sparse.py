"""The one sparse product, on which all propagation runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.sparse import csc_array, csr_array
from torch import Tensor

from trainables.ops.backends import ANY_PRECISION, BACKENDS, DEFAULT_BACKEND, Multiply
from trainables.ops.dropout import dropout

# How much of a dense matrix a core's cache is taken to hold, and the length of a row of a strip.
_CACHE_BYTES, _STRIP_BYTES = 16 * 2**20, 128


def group(keys: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """A stable sort of keys below `size`: where each key's run starts, and the order."""
    if keys.is_cpu:  # a change of sparse format is a counting sort, several times faster
        steps = np.arange(len(keys) + 1, dtype=np.int32)
        entries = np.ones(len(keys), bool), keys.int().numpy(), steps
        grouped = csc_array(entries, shape=(size, len(keys))).tocsr()
        return torch.from_numpy(grouped.indptr).int(), torch.from_numpy(grouped.indices).int()
    keys, order = keys.sort(stable=True)
    bounds = torch.arange(size + 1, dtype=keys.dtype, device=keys.device)
    return torch.searchsorted(keys, bounds, out_int32=True), order.int()


class Pattern:
    """Where a CSR matrix has entries; shared by every thinned copy of that matrix."""

    def __init__(self, offsets: Tensor, columns: Tensor, width: int) -> None:
        self.offsets, self.columns, self.width = offsets, columns, width

    @property
    def rows(self) -> Tensor:
        """The row of each entry."""
        return torch.repeat_interleave(self.offsets.diff(), output_size=len(self.columns))

    @cached_property
    def transposed(self) -> tuple["Pattern", Tensor]:
        """The transpose's pattern, and the position here of each of its entries."""
        offsets, order = group(self.columns, self.width)
        return Pattern(offsets, self.rows.index_select(0, order), len(self.offsets) - 1), order


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """A constant CSR matrix. `matrix @ dense` is differentiable in `dense`."""

    pattern: Pattern
    values: Tensor
    backend: str = DEFAULT_BACKEND
    symmetric: bool = False

    @classmethod
    def from_scipy(
        cls,
        matrix: csr_array,
        device: torch.device,
        backend: str = DEFAULT_BACKEND,
        *,
        symmetric: bool = False,
    ) -> "SparseMatrix":
        offsets = torch.tensor(matrix.indptr, dtype=torch.int32, device=device)
        columns = torch.tensor(matrix.indices, dtype=torch.int32, device=device)
        values = torch.tensor(matrix.data, dtype=torch.get_default_dtype(), device=device)
        return cls(Pattern(offsets, columns, matrix.shape[1]), values, backend, symmetric)

    def transpose(self) -> "SparseMatrix":
        return self if self.symmetric else self._transpose

    @cached_property
    def _transpose(self) -> "SparseMatrix":
        pattern, order = self.pattern.transposed
        return SparseMatrix(pattern, self.values.index_select(0, order), self.backend)

    def thinned(self, rate: float, rng: torch.Generator) -> "SparseMatrix":
        """Each entry dropped on its own, so the result is not symmetric, and the rest rescaled."""
        if not rate:
            return self
        return SparseMatrix(self.pattern, dropout(self.values, rate, rng), self.backend)

    def to(self, dtype: torch.dtype) -> "SparseMatrix":
        """The same matrix, multiplying in `dtype` if its back end can."""
        if dtype == self.values.dtype or self.backend not in ANY_PRECISION:
            return self
        if dtype not in self._converted:
            self._converted[dtype] = replace(self, values=self.values.to(dtype))
        return self._converted[dtype]

    @cached_property
    def _converted(self) -> dict[torch.dtype, "SparseMatrix"]:
        return {}

    def take(self, rows: Tensor | None) -> "SparseMatrix":
        """The matrix of these rows alone; None means all."""
        if rows is None:
            return self
        starts = self.pattern.offsets.index_select(0, rows)
        lengths = self.pattern.offsets.index_select(0, rows + 1) - starts
        offsets = torch.cat([lengths.new_zeros(1), lengths.cumsum(0, dtype=torch.int32)])
        entries = (starts - offsets[:-1]).repeat_interleave(lengths)
        entries += torch.arange(len(entries), dtype=torch.int32, device=rows.device)
        columns, values = (x.index_select(0, entries) for x in (self.pattern.columns, self.values))
        return SparseMatrix(Pattern(offsets, columns, self.pattern.width), values, self.backend)

    def dense(self) -> Tensor:
        pattern = self.pattern
        dense = self.values.new_zeros(len(pattern.offsets) - 1, pattern.width)
        return dense.index_put_((pattern.rows, pattern.columns), self.values)

    def multiply(self, dense: Tensor) -> Tensor:
        """The bare product, outside autograd: taken in the matrix's type, given in `dense`'s."""
        return self._multiply(dense.detach().to(self.values.dtype).contiguous()).to(dense.dtype)

    @cached_property
    def _multiply(self) -> Multiply:
        pattern = self.pattern
        return BACKENDS[self.backend](pattern.offsets, pattern.columns, self.values, pattern.width)

    def by_strips(self, linear: Multiply, dense: Tensor) -> Tensor:
        """`linear(dense)`, for a map that multiplies by this matrix and treats all columns alike.

        A product reads the rows of `dense` in no order. Where a CPU's cache cannot hold them all
        but can hold a strip of their columns, a strip at a time is faster.
        """
        dtype, width = self.values.dtype, dense.shape[1]
        strip = _STRIP_BYTES // dtype.itemsize
        if not (
            dense.is_cpu
            and self.pattern.width * _STRIP_BYTES
            <= _CACHE_BYTES
            < self.pattern.width * width * dtype.itemsize
        ):
            return linear(dense.to(dtype)).to(dense.dtype)
        whole = None
        for first in range(0, width, strip):
            part = linear(dense[:, first : first + strip].to(dtype).contiguous())
            whole = dense.new_empty(len(part), width) if whole is None else whole
            whole[:, first : first + strip] = part
        assert whole is not None
        return whole

    def __matmul__(self, dense: Tensor) -> Tensor:
        return _Product.apply(dense, self)

    def polynomial(
        self, weights: Sequence[float], dense: Tensor, rows: Tensor | None = None
    ) -> Tensor:
        """These rows of the sum of `weights[k] * self^k @ dense`. The last weight is not 0."""
        if len(weights) == 1:
            return pick(dense, rows) * weights[0]
        return _Polynomial.apply(dense, self, weights, rows)


def pick(dense: Tensor, rows: Tensor | None) -> Tensor:
    """`dense[rows]`, where None means all rows."""
    return dense if rows is None else dense.index_select(0, rows)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dense: Tensor, matrix: SparseMatrix) -> Tensor:
        ctx.matrix = matrix
        return matrix.multiply(dense)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix.transpose().multiply(grad), None


class _Polynomial(torch.autograd.Function):
    """One linear map, by Horner's rule. Its backward is its transpose, so nothing is saved."""

    @staticmethod
    def forward(
        ctx: Any, start: Tensor, matrix: SparseMatrix, weights: Sequence[float], rows: Tensor | None
    ) -> Tensor:
        *lower, top = weights
        ctx.matrix, ctx.last, ctx.weights, ctx.rows = matrix, matrix.take(rows), weights, rows

        def horner(part: Tensor) -> Tensor:
            total = part
            for weight in lower[:0:-1]:
                total = matrix.multiply(total).add_(part, alpha=weight / top)
            return ctx.last.multiply(total).add_(pick(part, rows), alpha=lower[0] / top).mul_(top)

        return matrix.by_strips(horner, start)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        (*lower, top), rows = ctx.weights, ctx.rows

        def horner(part: Tensor) -> Tensor:
            total = part = part * top
            matrix = ctx.last
            for weight in reversed(lower):
                total, matrix = matrix.transpose().multiply(total), ctx.matrix
                if rows is None:
                    total.add_(part, alpha=weight / top)
                else:  # with `alpha`, this would take a slow path
                    total.index_add_(0, rows, part if weight == top else part * (weight / top))
            return total

        return ctx.matrix.by_strips(horner, grad), None, None, None

"""Whole rows of a small matrix as values in vector registers, for compiled code.

A `Size` is a tuple whose length is the row's. Numba's cache does not watch this file: touch
`covariance` after a change.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba import carray, float64, njit, types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_model,
    type_callable,
)

from lqk.checks import Array

Size = tuple[int, ...]
_INT = ir.IntType(32)
_intrinsic: Any = intrinsic  # callers omit the first argument, which its own types do not know


@njit(inline="always")
def on_stack(rows: Size, columns: Size) -> Array:
    """Return a matrix on the stack, where a small one can live in registers."""
    return carray(_reserve(rows, columns), (len(rows), len(columns)))


class _Row(types.Type):
    """n floats as one value, with ``+``, ``-`` and ``*``, in pieces that each fill a register."""

    def __init__(self, n: int) -> None:
        super().__init__(f"Row{n}")
        self.n, self.lanes = n, 4 if n > 2 else 1
        widths = [min(self.lanes, n - first) for first in range(0, n, self.lanes)]
        self.pieces = [ir.VectorType(ir.DoubleType(), width) for width in widths]

    def split(self, builder: Any, row: Any) -> list:
        return cgutils.unpack_tuple(builder, row, len(self.pieces))

    def entries(self, builder: Any, row: Any) -> list:
        pieces = self.split(builder, row)
        return [builder.extract_element(p, _INT(i)) for p in pieces for i in range(len(p.type))]

    def of_entries(self, builder: Any, entries: list) -> Any:
        pieces = [kind(None) for kind in self.pieces]
        for i, entry in enumerate(entries):
            k, lane = divmod(i, self.lanes)
            pieces[k] = builder.insert_element(pieces[k], entry, _INT(lane))
        return cgutils.pack_struct(builder, pieces)

    def addresses(self, context: Any, builder: Any, kind: Any, array: Any, i: Any) -> list:
        assert kind.layout == "C" and kind.dtype == float64
        fields = context.make_array(kind)(context, builder, array)
        first = builder.mul(i, i.type(self.n))
        if context.enable_boundscheck:
            last = builder.add(first, i.type(self.n - 1))
            cgutils.do_boundscheck(context, builder, last, fields.nitems)
        start = builder.gep(fields.data, [first])
        return [
            builder.bitcast(builder.gep(start, [_INT(k * self.lanes)]), piece.as_pointer())
            for k, piece in enumerate(self.pieces)
        ]


@register_model(_Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: _Row) -> None:
        super().__init__(manager, row, ir.LiteralStructType(row.pieces))


@_intrinsic
def _reserve(_: Any, rows: Any, columns: Any) -> Any:
    def generate(context: Any, builder: Any, *_: Any) -> Any:
        pointer = cgutils.alloca_once(builder, ir.DoubleType(), size=len(rows) * len(columns))
        pointer.align = 64
        return pointer

    return types.CPointer(float64)(rows, columns), generate


@_intrinsic
def get_row(_: Any, size: Any, array: Any, i: Any) -> Any:
    """Return ``array.reshape(-1, len(size))[i]``."""
    row = _Row(len(size))

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        addresses = row.addresses(context, builder, array, *args[1:])
        return cgutils.pack_struct(builder, [builder.load(at, align=8) for at in addresses])

    return row(size, array, types.intp), generate


@_intrinsic
def set_row(_: Any, array: Any, i: Any, row: Any) -> Any:
    """Assign to ``array.reshape(-1, len(row))[i]``."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        addresses = row.addresses(context, builder, array, *args[:2])
        for piece, address in zip(row.split(builder, args[2]), addresses, strict=True):
            builder.store(piece, address, align=8)

    return types.void(array, types.intp, row), generate


@_intrinsic
def rotated(_: Any, side: Any, row: Any) -> Any:
    """Move each entry one place to the left, round its block of len(side)."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        b, entries = len(side), row.entries(builder, args[1])
        return row.of_entries(builder, [entries[i - i % b + (i + 1) % b] for i in range(row.n)])

    return row(side, row), generate


@_intrinsic
def row_sum(_: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        terms = row.entries(builder, args[0])
        while len(terms) > 1:  # as a tree, which is shorter to wait for than a chain
            terms = [*terms[2:], builder.fadd(*terms[:2], flags=("contract",))]
        return terms[0]

    return float64(row), generate


def _define(operation: Any, instruction: str) -> None:
    """Define an operator between two rows, or a float and a row."""

    @type_callable(operation)
    def result_type(_: Any) -> Any:
        return lambda a, b: b if isinstance(b, _Row) and a in (b, float64) else None

    @lower_builtin(operation, _Row, _Row)
    @lower_builtin(operation, float64, _Row)
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (left, row), (a, b), apply = signature.args, args, getattr(builder, instruction)
        a = a if left == row else row.of_entries(builder, [a] * row.n)
        pairs = zip(row.split(builder, a), row.split(builder, b), strict=True)
        return cgutils.pack_struct(builder, [apply(*pair, flags=("contract",)) for pair in pairs])


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")

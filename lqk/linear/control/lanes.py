"""Four-wide arithmetic for compiled code, whose loops here are too short to be vectorised for us.

`load` and `store` reach ``array[row, column : column + 4]`` of a C-ordered matrix. Numba's cache
does not watch this file: touch those that use it after a change.
"""

from __future__ import annotations

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

_operation: Any = intrinsic  # whose functions are called without their first parameter

LANES = 4
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(numba.types.Type):
    """Four floats in one register."""


_LANES = _Lanes("lqk.control.Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, args[0])
    last = [args[1], builder.add(args[2], args[2].type(LANES - 1))]
    for index in (last, args[1:3]):
        pointer = cgutils.get_item_pointer(
            context, builder, kind, array, index, boundscheck=context.enable_boundscheck
        )
    return builder.bitcast(pointer, _VECTOR.as_pointer())


@_operation
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(_address(context, builder, *call), align=8)

    return _LANES(array, numba.intp, numba.intp), emit


@_operation
def store(_: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, signature, args), align=8)

    return numba.void(array, numba.intp, numba.intp, lanes), emit


@_operation
def spread(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = _VECTOR(None)
        for lane in range(LANES):
            lanes = builder.insert_element(lanes, args[0], cgutils.int32_t(lane))
        return lanes

    return _LANES(numba.float64), emit


@_operation
def fma(_: Any, first: Any, second: Any, addend: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.fmul(args[0], args[1], flags=["contract"])
        return builder.fadd(product, args[2], flags=["contract"])

    return _LANES(first, second, addend), emit


@_operation
def lane_sum(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, c, d = (builder.extract_element(args[0], cgutils.int32_t(k)) for k in range(LANES))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return numba.float64(lanes), emit


@_operation
def short_loops(_: Any) -> Any:
    """Keep the calling function's loops as written: unrolling them only slows compilation."""

    def emit(context: Any, builder: Any, *call: Any) -> None:
        builder.function.attributes.add("optsize")

    return numba.void(), emit

"""Lets a kernel ask for memory that it will soon read.

A large store is read at random. Asking some rows ahead makes those reads overlap, where each
would otherwise wait for the one before.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from kcenter.arrays import AnyArray

AHEAD = 12  # rows


def prefetch(array: AnyArray, row: int) -> None:
    """Start to load the beginning of a row. It is only a hint, so any row number is safe."""


def _type_hint(_context: Any, array: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        fields = context.make_array(array)(context, builder, arguments[0])
        offset = builder.mul(arguments[1], builder.extract_value(fields.strides, 0))
        start = builder.bitcast(fields.data, ir.IntType(8).as_pointer())
        address = builder.gep(start, [offset])
        flag = ir.IntType(32)
        prototype = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], prototype)
        for_reading = flag(0)
        keep_near = flag(3)
        is_data = flag(1)
        builder.call(hint, [address, for_reading, keep_near, is_data])
        return context.get_dummy_value()

    return types.void(array, types.int64), generate


_hint = intrinsic(_type_hint)


@overload(prefetch, inline="always")
def _compiled_prefetch(array, row):  # type: ignore[no-untyped-def]
    return lambda array, row: _hint(array, row)

"""Lets compiled kernels call a user's distance function.

The function is wrapped as a C callback and kernels receive only its address, so one cached build
of every kernel serves all metrics.
"""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from kcenter.arrays import Floats

DistanceFunction = Callable[[Floats, Floats], float]

_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


class Callback:
    """Lets kernels call a user's distance function, through a C address."""

    def __init__(self, function: DistanceFunction) -> None:
        # The pointer holds on to what it calls. If that were this object, neither would be freed.
        self._guarded = _Guarded(function)
        self._pointer = _PROTOTYPE(self._guarded.distance)
        # `ctypes.cast` would make the pointer refer to itself.
        self.address = ctypes.c_void_p.from_buffer(self._pointer).value or 0

    def raise_failure(self) -> None:
        self._guarded.raise_failure()


class _Guarded:
    """Calls a user's function, and keeps what it raises until the kernel has returned."""

    def __init__(self, function: DistanceFunction) -> None:
        self._function = function
        self._failure: BaseException | None = None

    def distance(self, first: int, second: int, dimension: int) -> float:
        if self._failure is not None:
            return 0.0
        try:
            a = np.frombuffer(ctypes.string_at(first, 8 * dimension))
            b = np.frombuffer(ctypes.string_at(second, 8 * dimension))
            distance = float(self._function(a, b))
            if not 0 <= distance < math.inf:
                raise ValueError(
                    f"the metric returned {distance} for {a} and {b}; "
                    "a distance must be finite and not negative"
                )
        except BaseException as failure:
            self._failure = failure
            return 0.0
        return distance

    def raise_failure(self) -> None:
        failure = self._failure
        self._failure = None
        if failure is not None:
            raise failure


def call_back(address: int, first: int, second: int, dimension: int) -> float:
    """The distance between the vectors at two addresses, by the `Callback` at `address`."""
    return float(_PROTOTYPE(address)(first, second, dimension))


def _type_call(_context: Any, address: Any, first: Any, second: Any, dimension: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        prototype = ir.FunctionType(ir.DoubleType(), [ir.IntType(64)] * 3)
        return builder.call(builder.inttoptr(arguments[0], prototype.as_pointer()), arguments[1:])

    return types.float64(*[types.int64] * 4), generate


_call = intrinsic(_type_call)


@overload(call_back)
def _compiled_call_back(address, first, second, dimension):  # type: ignore[no-untyped-def]
    return lambda address, first, second, dimension: _call(address, first, second, dimension)

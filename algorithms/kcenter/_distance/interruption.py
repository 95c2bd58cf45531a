"""Lets another thread stop long kernels, which look at a flag between their steps.

A kernel that finds the flag set returns early and leaves its arrays worthless, just as when a
user's distance function fails. Its caller raises `Interrupted`, and throws those arrays away.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, overload

from kcenter.arrays import Codes


class Interrupted(Exception):
    """Another thread called `interrupt()`. The model is unharmed, and the call may be repeated."""


class Interruption:
    """A flag that any thread may set, and that counts only inside a `with` block."""

    def __init__(self) -> None:
        self.flag = new_flag()
        self._is_running = False

    def __enter__(self) -> None:
        self.flag[0] = 0
        self._is_running = True

    def __exit__(self, *_: object) -> None:
        self._is_running = False

    def request(self) -> None:
        self.flag[0] = 1

    def raise_if_requested(self) -> None:
        if self._is_running and self.flag[0]:
            raise Interrupted("the call was interrupted")

    @property
    def current_flag(self) -> Codes:
        """For a kernel that is about to run. Outside a `with` block, nothing can set it."""
        return self.flag if self._is_running else NEVER


def new_flag() -> Codes:
    return np.zeros(1, np.uint8)


NEVER = new_flag()  # for work that cannot be interrupted


def is_set(flag: Codes) -> bool:
    """In a kernel this is an atomic read, which the compiler may not move out of a loop."""
    return bool(flag[0])


def _type_read(_context: Any, flag: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        array = context.make_array(flag)(context, builder, arguments[0])
        return builder.load_atomic(array.data, "monotonic", 1)

    return types.uint8(flag), generate


_read = intrinsic(_type_read)


@overload(is_set)
def _compiled_is_set(flag):  # type: ignore[no-untyped-def]
    return lambda flag: _read(flag) != 0
